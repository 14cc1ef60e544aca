"""Patterns whose constants or data punish a rewrite that is only equal over the reals."""

import numpy as np
from numpy.random import Generator

from bench.inference import Array
from bench.random_models import data
from bench.random_models import operators as ops
from bench.random_models.algebra import affine_chain, layer_normalization
from bench.random_models.builder import FLOATS, Builder, Tensor
from bench.random_models.control_flow import sometimes_enclosed
from bench.random_models.convolution import pointwise
from bench.random_models.dense import linear, width
from bench.random_models.pattern import pattern

WIDE_FLOATS = ("float32", "float64")


@pattern(FLOATS, static=[-1], weight=2)
def standard_scaler(b: Builder, x: Tensor) -> Tensor:
    """(x - mean) / deviation, fitted to data in which some columns hardly vary."""
    by_channel = x.rank in (3, 4) and 1 in x.static_axes and x.dtype != "float64" and b.chance(0.4)
    columns = [x.size(1)] + [1] * (x.rank - 2) if by_channel else [x.size(-1)]
    least = 2e-4 if x.dtype == "float16" else b.choose([1e-4, 1e-6, 1e-8, 1e-12])
    mean = b.values.uniform(0.5, 2, columns) * b.choose([1, 1, -1, 20, 1000])
    is_flat = b.values.random(columns) < 0.4
    deviation = np.where(is_flat, least, b.values.uniform(0.5, 2, columns))

    def fitted(rng: Generator, shape: data.Sizes) -> Array:
        spread = np.where(is_flat, least * rng.integers(2), deviation)
        return np.asarray(mean + spread * data.normal(rng, shape))

    x = b.source(x, fitted)
    op, shift = b.choose([("Sub", mean), ("Add", -mean)])
    x = ops.binary(b, op, x, b.constant(shift, x.dtype))
    op, scale = b.choose([("Div", deviation), ("Mul", 1 / deviation)])
    x = ops.binary(b, op, x, b.constant(scale, x.dtype))
    if b.chance(0.25):
        return affine_chain(b, x)
    return pointwise(b, x) if by_channel else linear(b, x, width(b))


@pattern(FLOATS, range(7), weight=2)
def epsilon_before_edge(b: Builder, x: Tensor) -> Tensor:
    """Such as sum / ((count - 1) + epsilon) or log((1 - p) + epsilon), where the shift gives 0."""
    epsilon = 1e-4 if x.dtype == "float16" else b.choose([1e-7, 1e-8, 1e-12, 1e-20])
    shift, sign = b.choose([1, 1, 2, 100]), b.choose([1, 1, -1])
    count = b.source(x, lambda rng, shape: shift + sign * rng.integers(0, 3, shape))

    def keep_from_zero(b: Builder, y: Tensor) -> Tensor:
        operands = [y, b.constant(shift, y.dtype)][::sign]
        y = ops.binary(b, "Sub", *operands)
        if b.chance(0.3):
            y = ops.with_number(b, b.choose(["Mul", "Div"]), y, b.choose([2, 3, 0.1]))
        return ops.with_number(b, "Add", y, epsilon)

    def edge(b: Builder, y: Tensor) -> Tensor:
        op = b.choose(["Div", "Div", "Log", "Reciprocal", "Pow", "Sqrt"])
        if op == "Pow":
            return ops.with_number(b, op, y, b.choose([-0.5, -1]))
        if op == "Sqrt":
            return ops.binary(b, "Div", x, b.op(op, y))
        return ops.binary(b, op, x, y) if op == "Div" else b.op(op, y)

    return sometimes_enclosed(b, sometimes_enclosed(b, count, keep_from_zero), edge)


@pattern(WIDE_FLOATS, range(7))
def rounding_constant(b: Builder, x: Tensor) -> Tensor:
    """Adding a large number and taking it away again rounds to a whole one."""
    magic = b.choose([1.5, 1.5, 3]) / np.finfo(x.dtype).eps
    if b.chance(0.15):  # Constants too large to be looked through.
        x = b.input(x.dtype, [20000])
    shape = [x.size(-1)] if x.rank - 1 in x.static_axes and b.chance(0.5) else []
    if b.chance(0.5):
        x = ops.with_number(b, "Mul", x, b.choose([4, 10]))
    x = ops.binary(b, "Add", x, b.constant(np.full(shape, magic), x.dtype))
    b.hide_since(len(b.computed) - 1)
    op, back = b.choose([("Sub", magic), ("Add", -magic)])
    return ops.binary(b, op, x, b.constant(np.full(shape, back), x.dtype))


@pattern(FLOATS, range(2, 5), static=[-1], weight=1.5)
def small_probabilities(b: Builder, x: Tensor) -> Tensor:
    classes = b.choose([2, 2, 2, 3])
    if b.chance(0.5):
        x = ops.with_number(b, "Mul", linear(b, x, classes), b.choose([1, 8]))
    else:  # Other spellings of Softmax pay only on many rows.
        rows = b.choose([[64], [256], [2, 48]])
        x = b.source(b.input(x.dtype, [*rows, classes]), data.spread_out)
    if b.chance(0.4):
        x = ops.binary(b, "Add", x, b.constant([0] * (classes - 1) + [18], x.dtype))
    x = ops.softmax(b, x, x.rank - 1)
    op = b.choose(["", "Log", "Reciprocal", "Sqrt"])
    return sometimes_enclosed(b, x, lambda b, p: b.op(op, p)) if op else x


@pattern(["float32"], static=[-1], when=lambda b, x: x.size(-1) >= 3, weight=3)
def normalization_of_measurements(b: Builder, x: Tensor) -> Tensor:
    return layer_normalization(b, b.source(x, b.choose([data.large_mean, data.constant_lines])))


@pattern(["float32"], range(7), weight=0.5)
@pattern(["float16", "float64"], range(7), weight=3)
def scaled_gate(b: Builder, x: Tensor) -> Tensor:
    """Nearly x * sigmoid(k x), for which the runtime has a kernel in float32 alone."""
    gate = x
    for _ in range(b.integer(1, 3)):
        gate = ops.with_number(b, b.choose(["Mul", "Div"]), gate, b.choose([1.702, 0.8, 2]))
    return ops.binary(b, "Mul", x, b.op("Sigmoid", gate))
