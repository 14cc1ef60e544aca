"""Patterns around Conv, the pools and what stands beside them, in one and two dimensions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from bench.random_models import operators as ops
from bench.random_models.algebra import activation, affine
from bench.random_models.builder import Builder, Dim, Tensor, product
from bench.random_models.pattern import NARROW_FLOATS, pattern

on_images = partial(pattern, NARROW_FLOATS, [3, 4], static=[1])


@dataclass(frozen=True)
class Window:
    """A sliding window along one axis."""

    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    def positions(self, dim: Dim, *, ceil: bool = False) -> Dim:
        slack = self.before + self.after - self.dilation * (self.kernel - 1) - 1
        slack += (self.stride - 1) * ceil
        if isinstance(dim, int):
            return (dim + slack) // self.stride + 1
        return dim if (slack, self.stride) == (-1, 1) else f"(({dim}+{slack})/{self.stride}+1)"


def same_size_windows(b: Builder, x: Tensor, stride: int = 1) -> list[Window]:
    kernel, dilation = b.choose([1, 1, 3, 3, 2, 5]), b.choose([1] * 5 + [2])
    windows = []
    for _ in x.shape[2:]:
        length = 1 if b.chance(0.1) else kernel
        reach = dilation * (length - 1)
        before = b.integer(0, reach) if b.chance(0.15) else reach // 2
        windows.append(Window(length, stride, dilation, before, reach - before))
    return windows


def any_windows(b: Builder, x: Tensor) -> list[Window]:
    stride = b.choose([1, 1, 2])
    if all(isinstance(dim, int) and dim >= 3 for dim in x.shape[2:]) and b.chance(0.5):
        return [Window(b.integer(1, 3), stride)] * (x.rank - 2)
    return same_size_windows(b, x, stride)


def geometry(windows: Sequence[Window]) -> dict[str, Any]:
    return {
        "kernel_shape": [w.kernel for w in windows],
        "strides": [w.stride for w in windows],
        "pads": [w.before for w in windows] + [w.after for w in windows],
    }


def slid(x: Tensor, windows: Sequence[Window], *, ceil: bool = False) -> list[Dim]:
    return [w.positions(dim, ceil=ceil) for w, dim in zip(windows, x.shape[2:], strict=True)]


def channel_count(b: Builder) -> int:
    return b.choose([1, 2, 3, 4, 4, 8, 16])


def conv(b: Builder, x: Tensor, channels: int, windows: Sequence[Window]) -> Tensor:
    groups = [n for n in range(1, channels + 1) if channels % n == 0 and x.size(1) % n == 0]
    group = b.choose(groups) if b.chance(0.3) else 1
    attributes = geometry(windows)
    filter_shape = [x.size(1) // group, *attributes["kernel_shape"]]
    operands = [b.weight(x.dtype, [channels, *filter_shape], int(product(filter_shape)))]
    if b.chance(0.6):
        operands.append(b.weight(x.dtype, [channels]))
    if all(w.dilation == 1 and w.before + w.after == w.kernel - 1 for w in windows):
        if b.chance(0.15):
            attributes |= {"pads": None, "auto_pad": b.choose(["SAME_UPPER", "SAME_LOWER"])}
    elif not any(attributes["pads"]):
        attributes |= {"pads": None, "auto_pad": b.choose([None, "VALID"])}
    shape = [x.shape[0], channels, *slid(x, windows)]
    dilations = [w.dilation for w in windows]
    return b.op("Conv", x, *operands, shape=shape, group=group, dilations=dilations, **attributes)


def pointwise(b: Builder, x: Tensor) -> Tensor:
    return conv(b, x, channel_count(b), [Window()] * (x.rank - 2))


def batch_normalization(b: Builder, x: Tensor) -> Tensor:
    operands = [b.weight(x.dtype, [x.size(1)]) for _ in range(3)]
    variance = b.factors(x.dtype, [x.size(1)], signed=False)
    return b.op("BatchNormalization", x, *operands, variance, epsilon=b.choose([None, 0.1]))


def channel_affines(b: Builder, x: Tensor) -> Tensor:
    for _ in range(b.integer(0, 2)):
        x = batch_normalization(b, x) if b.chance(0.5) else affine(b, x, 1)
    return x


def pool(b: Builder, x: Tensor) -> Tensor:
    op = b.choose(["MaxPool", "AveragePool"])
    kernel, stride = b.integer(2, 3), b.integer(1, 2)
    windows = [Window(kernel, stride, 1, kernel // 2, (kernel - 1) // 2)] * (x.rank - 2)
    ceil = False
    if all(isinstance(dim, int) and dim >= kernel for dim in x.shape[2:]) and b.chance(0.6):
        windows = [Window(kernel, stride)] * (x.rank - 2)
        ceil = b.opset >= 10 and b.chance(0.3)
    return b.op(
        op,
        x,
        shape=[*x.shape[:2], *slid(x, windows, ceil=ceil)],
        ceil_mode=1 if ceil else None,
        count_include_pad=b.integer(0, 1) if op == "AveragePool" else None,
        **geometry(windows),
    )


def upsample(b: Builder, x: Tensor) -> Tensor:
    scales = [1.0, 1.0] + [2.0] * (x.rank - 2)
    shape = [*x.shape[:2], *(product([dim, 2]) for dim in x.shape[2:])]
    mode = "linear" if x.rank == 4 and b.chance(0.4) else "nearest"
    if b.opset < 9:
        return b.op("Upsample", x, shape=shape, scales=scales, mode=mode)
    region = [] if b.opset < 11 else [b.constant([], "float32") if b.opset < 13 else None]
    op = "Upsample" if b.opset == 9 else "Resize"
    return b.op(op, x, *region, b.constant(scales, "float32"), shape=shape, mode=mode)


@on_images(weight=5)
def conv_between_affines(b: Builder, x: Tensor) -> Tensor:
    x = channel_affines(b, x) if b.chance(0.5) else x
    x = channel_affines(b, conv(b, x, channel_count(b), any_windows(b, x)))
    return activation(b, x) if b.chance(0.5) else x


@on_images()
def conv_transpose(b: Builder, x: Tensor) -> Tensor:
    group = b.choose([1, 1, x.size(1)])
    per_group = b.choose([1, 2, x.size(1)]) if group == 1 else 1
    window = [2] * (x.rank - 2)
    operands = [b.weight(x.dtype, [x.size(1), per_group, *window], x.size(1))]
    if b.chance(0.5):
        operands.append(b.weight(x.dtype, [per_group * group]))
    shape = [x.shape[0], per_group * group, *(product([dim, 2]) for dim in x.shape[2:])]
    y = b.op("ConvTranspose", x, *operands, shape=shape, strides=window, group=group)
    return channel_affines(b, y)


@on_images(weight=2)
def pad_then_window(b: Builder, x: Tensor) -> Tensor:
    pads = [b.integer(0, 2) if i % x.rank >= 2 else 0 for i in range(2 * x.rank)]
    mode = b.choose(["constant"] * 4 + ["edge"])
    if b.chance(0.1):
        pads[1] = 1
    if mode == "constant" and x.rank - 1 in x.static_axes and x.size(-1) > 1 and b.chance(0.15):
        pads[-1] = -1
    x = ops.pad(b, x, pads, mode, b.choose([0, 0, 0, 1]))
    return conv(b, x, channel_count(b), any_windows(b, x)) if b.chance(0.6) else pool(b, x)


@on_images(weight=3)
def parallel_convs(b: Builder, x: Tensor) -> Tensor:
    shared = same_size_windows(b, x)
    branches = [
        conv(b, x, channel_count(b), shared if b.chance(0.7) else same_size_windows(b, x))
        for _ in range(b.integer(2, 4))
    ]
    if b.chance(0.6):
        branches = [b.op("Relu", y) if b.chance(0.8) else activation(b, y) for y in branches]
    joined = ops.concat(b, branches, 1)
    return pointwise(b, joined) if b.chance(0.3) else channel_affines(b, joined)


@on_images(weight=2)
def summed_convs(b: Builder, x: Tensor) -> Tensor:
    """RepVGG's block, in its training-time form."""
    stride = b.choose([1, 1, 2])
    channels = x.size(1) if b.chance(0.6) else channel_count(b)
    first, second = (conv(b, x, channels, same_size_windows(b, x, stride)) for _ in range(2))
    y = ops.binary(b, "Add", channel_affines(b, first), channel_affines(b, second))
    return ops.binary(b, "Add", y, channel_affines(b, x)) if y.shape == x.shape else y


