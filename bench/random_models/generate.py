"""A whole random model and data to run it on, both decided by a seed."""

from typing import NamedTuple

import onnx
from onnx import helper

from bench.inference import Feeds
from bench.judge import walk

# Importing a module registers its patterns.
from bench.random_models import (  # noqa: F401
    accuracy,
    algebra,
    control_flow,
    convolution,
    dense,
    guards,
    layout,
    sizes,
    steps,
)
from bench.random_models.builder import Builder, Dim, Tensor
from bench.random_models.data import trials
from bench.random_models.layers import TYPICAL_SIZES, published_layer
from bench.random_models.pattern import extend_randomly
from bench.random_models.winograd import wide_convolution

MAX_ELEMENTS = 8192
TARGETS = (
    *(["ort-cpu"], ["generic"], ["gpu"], ["npu"], ["ort-cpu", "--runtime-ops"]),
    *(["ort-cpu"], ["portable"], ["openvino"], ["openvino"], ["ort-cpu", "--runtime-ops"]),
)
# One seed in so many. The first is a multiple of len(TARGETS), so those seeds have ort-cpu; every
# other one gets openvino instead.
WIDE_EVERY = 40
CONVERTED_EVERY = 7
# Likewise, but these seeds leave a remainder of 15.
LAYER_EVERY = 20


class Case(NamedTuple):
    model: onnx.ModelProto
    trials: dict[str, Feeds]
    flags: list[str]


def first_input(b: Builder) -> Tensor:
    dtype = b.choose(["float32"] * 14 + ["float16", "float64"] * 2 + ["int32", "int64"])
    # Equal sizes hide a mixed-up axis from shape checks, so they are common.
    side = b.integer(3, 8)

    def dim(symbol: str, size: int) -> Dim:
        return symbol if b.chance(0.35) else size

    batch, features = dim("N", b.choose([1, 1, 2, 4])), b.choose([1, 2, 3, 4, 8, 16, side])
    image = [batch, features, dim("H", side), dim("W", b.choose([side, side, 5]))]
    sequence = [batch, dim("T", side), features]
    shapes: list[list[Dim]] = [image] * 4 + [sequence] * 3 + [[batch, features]] * 2 + [[features]]
    return b.input(dtype, b.choose(shapes))


def grow(b: Builder, x: Tensor) -> list[Tensor]:
    """Add a few patterns, mostly in a chain, and return their results."""
    ends = [x]
    for _ in range(b.integer(1, 6)):
        alike = [t for t in (x, *b.computed) if t.dtype == x.dtype and t.rank >= min(2, x.rank)]
        source = ends[-1] if b.chance(0.8) else b.choose(alike)
        if source.typical_elements <= MAX_ELEMENTS:
            ends.append(extend_randomly(b, source))
    return [end for end in ends if end in b.computed] or [b.op("Identity", x)]


def assemble(b: Builder, end: Tensor, title: str) -> onnx.ModelProto:
    read = {name for node in walk(b.nodes) for name in node.input}
    # Most loose ends are outputs and the rest dead code; a few intermediates are outputs too.
    outputs = [end]
    outputs += [t for t in b.computed if b.chance(0.03 if t.name in read else 0.7)]
    graph = helper.make_graph(
        b.nodes,
        title,
        [tensor.info() for tensor in b.inputs],
        [tensor.info() for tensor in dict.fromkeys(outputs)],
        b.initializers,
    )
    opsets = [helper.make_opsetid("", b.opset)]
    ir_version = max(8 if b.functions else 4, helper.find_min_ir_version_for(opsets))
    if b.functions:
        opsets.append(helper.make_opsetid(control_flow.LOCAL_DOMAIN, 1))
    return helper.make_model(
        graph, opset_imports=opsets, ir_version=ir_version, functions=b.functions
    )


def is_layer(seed: int) -> bool:
    return seed % LAYER_EVERY == 15


def flags_for(b: Builder, seed: int) -> list[str]:
    flags = ["--target", *TARGETS[seed % len(TARGETS)]]
    if seed % (2 * WIDE_EVERY) == WIDE_EVERY:
        flags = ["--target", "openvino"]
    if seed % WIDE_EVERY == 0:
        return [*flags, "--max-growth", "6"]
    if is_layer(seed):
        return [*flags, "--max-growth", "6", *TYPICAL_SIZES]
    if seed % CONVERTED_EVERY == 0:
        return [*flags, "--opset", str(b.choose([10, 13, 19, 23, b.integer(7, 23)]))]
    return flags


def generate(seed: int) -> Case:
    b = Builder(seed)
    if seed % CONVERTED_EVERY == 0 and b.chance(0.5):
        b.opset = b.choose([10, 11, 18])  # Many operators change after 10 and after 18.
    if seed % WIDE_EVERY == 0:
        ends = [wide_convolution(b)]
    else:
        ends = [published_layer(b)] if is_layer(seed) else grow(b, first_input(b))
    return Case(assemble(b, ends[-1], f"seed_{seed}"), trials(b), flags_for(b, seed))
