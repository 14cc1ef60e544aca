"""A Conv large enough for Winograd's transforms, which mix the neighbours of each pixel."""

import math

from bench.inference import Array
from bench.random_models import data
from bench.random_models.algebra import activation
from bench.random_models.builder import Builder, Tensor
from bench.random_models.control_flow import sometimes_enclosed
from bench.random_models.convolution import channel_affines, pool
from bench.random_models.guards import replace_nans
from bench.random_models.steps import edge, step

# Channels and sides that just reach the thresholds of the three rules.
SIZES = ((96, 16, 16), (96, 15, 17), (64, 20, 20), (64, 18, 23), (96, 10, 10), (96, 9, 11))


def wide_convolution(b: Builder) -> Tensor:
    b.opset = max(b.opset, 11)
    channels, *image = b.choose(SIZES)
    x = b.input("float32", [1, channels, *image])
    shape = [channels, channels, 3, 3]
    weights: Array = b.values.standard_normal(shape) / math.sqrt(9 * channels)
    reader = b.choose([activation, activation, channel_affines, pool, step, edge, replace_nans])
    b.hard_data[x.name] = data.patches_of_zeros
    if reader is replace_nans:
        b.hard_data[x.name] = data.poisoned(math.nan)
    elif reader is step and b.chance(0.5):
        weights, b.hard_data[x.name] = b.values.integers(-1, 2, shape), data.whole
    if b.chance(0.8):  # The rules leave raw inputs alone.
        scales = b.values.uniform(0.5, 2, [channels, 1, 1, 1])
        x = b.op("Conv", x, b.constant(scales, x.dtype), group=channels)
    operands = [b.constant(weights, x.dtype)]
    if reader not in (step, edge) and b.chance(0.5):
        operands.append(b.weight(x.dtype, [channels]))
    y = b.op("Conv", x, *operands, pads=[1, 1, 1, 1])
    return reader(b, y) if reader is pool else sometimes_enclosed(b, y, reader)
