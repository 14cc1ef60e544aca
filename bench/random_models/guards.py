"""Patterns in which a NaN or an infinity meets a guard that the model has for it."""

import math

from bench.random_models import algebra, convolution, data, dense
from bench.random_models import operators as ops
from bench.random_models.builder import FLOATS, Builder, Dim, Tensor
from bench.random_models.control_flow import sometimes_enclosed
from bench.random_models.pattern import Extend, pattern


def replace_nans(b: Builder, x: Tensor) -> Tensor:
    zero = b.constant(0, x.dtype)
    if b.opset >= 11 and b.chance(0.2):
        return b.op("Where", b.op("Equal", x, x, dtype="bool"), x, zero, dtype=x.dtype)
    return b.op("Where", b.op("IsNaN", x, dtype="bool"), zero, x, dtype=x.dtype)


def replace_nonfinite(b: Builder, x: Tensor) -> Tensor:
    x = replace_nans(b, x)
    if b.chance(0.3):
        return ops.clip(b, x, -100, 100)
    return b.op("Where", b.op("IsInf", x, dtype="bool"), b.constant(9, x.dtype), x, dtype=x.dtype)


def origin_of_nans(b: Builder, x: Tensor) -> tuple[Tensor, Extend]:
    """A tensor that holds NaNs or infinities on some data, and the guard that it needs."""
    kind = b.choose(["nan", "nan", "infinity", "Sqrt", "Log", "Div"])
    if kind == "nan":
        return b.source(x, data.poisoned(math.nan)), replace_nans
    if kind == "infinity":
        return b.source(x, data.poisoned(math.inf, -math.inf)), replace_nonfinite
    x = b.source(x, data.whole)
    if kind == "Div":
        return ops.binary(b, kind, algebra.activation(b, x), x), replace_nonfinite
    return b.op(kind, x), replace_nans if kind == "Sqrt" else replace_nonfinite


def carrier(b: Builder, x: Tensor) -> Tensor:
    options: list[Extend] = [algebra.affine_chain, algebra.neutral_element, algebra.any_softmax]
    options.append(lambda b, x: ops.binary(b, b.choose(["Sub", "Div"]), x, x))
    if x.rank - 1 in x.static_axes:
        options += [dense.matmul_chain, dense.parallel_linears, dense.low_rank_adapter]
    if x.rank in (3, 4) and 1 in x.static_axes:
        options += [convolution.summed_convs, convolution.parallel_convs, convolution.conv_chain]
    return b.choose(options)(b, x)


@pattern(["float32"], range(1, 5), opset=10, weight=4)
def guarded(b: Builder, x: Tensor) -> Tensor:
    visible = len(b.computed)
    x, guard = origin_of_nans(b, x)
    for _ in range(b.integer(0, 2)):
        x = carrier(b, x) if x.typical_elements < 2048 else x
    b.hide_since(visible)
    x = sometimes_enclosed(b, x, guard)
    b.hide_since(visible)
    if x.rank - 1 in x.static_axes and b.chance(0.5):
        return dense.project(b, x, dense.width(b))
    return b.op("Identity", x)


@pattern(FLOATS, range(7), when=lambda b, x: x.dtype != "float64" or b.opset >= 12)
def clip_with_infinite_bound(b: Builder, x: Tensor) -> Tensor:
    x = b.source(x, data.poisoned(math.inf, -math.inf))
    x = algebra.no_operation(b, x) if b.chance(0.5) else x
    bounds = [(-math.inf, 5), (0, math.inf), (-1, math.inf), (-math.inf, math.inf)]
    return ops.clip(b, x, *b.choose(bounds))


def masked_scores(b: Builder, scores: Tensor) -> Tensor:
    batch, _, queries, keys = scores.shape
    shapes: list[list[Dim]] = [[batch, 1, queries, keys], [batch, 1, 1, keys], [queries, keys]]
    shape = b.choose([*shapes, [1, 1, "T'" if queries == "T" else 1, keys]])
    if b.chance(0.5):
        mask = b.source(b.input(scores.dtype, shape), data.additive_mask)
        return b.op("Add", scores, mask)
    fill = b.constant(b.choose([-math.inf, -math.inf, -1e9]), scores.dtype)
    operands = b.choose([[scores, fill], [fill, scores]])
    return b.op("Where", b.input("bool", shape), *operands, shape=scores.shape, dtype=scores.dtype)


@pattern(["float32"], opset=9, when=lambda b, x: b.opset == 23 or b.chance(0.3), weight=6)
def cross_attention(b: Builder, x: Tensor) -> Tensor:
    """Over a memory that may be empty, wholly masked, or padded with NaN."""
    lengths: list[list[Dim]] = [[1, "T", "P"], ["N", "T", "P"], [2, 3, 4], [1, "T", 3]]
    batch, queries, keys = b.choose(lengths)
    heads, size, visible = b.integer(1, 2), b.choose([2, 4]), len(b.computed)

    def by_head(length: Dim, perm: list[int], padded: bool) -> Tensor:
        y = b.input(x.dtype, [batch, length, heads, size])
        return ops.transpose(b, b.source(y, data.poisoned(math.nan)) if padded else y, perm)

    q = by_head(queries, [0, 2, 1, 3], b.chance(0.2))
    scores = ops.matmul(b, q, by_head(keys, [0, 2, 3, 1], b.chance(0.2)))
    if b.chance(0.5):
        scores = ops.with_number(b, "Mul", scores, size**-0.5)
    weights = ops.softmax(b, masked_scores(b, scores) if b.chance(0.8) else scores, 3)
    if b.chance(0.6):
        weights = replace_nans(b, weights)
    mixed = ops.matmul(b, weights, by_head(keys, [0, 2, 1, 3], False))
    b.hide_since(visible)
    return ops.transpose(b, mixed, [0, 2, 1, 3])
