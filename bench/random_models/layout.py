"""Patterns that move elements: transposes, reshapes, shape arithmetic, slices and joins."""

import itertools

import numpy as np

from bench.random_models import operators as ops
from bench.random_models.algebra import activation, affine
from bench.random_models.builder import FLOATS, Builder, Tensor, product
from bench.random_models.operators import END
from bench.random_models.pattern import NUMBERS, pattern


def long_axes(x: Tensor) -> list[int]:
    return [axis for axis in x.static_axes if x.size(axis) >= 2]


def cut_points(b: Builder, size: int) -> list[int]:
    return sorted({0, size, *(b.integer(1, size - 1) for _ in range(b.integer(1, 2)))})


def sometimes_elementwise(b: Builder, x: Tensor) -> Tensor:
    if b.chance(0.5):
        return x
    return activation(b, x) if b.chance(0.6) else affine(b, x, -1)


@pattern(NUMBERS, range(2, 6), weight=2)
def transpose_pair(b: Builder, x: Tensor) -> Tensor:
    perm = b.permutation(x.rank)
    x = sometimes_elementwise(b, ops.transpose(b, x, perm))
    if x.dtype == "float32" and b.chance(0.3):
        axis = b.axis(x)
        x = ops.softmax(b, x, axis) if b.chance(0.5) else ops.reduce(b, "ReduceMean", x, [axis])
    inverse = [perm.index(axis) for axis in range(x.rank)]
    return ops.transpose(b, x, b.choose([inverse, inverse, perm, b.permutation(x.rank)]))


@pattern(NUMBERS, range(2, 6))
def merge_axes(b: Builder, x: Tensor) -> Tensor:
    """Flatten, or Reshape with entries of 0 and -1."""
    axis = b.integer(1, x.rank - 1)
    if b.chance(0.4) and (x.is_float or b.opset >= 9):
        shape = [product(x.shape[:axis]), product(x.shape[axis:])]
        return b.op("Flatten", x, shape=shape, axis=b.spell_axis(axis, x.rank))
    kept = [dim if isinstance(dim, int) and b.chance(0.5) else 0 for dim in x.shape[:axis]]
    return ops.reshape(b, x, [*kept, -1], [*x.shape[:axis], product(x.shape[axis:])])


