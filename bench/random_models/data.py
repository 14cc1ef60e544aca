"""The inputs that a model is tried on: plain and hard data, at sizes of 0, 1 and more."""

import math

import numpy as np
from numpy.random import Generator

from bench.inference import Array, Feeds
from bench.random_models.builder import Builder, Sampler, Tensor

Sizes = tuple[int, ...]


def normal(rng: Generator, shape: Sizes) -> Array:
    return rng.standard_normal(shape)


def large_mean(rng: Generator, shape: Sizes) -> Array:
    return normal(rng, shape) * (0.05, 1)[rng.integers(2)] + (100, -1013, 30000)[rng.integers(3)]


def tiny(rng: Generator, shape: Sizes) -> Array:
    """A tiny variance, around 0 or 1."""
    return normal(rng, shape) * 10.0 ** -rng.integers(3, 7) + rng.integers(2)


def spread_out(rng: Generator, shape: Sizes) -> Array:
    """As logits, these give small probabilities."""
    return normal(rng, shape) * 15


def constant_lines(rng: Generator, shape: Sizes) -> Array:
    """Constant rows or columns."""
    repeated = rng.integers(max(1, len(shape)))
    line = tuple(1 if axis == repeated else size for axis, size in enumerate(shape))
    return np.broadcast_to(normal(rng, line) * (1, 50)[rng.integers(2)], shape)


def whole(rng: Generator, shape: Sizes) -> Array:
    """Small whole numbers, and so many ties."""
    return rng.integers(-3, 7, shape)


def patches_of_zeros(rng: Generator, shape: Sizes) -> Array:
    """Zero from some place on, in each of the last two axes, as padding leaves them."""
    values = np.array(normal(rng, shape))
    for axis in range(len(shape))[-2:]:
        np.moveaxis(values, axis, 0)[rng.integers(shape[axis] // 3, shape[axis] + 1) :] = 0
    return values


def multiples(of: float, least: int = -20) -> Sampler:
    return lambda rng, shape: rng.integers(least, 21, shape) * of


def poisoned(*poisons: float) -> Sampler:
    def sample(rng: Generator, shape: Sizes) -> Array:
        values = np.array(normal(rng, shape))
        if values.size:
            values.flat[rng.integers(values.size, size=len(poisons))] = poisons
        return values

    return sample


def additive_mask(rng: Generator, shape: Sizes) -> Array:
    return np.where(rng.random(shape) < 0.6, (-math.inf, -1e9, -1e4)[rng.integers(3)], 0)


HARD = (large_mean, tiny, spread_out, constant_lines, whole, patches_of_zeros)


def sample(x: Tensor, sampler: Sampler, shape: Sizes, rng: Generator) -> Array:
    if x.dtype == "bool":
        return np.asarray(rng.random(shape) < 0.6)
    scale = 4 if sampler is normal and not x.is_float else 1
    return np.asarray(sampler(rng, shape) * scale).astype(x.dtype)


def trials(b: Builder) -> dict[str, Feeds]:
    """Each trial's inputs, by its name. Sizes of 1 are where broadcasting changes its meaning."""
    rng = b.values
    symbols = sorted({dim for x in b.inputs for dim in x.shape if isinstance(dim, str)})
    defaults = {tensor.name for tensor in b.initializers}

    def feeds(kind: Sampler, fixed: dict[str, int], own: dict[str, Sampler]) -> Feeds:
        sizes = {symbol: int(rng.integers(2, 8)) for symbol in symbols} | fixed
        drawn = {}
        for x in b.inputs:
            usual = kind if x is b.inputs[0] or rng.random() < 0.6 else normal
            sampler = b.valid_data.get(x.name) or own.get(x.name, usual)
            shape = tuple(sizes[dim] if isinstance(dim, str) else dim for dim in x.shape)
            if x.name not in defaults or rng.random() < 0.4:
                drawn[x.name] = sample(x, sampler, shape, rng)
        return drawn

    found = {"plain": feeds(normal, {}, {})}
    if symbols:
        found["sizes of 1"] = feeds(normal, dict.fromkeys(symbols, 1), {})
        one, empty = (symbols[index] for index in rng.integers(len(symbols), size=2))
        found["a size of 1"] = feeds(normal, {one: 1}, {})
        if b.takes_empty_inputs:
            found["empty"] = feeds(normal, {"P" if "P" in symbols else empty: 0}, {})
    for index in rng.permutation(len(HARD))[:3]:
        found[HARD[index].__name__.replace("_", " ")] = feeds(HARD[index], {}, {})
    for number in range(1, 4 if b.hard_data else 1):
        found[f"aimed {number}"] = feeds(normal, {}, b.hard_data)
    return found