@on_images(weight=2)
def conv_chain(b: Builder, x: Tensor) -> Tensor:
    for _ in range(2):
        x = pointwise(b, x) if b.chance(0.5) else conv(b, x, channel_count(b), any_windows(b, x))
    return x


@on_images(weight=3)
def resample_beside_pointwise(b: Builder, x: Tensor) -> Tensor:
    def average(b: Builder, x: Tensor) -> Tensor:
        if b.chance(0.5):
            return ops.reduce(b, "ReduceMean", x, range(2, x.rank))
        return b.op("GlobalAveragePool", x, shape=[*x.shape[:2], *[1] * (x.rank - 2)])

    resample = b.choose([pool, pool, average, upsample])
    other = b.choose([pointwise, pointwise, activation, activation, channel_affines])
    return resample(b, other(b, x)) if b.chance(0.5) else other(b, resample(b, x))


@pattern(NARROW_FLOATS, [4], static=[3], weight=2)
def channels_last_convs(b: Builder, x: Tensor) -> Tensor:
    for _ in range(b.integer(1, 2)):
        x = ops.transpose(b, x, [0, 3, 1, 2])
        x = ops.transpose(b, conv(b, x, channel_count(b), any_windows(b, x)), [0, 2, 3, 1])
        x = activation(b, affine(b, x, -1))
    return x


@pattern(["float32"], [4], static=[1])
def local_response(b: Builder, x: Tensor) -> Tensor:
    beta = b.choose([0.75, 0.75, 0.5, 0.6])
    return b.op("LRN", x, size=b.choose([1, 3, 5]), alpha=0.3, beta=beta, bias=b.choose([1.0, 2.0]))
