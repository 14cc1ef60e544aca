"""Elementwise patterns: scales and shifts, identities, casts, masks and spelled-out functions."""

import math

import numpy as np

from bench.random_models.builder import FLOATS, Builder, Tensor
from bench.random_models.operators import binary, cast, clip, reduce, softmax, with_number
from bench.random_models.pattern import NARROW_FLOATS, NUMBERS, pattern


def operand_shape(b: Builder, x: Tensor, axis: int) -> list[int]:
    """Usually a size on `axis` alone; else a scalar, another axis, or every static axis."""
    kind = b.choose(["axis"] * 5 + ["scalar", "scalar", "other", "full"])
    if kind == "scalar" or x.rank == 0:
        return [1] * b.integer(0, x.rank)
    axes = {"axis": [axis % x.rank], "other": [b.axis(x)], "full": x.static_axes}[kind]
    shape = [x.size(i) if i in axes and i in x.static_axes else 1 for i in range(x.rank)]
    return shape[min(axes, default=0) :] if b.chance(0.6) else shape


def affine(b: Builder, x: Tensor, axis: int) -> Tensor:
    op = b.choose(["Add", "Add", "Mul", "Mul", "Sub", "Div"])
    shape = operand_shape(b, x, axis)
    if op in ("Mul", "Div"):
        return binary(b, op, x, b.factors(x.dtype, shape, signed=b.chance(0.6)))
    shift = b.weight(x.dtype, shape)
    return binary(b, op, shift, x) if b.chance(0.2) else binary(b, op, x, shift)


@pattern(NUMBERS, range(7))
def activation(b: Builder, x: Tensor) -> Tensor:
    if not x.is_float:
        return b.op(b.choose(["Abs", "Neg"]), x)
    if x.dtype not in NARROW_FLOATS:
        return b.op(b.choose(["Relu", "Tanh", "Sigmoid", "Abs", "Neg"]), x)
    op = b.choose(["Relu"] * 5 + ["Tanh", "Sigmoid", "LeakyRelu", "Clip", "Neg", "Abs", "Elu"])
    if op == "Clip":
        return clip(b, x, b.choose([0, -1]), b.choose([1, 6]))
    return b.op(op, x, alpha=b.choose([None, 0.2, -0.5]) if op == "LeakyRelu" else None)


@pattern(NUMBERS, range(7), weight=2)
def affine_chain(b: Builder, x: Tensor) -> Tensor:
    axis = b.choose([1, -1])
    for _ in range(b.integer(1, 4)):
        x = affine(b, x, axis)
    return x


@pattern(NUMBERS, range(5))
def neutral_element(b: Builder, x: Tensor) -> Tensor:
    op, number = b.choose([("Add", 0), ("Sub", 0), ("Mul", 1), ("Div", 1), ("Mul", 0), ("Mul", -1)])
    shape = operand_shape(b, x, -1)
    if b.chance(0.3):  # Not neutral after all: it makes the result larger.
        shape = [b.integer(1, 2)] + [2 if dim == 1 else 1 for dim in x.shape]
    values = np.full(shape, float(number))
    if b.chance(0.2):
        values.flat[-1] += 1 if number >= 0 else -1
    return binary(b, op, x, b.constant(values, x.dtype))


@pattern(NUMBERS, range(7))
def no_operation(b: Builder, x: Tensor) -> Tensor:
    op = b.choose(["Identity", "Cast", "Neg", "Abs"] + ["Dropout", "Relu"] * x.is_float)
    if op == "Cast":
        return cast(b, x, x.dtype)
    return b.op(op, b.op(op, x))


@pattern(NUMBERS, range(7), weight=2)
def join_with_earlier(b: Builder, x: Tensor) -> Tensor:
    """A residual connection, which makes an intermediate result shared."""
    alike = [t for t in (x, *b.computed) if (t.dtype, t.shape) == (x.dtype, x.shape)]
    ops = ["Add", "Add", "Sub"] + ["Mul", "Sum", "Max", "Min", "Mean"] * (x.dtype == "float32")
    op = b.choose(ops)
    if op in ("Add", "Sub", "Mul"):
        return binary(b, op, x, b.choose(alike))
    return b.op(op, x, *(b.choose(alike) for _ in range(b.integer(0, 3))))


@pattern(NUMBERS, range(7))
def common_factor(b: Builder, x: Tensor) -> Tensor:
    factor, op = b.factors(x.dtype, operand_shape(b, x, -1)), b.choose(["Mul", "Div"])
    terms = [binary(b, op, term, factor) for term in (activation(b, x), activation(b, x))]
    return binary(b, b.choose(["Add", "Sub"]), *terms)


@pattern(FLOATS, range(7))
def power(b: Builder, x: Tensor) -> Tensor:
    exponent = b.choose([2, 2, 3, 1, 0, 0.5, -0.5, -1, 1.5])
    base = b.op("Tanh", x)
    if exponent not in (0, 1, 2, 3):
        base = with_number(b, "Add", base, 2)
    return with_number(b, "Pow", base, exponent)


@pattern(NUMBERS, range(7), when=lambda b, x: x in b.inputs, weight=2)
def cast_chain(b: Builder, x: Tensor) -> Tensor:
    through = cast(b, x, b.choose(["float64", "float32", "int32", "int64", "bool"]))
    return cast(b, through, b.choose([x.dtype, "float32"]))


