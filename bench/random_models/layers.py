"""Layers of published models, with dynamic sizes, and wide enough for their respellings to pay."""

import math
from typing import Any

from bench.random_models.algebra import activation
from bench.random_models.builder import Builder, Dim, Tensor
from bench.random_models.guards import replace_nans
from bench.random_models.steps import edge, step

# The sizes at which they are priced, as options.
TYPICAL_SIZES = ["--ignore-missing-dims", "--dim=T=300", "--dim=H=20", "--dim=W=22"]


def convolved(b: Builder, x: Tensor, filters: int, kernel: list[int], **attributes: Any) -> Tensor:
    """A Conv that keeps the sizes."""
    dilations = attributes.get("dilations", [1] * len(kernel))
    pads = [d * (k // 2) for d, k in zip(dilations, kernel, strict=True)]
    weights = b.weight(x.dtype, [filters, x.size(1), *kernel], x.size(1) * math.prod(kernel))
    bias = [b.weight(x.dtype, [filters])] if b.chance(0.8) else []
    return b.op("Conv", x, weights, *bias, shape=x.resized(1, filters), pads=pads * 2, **attributes)


def spread(b: Builder, x: Tensor, filters: int) -> Tensor:
    axes, stride = x.rank - 2, b.choose([2, 4])
    kernel, pad = stride * b.choose([1, 2, 2]), b.integer(0, stride // 2 - 1)
    weights = b.weight(x.dtype, [x.size(1), filters, *[kernel] * axes], x.size(1))
    shape: list[Dim] = [x.shape[0], filters, *(b.unknown_dim() for _ in range(axes))]
    attributes: dict[str, Any] = {"strides": [stride] * axes, "pads": [pad] * 2 * axes}
    return b.op(
        "ConvTranspose", x, weights, b.weight(x.dtype, [filters]), shape=shape, **attributes
    )


def vocoder(b: Builder) -> Tensor:
    width = b.choose([32, 32, 48, 128])
    x = convolved(b, b.input("float32", ["N", 4, "T"]), width, [3])
    if width < 128:
        x = spread(b, b.op("LeakyRelu", x), width)
    for _ in range(b.integer(1, 2)):
        kernel, dilation = b.choose([3, 7, 11]), b.choose([1, 1, 3])
        inner = convolved(b, b.op("LeakyRelu", x, alpha=0.1), width, [kernel], dilations=[dilation])
        x = b.op("Add", inner, x)
    return x


def wide_signal(b: Builder) -> Tensor:
    width, taps = b.choose([256, 320]), b.choose([3, 5, 7, 11])
    x = convolved(b, b.input("float32", ["N", 4, "T"]), width, [1])
    x = b.op(b.choose(["Relu", "Tanh"]), x)
    return convolved(b, x, width, [taps], dilations=[b.choose([1, 1, 3])])


def features(b: Builder, channels: int) -> Tensor:
    return convolved(b, b.input("float32", ["N", 4, "H", "W"]), channels, [1, 1])


def free_sided_convolution(b: Builder) -> Tensor:
    width = b.choose([64, 96, 128])
    return convolved(b, b.op("Relu", features(b, width)), width, [3, 3])


def image_decoder(b: Builder) -> Tensor:
    x = features(b, 32)
    if b.chance(0.5):
        return spread(b, x, 16)
    shape: list[Dim] = ["N", 32, b.unknown_dim(), b.unknown_dim()]
    scales = b.constant([1, 1, 2, 2], "float32")
    doubled = b.op("Resize", x, b.constant([], "float32"), scales, shape=shape)
    return convolved(b, doubled, 32, [3, 3])


def resampled(b: Builder) -> Tensor:
    x = features(b, 24)
    sides = [b.integer(1, 30), b.integer(1, 30)]
    leading = b.op("Shape", x, shape=[4], dtype="int64")
    leading = b.op("Gather", leading, b.constant([0, 1]), shape=[2])
    sizes = b.op("Concat", leading, b.constant(sides), shape=[4], axis=0)
    b.hide_since(0)
    unused = b.constant([], "float32") if b.opset < 13 else None
    origin = b.choose(["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"])
    method = {"mode": b.choose(["linear", "cubic"]), "coordinate_transformation_mode": origin}
    return b.op("Resize", x, unused, unused, sizes, shape=["N", 24, *sides], **method)


def slow_activation(b: Builder) -> Tensor:
    x = features(b, 16)
    if b.chance(0.3):
        return b.op("Elu", x)
    soft = b.op("Softplus", x)
    return soft if b.chance(0.4) else b.op("Mul", x, b.op("Tanh", soft))


def normalized_projection(b: Builder) -> Tensor:
    b.opset = max(b.opset, 17)
    x = b.input("float32", ["N", "T", 128])
    x = b.op("LayerNormalization", x, b.weight(x.dtype, [128]), b.weight(x.dtype, [128]))
    weights = b.weight(x.dtype, [128, 128], 128)
    if b.chance(0.5):
        return b.op("Add", b.op("MatMul", x, weights), b.weight(x.dtype, [128]))
    return b.op("Einsum", x, weights, equation=b.choose(["ntc,dc->ntd", "...c,cd->...d"]))


def published_layer(b: Builder) -> Tensor:
    b.opset = min(max(b.opset, 12), 21)
    layers = [vocoder, vocoder, wide_signal, free_sided_convolution, image_decoder, resampled]
    y = b.choose([*layers, slow_activation, normalized_projection])(b)
    b.hide_since(0)
    return b.choose([activation, activation, activation, step, edge, replace_nans])(b, y)
