"""Patterns in which a last bit matters: exact values that reach a step, an edge or a comparison."""

import numpy as np

from bench.random_models import data
from bench.random_models import operators as ops
from bench.random_models.algebra import affine
from bench.random_models.builder import FLOATS, Builder, Tensor
from bench.random_models.control_flow import sometimes_enclosed
from bench.random_models.dense import linear, width
from bench.random_models.pattern import Extend, pattern


def rescaling(b: Builder) -> tuple[Extend, int]:
    """Arithmetic that is exact on the multiples of the number that comes with it."""
    divisor, factor = b.choose([7, 14, 41, 47, 49, 55, 61, b.integer(3, 99)]), b.integer(2, 7)
    divide, multiply = ("Div", divisor), ("Mul", factor)
    shift = (b.choose(["Add", "Sub"]), divisor * b.integer(1, 2))
    chain = b.choose([[divide], [multiply, divide], [divide, multiply], [shift, divide]])

    def rescale(b: Builder, x: Tensor) -> Tensor:
        for op, number in chain:
            x = ops.with_number(b, op, x, number)
        return x

    return rescale, divisor


def comparison(b: Builder, x: Tensor) -> Tensor:
    names = ["Greater", "Less"] + ["Equal"] * (b.opset >= 11)
    op = b.choose(names + ["GreaterOrEqual", "LessOrEqual"] * (b.opset >= 12))
    holds = b.op(op, x, b.constant(b.choose([0, 0, 1, 3, 7]), x.dtype), dtype="bool")
    return ops.cast(b, holds, x.dtype)


def step(b: Builder, x: Tensor) -> Tensor:
    names = ["Cast"] + ["Floor", "Floor", "Ceil"] * (x.dtype != "float64")
    names += ["Sign", "Compare", "Compare"] * (b.opset >= 9) + ["Round", "Mod"] * (b.opset >= 11)
    op = b.choose(names)
    if op == "Cast":
        return ops.cast(b, ops.cast(b, x, b.choose(["int32", "int64", "bool"])), x.dtype)
    if op == "Compare":
        return comparison(b, x)
    if op == "Mod":
        return b.op(op, x, b.constant(b.integer(1, 3), x.dtype), fmod=1)
    return b.op(op, ops.with_number(b, "Add", x, 0.5) if op == "Round" else x)


def edge(b: Builder, x: Tensor) -> Tensor:
    """Finite everywhere, but steep at 0."""
    x = b.op(b.choose(["Abs", "Relu"]), x)
    op = b.choose(["Sqrt", "Pow", "Log", "Reciprocal"])
    if op in ("Log", "Reciprocal"):
        x = ops.with_number(b, "Add", x, 1e-4 if x.dtype == "float16" else 1e-10)
    return ops.with_number(b, op, x, 0.25) if op == "Pow" else b.op(op, x)


def passage(b: Builder, x: Tensor) -> Tensor:
    """Often an operator that hands values on as they are."""
    op = b.choose(["", "", "", "Neg", "Abs", "Identity", "Transpose", "Concat"])
    if op == "Transpose" and x.rank:
        return ops.transpose(b, x, b.permutation(x.rank))
    if op == "Concat" and x.rank:
        return ops.concat(b, [x, x], b.axis(x))
    return b.op(op, x) if op in ("Neg", "Abs", "Identity") else x


@pattern(FLOATS, range(7), weight=4)
def step_of_rescaled(b: Builder, x: Tensor) -> Tensor:
    rescale, divisor = rescaling(b)
    x = sometimes_enclosed(b, b.source(x, data.multiples(divisor)), rescale)
    return sometimes_enclosed(b, passage(b, x), b.choose([step, step, step, edge]))


@pattern(FLOATS, static=[-1], weight=1.5)
def step_of_sum(b: Builder, x: Tensor) -> Tensor:
    """With whole weights the sum is exact. With others it may lie within rounding of the step."""
    if b.chance(0.5):
        x = affine(b, linear(b, x, width(b)), -1)
    else:
        rescale, divisor = rescaling(b)
        weights = b.constant(b.values.integers(-2, 3, [x.size(-1), width(b)]), x.dtype)
        x = b.source(x, data.multiples(divisor))
        before = b.chance(0.5)
        x = ops.matmul(b, rescale(b, x) if before else x, weights)
        x = x if before else rescale(b, x)
    return sometimes_enclosed(b, x, b.choose([step, edge]))


def rescaled_count(b: Builder, shape: list[int]) -> Tensor:
    """Whole numbers from 1 to 154, in float32, reached by arithmetic on a new input."""
    rescale, divisor = rescaling(b)
    count = b.input("float32", shape)
    b.valid_data[count.name] = data.multiples(divisor, least=3)
    return sometimes_enclosed(b, count, rescale)


@pattern(["float32"], opset=11, weight=2)
def hidden_step(b: Builder, x: Tensor) -> Tensor:
    """Operators that round a float to a length or a place."""
    op = b.choose(["Range", "OneHot", "Resize"])
    if op == "Range":
        bounds = [b.constant(0, x.dtype), rescaled_count(b, []), b.constant(1, x.dtype)]
        return b.op(op, *bounds, shape=[b.unknown_dim()])
    if op == "OneHot":
        operands = [rescaled_count(b, [6]), b.constant(32, x.dtype), b.constant([0, 1], x.dtype)]
        return b.op(op, *operands, shape=[6, 32])
    scales = ops.concat(b, [b.constant([1], x.dtype), rescaled_count(b, [1])], 0)
    region = b.constant(np.zeros(0), x.dtype) if b.opset < 13 else None
    return b.op(op, b.input(x.dtype, [2, 1]), region, scales, shape=[2, b.unknown_dim()])