@pattern(["float32"], when=lambda b, x: x in b.inputs, opset=10)
def quantize_pair(b: Builder, x: Tensor) -> Tensor:
    dtype = b.choose(["int8", "uint8"])
    zero = b.constant(0 if dtype == "int8" else 128, dtype)
    scale = b.constant(0.0625, x.dtype)
    for _ in range(b.integer(1, 2)):
        quantized = b.op("QuantizeLinear", x, scale, zero, dtype=dtype)
        x = b.op("DequantizeLinear", quantized, scale, zero, dtype=x.dtype)
        scale = scale if b.chance(0.6) else b.constant(0.015625, x.dtype)
    return x


@pattern(["float32", "int32", "int64"], opset=9)
def masked(b: Builder, x: Tensor) -> Tensor:
    shape = operand_shape(b, x, -1)
    if b.chance(0.4):
        mask = b.input("bool", shape)
    else:
        mask = b.constant(b.values.random(shape) < b.choose([0, 0.5, 1]), "bool")
    if b.chance(0.3):
        mask = b.op("Not", mask)
    other = b.choose([x, b.constant(0, x.dtype), activation(b, x)])
    return b.op("Where", mask, x, other, shape=x.shape, dtype=x.dtype)


@pattern(NARROW_FLOATS, static=[-1])
def softmax_with_infinite_mask(b: Builder, x: Tensor) -> Tensor:
    mask = np.where(b.values.random(x.size(-1)) < 0.4, -math.inf, 0)
    mask[0] = 0
    scores = binary(b, "Add", x, b.constant(mask, x.dtype))
    scaled = with_number(b, "Mul", scores, 0.5)
    # Nothing else may build on an infinity.
    b.computed = [t for t in b.computed if t not in (scores, scaled)]
    return softmax(b, scaled, x.rank - 1)


def nearly(b: Builder, number: float) -> float:
    return number * 1.1 if b.chance(0.1) else number


@pattern(opset=9)
def gelu(b: Builder, x: Tensor) -> Tensor:
    if b.chance(0.6):
        gate = b.op("Erf", with_number(b, "Div", x, nearly(b, math.sqrt(2))))
    else:
        cube = with_number(b, "Mul", with_number(b, "Pow", x, 3), nearly(b, 0.044715))
        inner = with_number(b, "Mul", binary(b, "Add", x, cube), math.sqrt(2 / math.pi))
        gate = b.op("Tanh", inner)
    gate = with_number(b, "Add", gate, nearly(b, 1))
    if b.chance(0.5):
        return binary(b, "Mul", with_number(b, "Mul", x, nearly(b, 0.5)), gate)
    return with_number(b, "Mul", binary(b, "Mul", x, gate), nearly(b, 0.5))


@pattern()
def swish(b: Builder, x: Tensor) -> Tensor:
    gated = activation(b, x) if b.chance(0.1) else x
    kind = b.choose(["smooth", "hard", "clipped"])
    if kind == "smooth":
        return binary(b, "Mul", gated, b.op("Sigmoid", x))
    if kind == "hard":
        return binary(b, "Mul", gated, b.op("HardSigmoid", x, alpha=nearly(b, 1 / 6)))
    gate = clip(b, with_number(b, "Add", x, nearly(b, 3)), 0, nearly(b, 6))
    return with_number(b, "Div", binary(b, "Mul", gated, gate), nearly(b, 6))


@pattern(["float32"], static=[-1], when=lambda b, x: x.size(-1) >= 3, weight=2)
def layer_normalization(b: Builder, x: Tensor) -> Tensor:
    epsilon, centred = b.choose([1e-12, 1e-5, 1e-5, 1e-3, 1e-2]), b.chance(0.6)
    if b.opset >= (17 if centred else 23) and b.chance(0.5):
        weights = [b.weight(x.dtype, [x.size(-1)]) for _ in range(1 + centred)]
        op = "LayerNormalization" if centred else "RMSNormalization"
        return b.op(op, x, *weights, epsilon=epsilon)
    axes = [b.axis(x) if b.chance(0.15) else x.rank - 1 for _ in range(2)]
    if centred:
        x = binary(b, "Sub", x, reduce(b, "ReduceMean", x, axes[:1]))
    square = with_number(b, "Pow", x, 2) if b.chance(0.6) else binary(b, "Mul", x, x)
    root = b.op("Sqrt", with_number(b, "Add", reduce(b, "ReduceMean", square, axes[1:]), epsilon))
    x = (
        binary(b, "Div", x, root)
        if b.chance(0.6)
        else binary(b, "Mul", x, b.op("Reciprocal", root))
    )
    x = binary(b, "Mul", x, b.weight(x.dtype, operand_shape(b, x, -1)))
    return binary(b, "Add", x, b.weight(x.dtype, operand_shape(b, x, -1))) if centred else x


@pattern(NARROW_FLOATS)
def any_softmax(b: Builder, x: Tensor) -> Tensor:
    return softmax(b, x, b.axis(x))


@pattern(NUMBERS)
def reduction(b: Builder, x: Tensor) -> Tensor:
    op = b.choose(["ReduceSum", "ReduceMax"] + ["ReduceMean"] * 2 * x.is_float)
    axes = sorted({b.axis(x), b.axis(x)})
    return reduce(b, op, x, axes, keep=len(axes) == x.rank or b.chance(0.5))