@pattern(NUMBERS, range(1, 5), static=[-1])
def split_heads(b: Builder, x: Tensor) -> Tensor:
    size = x.size(-1)
    heads = b.choose([n for n in range(1, size + 1) if size % n == 0])
    lead = [0] * (x.rank - 1)
    y = ops.reshape(b, x, [*lead, heads, -1], [*x.shape[:-1], heads, size // heads])
    if b.chance(0.4):
        y = ops.transpose(b, y, [*range(x.rank - 1), x.rank, x.rank - 1])
    y = sometimes_elementwise(b, y)
    return ops.reshape(b, y, [*lead, size], x.shape) if b.chance(0.6) else y


@pattern(NUMBERS, range(2, 5), weight=2)
def reshape_by_shape_arithmetic(b: Builder, x: Tensor) -> Tensor:
    """As exporters write `x.view(x.size(0), ...)`; sometimes with the sizes in another order."""
    extent = ops.shape_of(b, x)
    order = b.permutation(x.rank) if b.chance(0.4) else list(range(x.rank))
    sizes = [ops.gather(b, extent, 0, axis) for axis in order]
    shape = [x.shape[axis] for axis in order]
    if b.chance(0.4):
        sizes[:2] = [ops.binary(b, "Mul", sizes[0], sizes[1])]
        shape[:2] = [product(shape[:2])]
    entries = [ops.unsqueeze(b, size, 0) for size in sizes]
    if b.chance(0.3):
        entries[b.integer(0, len(entries) - 1)] = b.constant([-1])
    if b.chance(0.4):
        x = ops.reshape(b, x, [-1], [product(x.shape)])
    return b.op("Reshape", x, ops.concat(b, entries, 0), shape=shape)


@pattern(NUMBERS, range(1, 5))
def unsqueeze_then_squeeze(b: Builder, x: Tensor) -> Tensor:
    x = sometimes_elementwise(b, ops.unsqueeze(b, x, b.integer(0, x.rank)))
    return ops.squeeze(b, x, b.choose([axis for axis, dim in enumerate(x.shape) if dim == 1]))


@pattern(NUMBERS, opset=9)
def add_broadcast_constant(b: Builder, x: Tensor) -> Tensor:
    is_static = len(x.static_axes) == x.rank
    extent = b.constant(x.shape) if is_static and b.chance(0.5) else ops.shape_of(b, x)
    if b.chance(0.5):
        filled = b.op("Expand", b.constant([b.integer(0, 2)], x.dtype), extent, shape=x.shape)
    else:
        zeros = b.op("ConstantOfShape", extent, shape=x.shape, dtype="float32")
        filled = ops.cast(b, zeros, x.dtype)
    return ops.binary(b, b.choose(["Add", "Mul"]), x, filled)


def some_slice(b: Builder, x: Tensor, axis: int) -> Tensor:
    bounds = [(0, 1, 1), (-1, END, 1), (0, END, 1), (0, 3, 1), (-2, 100, 1)]
    if axis in long_axes(x):
        bounds += [(1, END, 1), (0, -1, 1)]
    if b.opset >= 10:
        bounds += [(0, END, 2), (-1, -END - 1, -1), (-1, -END - 1, -2)]
    return ops.slice_axis(b, x, axis, *b.choose(bounds))


@pattern(NUMBERS, weight=3)
def take_part(b: Builder, x: Tensor) -> Tensor:
    """A Slice or a Gather, which may be worth moving up through what came before."""
    axis = b.axis(x)
    if b.chance(0.5):
        x = some_slice(b, x, axis)
        return some_slice(b, x, b.choose([axis, b.axis(x)])) if b.chance(0.4) else x
    size = x.size(axis) if axis in x.static_axes else 1
    indices = [b.integer(-size if b.opset >= 11 else 0, size - 1) for _ in range(b.integer(1, 3))]
    return ops.gather(b, x, axis, indices[0] if x.rank > 1 and b.chance(0.6) else indices)


@pattern(NUMBERS, when=lambda b, x: long_axes(x), weight=2)
def split_then_concat(b: Builder, x: Tensor) -> Tensor:
    axis = b.choose(long_axes(x))
    spans = list(itertools.pairwise(cut_points(b, x.size(axis))))
    if b.chance(0.6):
        parts = ops.split(b, x, axis, [end - start for start, end in spans])
    else:
        overlap = int(b.chance(0.2))
        parts = [ops.slice_axis(b, x, axis, start, end + overlap) for start, end in spans]
    if b.chance(0.4):
        parts = [activation(b, part) for part in parts]
    if b.chance(0.3):
        parts = [b.choose(parts) for _ in parts]
    return ops.concat(b, parts, axis)


@pattern(FLOATS)
def padded(b: Builder, x: Tensor) -> Tensor:
    pads = [b.choose([0, 0, 1, 2]) for _ in range(2 * x.rank)]
    return ops.pad(b, x, pads, "constant", b.choose([0, 0, 1.5]))


@pattern(NUMBERS)
def nested_concat(b: Builder, x: Tensor) -> Tensor:
    axis = b.axis(x)
    inner = ops.concat(b, [x, activation(b, x)], axis)
    if b.chance(0.3):
        return ops.concat(b, [inner, ops.concat(b, [activation(b, x), x], axis)], b.axis(x))
    joined = ops.concat(b, b.choose([[inner, x], [activation(b, x), inner], [inner]]), axis)
    return sometimes_elementwise(b, joined)


@pattern(["float32"], static=[-1], when=lambda b, x: x.size(-1) % 2 == 0)
def rotary_embedding(b: Builder, x: Tensor) -> Tensor:
    last, half = x.rank - 1, x.size(-1) // 2
    first, second = ops.slice_axis(b, x, last, 0, half), ops.slice_axis(b, x, last, half, END)
    turned = ops.concat(b, [b.op("Neg", second), first], last)
    rows = [x.size(-2)] if x.rank - 2 in x.static_axes else []
    angles = np.tile(b.values.uniform(0, 6, [*rows, half]), 2)
    if b.chance(0.2):
        angles[..., 0] += 1
    along = ops.binary(b, "Mul", x, b.constant(np.cos(angles), x.dtype))
    across = ops.binary(b, "Mul", turned, b.constant(np.sin(angles), x.dtype))
    return ops.binary(b, "Add", along, across)


@pattern(NUMBERS, when=lambda b, x: len(x.static_axes) == x.rank, opset=11)
def scatter(b: Builder, x: Tensor) -> Tensor:
    axis = b.axis(x)
    positions = b.permutation(x.size(axis))[: b.integer(1, x.size(axis))]
    updates = ops.slice_axis(b, activation(b, x), axis, 0, len(positions))
    column = np.reshape(positions, [-1 if i == axis else 1 for i in range(x.rank)])
    indices = np.broadcast_to(column, [updates.size(i) for i in range(x.rank)])
    return b.op("ScatterElements", x, b.constant(indices), updates, axis=axis)
