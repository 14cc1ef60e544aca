"""Patterns that read a size which is easy to get wrong: an inferred, a reused or an empty one."""

from typing import Any

import numpy as np
from onnx import numpy_helper

from bench.random_models import operators as ops
from bench.random_models.algebra import activation
from bench.random_models.builder import SYMBOLS, Builder, Dim, Tensor, declared, product
from bench.random_models.pattern import NUMBERS, pattern


def size_of(b: Builder, x: Tensor, axis: int) -> Tensor:
    return ops.gather(b, ops.shape_of(b, x), 0, [axis])


def read_size(b: Builder, x: Tensor, axis: int, near: int = 3) -> Tensor:
    """Something that depends on the size of an axis, which is about `near`."""
    kind = b.choose(["add", "add", "crop", "tail", "reshape"])
    if kind == "add":
        return ops.binary(b, "Add", x, ops.cast(b, size_of(b, x, axis), x.dtype))
    if kind == "crop":
        return activation(b, ops.slice_axis(b, x, axis, 0, max(1, near - b.integer(0, 1))))
    if kind == "tail":
        return ops.slice_axis(b, activation(b, x), axis, -1, ops.END)
    entries = ops.concat(b, [b.constant([-1]), size_of(b, x, axis)], 0)
    return b.op("Reshape", x, entries, shape=[b.unknown_dim(), b.unknown_dim()])


def with_unknown_image(b: Builder, x: Tensor, channels: Dim) -> list[Dim]:
    return [x.shape[0], channels, *(b.unknown_dim() for _ in x.shape[2:])]


@pattern(["float32"], [3, 4], opset=10, weight=1.5)
def resize_by_fraction(b: Builder, x: Tensor) -> Tensor:
    # Times 10 or 20, most of these are whole in float32 and just below that in float64.
    scale = b.choose([0.7, 0.7, 0.9, 1.3, 1.4, 0.35, 1.5])
    if b.chance(0.6):
        x = b.input(x.dtype, [1, 2, *[b.choose([10, 20])] * (x.rank - 2)])
    region = [] if b.opset < 11 else [b.constant([], x.dtype) if b.opset < 13 else None]
    scales = b.constant([1, 1] + [scale] * (x.rank - 2), x.dtype)
    mode = b.choose(["nearest", "linear"])
    y = b.op("Resize", x, *region, scales, shape=with_unknown_image(b, x, x.shape[1]), mode=mode)
    side = x.size(-1) if x.rank - 1 in x.static_axes else 5
    return read_size(b, y, x.rank - 1, round(side * scale))


@pattern(["float32"], [3, 4], opset=10, weight=2)
def irregular_pool(b: Builder, x: Tensor) -> Tensor:
    """Windows that round up, dilate, or are larger than the image."""
    op = b.choose(["MaxPool", "AveragePool", "LpPool"])
    kernel, axes = b.integer(1, 3), x.rank - 2
    attributes: dict[str, Any] = {"kernel_shape": [kernel] * axes}
    attributes["strides"] = [b.integer(1, 3)] * axes
    if b.chance(0.4):
        attributes["auto_pad"] = b.choose(["SAME_UPPER", "SAME_LOWER"])
        attributes["strides"] = [b.integer(1, max(2, kernel))] * axes
    elif all(isinstance(dim, str) or dim >= kernel for dim in x.shape[2:]):
        attributes["pads"] = [b.integer(0, kernel - 1)] * 2 * axes
    else:
        attributes["pads"] = [kernel - 1] * 2 * axes
    if op != "LpPool" or b.opset >= 18:
        attributes["ceil_mode"] = int(b.chance(0.7))
    if op == "MaxPool" and "auto_pad" in attributes and b.chance(0.4):
        attributes["dilations"] = [2] * axes
    if op == "AveragePool":
        attributes["count_include_pad"] = b.integer(0, 1)
    y = b.op(op, x, shape=with_unknown_image(b, x, x.shape[1]), **attributes)
    return read_size(b, y, x.rank - 1)


@pattern(["float32"], [3, 4], static=[1])
def padded_conv_transpose(b: Builder, x: Tensor) -> Tensor:
    axes, stride, channels = x.rank - 2, b.integer(2, 3), b.integer(1, 3)
    weights = b.weight(x.dtype, [x.size(1), channels, *[b.integer(1, 4)] * axes], x.size(1))
    y = b.op(
        "ConvTranspose",
        x,
        weights,
        shape=with_unknown_image(b, x, channels),
        strides=[stride] * axes,
        auto_pad=b.choose([None, "SAME_UPPER", "SAME_LOWER"]),
        output_padding=b.choose([None, [1] * axes]),
    )
    return read_size(b, y, x.rank - 1, 5 * stride)


@pattern(["float32", "float64", "int32"], range(2, 5), opset=12)
def broadcasting_einsum(b: Builder, x: Tensor) -> Tensor:
    b.takes_empty_inputs = False  # They crash the runtime's Einsum.
    axis, letters = b.axis(x), "ijkl"[: x.rank]
    operands = [ops.slice_axis(b, x, axis, 0, 1), activation(b, x)][:: b.choose([1, 1, -1])]
    shape = x.resized(axis, b.unknown_dim())
    y = b.op("Einsum", *operands, shape=shape, equation=f"{letters},{letters}->{letters}")
    return read_size(b, y, axis, 2)


@pattern(["float32"], opset=17)
def spectrogram(b: Builder, x: Tensor) -> Tensor:
    length = b.choose([8, 16])
    signal = b.input(x.dtype, [b.choose([1, 2]), b.choose([32, 45]), 1])
    window = b.constant(np.hanning(length), x.dtype) if b.chance(0.5) else None
    shape = [signal.shape[0], b.unknown_dim(), b.unknown_dim(), 2]
    operands = [b.constant(b.choose([4, 8])), window, b.constant(length)]
    y = b.op("STFT", signal, *operands, shape=shape, onesided=b.choose([None, None, 0, 1]))
    return read_size(b, y, b.choose([1, 2, 2]), length // 2 + 1)


def named_axes(x: Tensor) -> list[int]:
    """The axes that an input's symbol sizes, if an input could have this shape."""
    if None in map(declared, x.shape):
        return []
    return [axis for axis, dim in enumerate(x.shape) if dim in SYMBOLS]


@pattern(NUMBERS, opset=10, when=lambda b, x: named_axes(x), weight=4)
def namesake(b: Builder, x: Tensor) -> Tensor:
    """A second input, whose dimension has the name of the first one's but not its size."""
    axis = b.choose(named_axes(x))
    other = b.input(x.dtype, x.resized(axis, f"{x.shape[axis]}'"))
    kind, unknown = b.choose(["count", "crop", "join", "expand"]), x.resized(axis, b.unknown_dim())
    if kind == "count":
        return ops.binary(b, "Mul", x, ops.cast(b, size_of(b, other, axis), x.dtype))
    if kind == "crop":
        bounds = [b.constant([0]), size_of(b, other, axis), b.constant([axis])]
        return b.op("Slice", x, *bounds, shape=unknown)
    if kind == "join":
        return read_size(b, ops.concat(b, [other, x], axis), axis)
    # This one runs where either size is 1.
    return b.op("Expand", other, ops.shape_of(b, x), shape=unknown)


@pattern(NUMBERS, opset=8, when=lambda b, x: len(named_axes(x)) == 1 and b.depth == 0)
def state_with_default(b: Builder, x: Tensor) -> Tensor:
    state = b.input(x.dtype, x.shape)
    default = b.values.integers(-3, 4, [dim if isinstance(dim, int) else 1 for dim in x.shape])
    b.initializers.append(numpy_helper.from_array(default.astype(x.dtype), state.name))
    expanded = b.op("Expand", state, ops.shape_of(b, x))
    return ops.concat(b, [expanded, x], b.axis(x))


@pattern(NUMBERS, when=lambda b, x: None not in map(declared, x.shape), weight=2)
def after_empty_past(b: Builder, x: Tensor) -> Tensor:
    """The runtime ignores the other sizes of an empty piece."""
    axis, length = b.axis(x), b.choose(list[Dim](["P", "P", 0]))
    shape = list(x.resized(axis, length))
    # If both pieces were empty, the runtime would leave the result unwritten.
    others = [i for i in named_axes(x) if i != axis and length == "P" and "P" not in x.shape]
    if others and b.chance(0.4):
        shape[others[0]] = "H'" if shape[others[0]] == "W" else "W'"
    past = b.input(x.dtype, shape)
    result = x.resized(axis, b.unknown_dim())
    return read_size(b, b.op("Concat", past, x, shape=result, axis=axis), b.axis(x))


@pattern(NUMBERS, range(2, 5))
def reshape_by_computed_zero(b: Builder, x: Tensor) -> Tensor:
    """A size of 0 in a Reshape copies the operand's."""
    rows = size_of(b, b.input(x.dtype, ["P"]), 0)
    # 420 elements divide by every size that a trial takes.
    table = b.input(x.dtype, b.choose([[2, 210], [6, 70]]))
    entries = ops.concat(b, [rows, b.constant([-1])], 0)
    y = b.op("Reshape", table, entries, shape=[b.unknown_dim(), b.unknown_dim()])
    return read_size(b, y, b.integer(0, 1))


@pattern(NUMBERS, when=lambda b, x: isinstance(product(x.shape), str))
def wrapping_size(b: Builder, x: Tensor) -> Tensor:
    """Arithmetic on sizes in a type that they overflow, as in a hash."""
    narrow = b.choose(["int32", "int32", "int8", "uint8"])
    sizes = ops.shape_of(b, x)
    if narrow == "int32":
        y = ops.with_number(b, "Mul", ops.cast(b, sizes, narrow), b.choose([1103515245, 2**30]))
        y = ops.with_number(b, "Div", y, 2**24)
    else:
        y = ops.cast(b, ops.with_number(b, "Mul", sizes, 100), narrow)
    entry = ops.gather(b, ops.cast(b, y, "int64"), 0, [b.axis(x)])
    return ops.binary(b, "Add", x, ops.cast(b, entry, x.dtype))
