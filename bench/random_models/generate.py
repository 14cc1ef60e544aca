"""A whole random model and data to run it on, both decided by a seed."""

from collections.abc import Iterator

import numpy as np
import onnx
from onnx import helper

from bench.inference import Array, Feeds
from bench.judge import declared_dims, walk

# Importing a module registers its patterns.
from bench.random_models import algebra, control_flow, convolution, dense, layout  # noqa: F401
from bench.random_models.builder import SYMBOLS, Builder, Dim, Tensor
from bench.random_models.pattern import extend_randomly

MAX_ELEMENTS = 8192
TRIALS = 3


def first_input(b: Builder) -> Tensor:
    dtype = b.choose(["float32"] * 15 + ["float16", "float16", "float64", "int32", "int64"])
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


def generate(seed: int) -> onnx.ModelProto:
    b = Builder(seed)
    ends = grow(b, first_input(b))
    read = {name for node in walk(b.nodes) for name in node.input}
    # Most loose ends are outputs and the rest dead code; a few intermediates are outputs too.
    outputs = [ends[-1]]
    outputs += [t for t in b.computed if b.chance(0.03 if t.name in read else 0.7)]
    graph = helper.make_graph(
        b.nodes,
        f"seed_{seed}",
        [tensor.info() for tensor in b.inputs],
        [tensor.info() for tensor in dict.fromkeys(outputs)],
        b.initializers,
    )
    opsets = [helper.make_opsetid("", b.opset)]
    ir_version = max(4, helper.find_min_ir_version_for(opsets))
    return helper.make_model(graph, opset_imports=opsets, ir_version=ir_version)


def trials(model: onnx.ModelProto, seed: int) -> Iterator[Feeds]:
    """Inputs at several sizes: all ones first, which is where broadcasting changes its meaning."""
    rng = np.random.default_rng([seed, 1])
    for trial in range(TRIALS):
        sizes = {symbol: int(rng.integers(2, 8)) if trial else 1 for symbol in SYMBOLS}
        feeds: Feeds = {}
        for info in model.graph.input:
            shape = [sizes[d] if isinstance(d, str) else d or 0 for d in declared_dims(info)]
            dtype = helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type)
            values: Array = np.asarray(rng.standard_normal(shape))
            if dtype.kind == "b":
                values = (values > 0) if shape else np.asarray(trial % 2)
            feeds[info.name] = np.asarray(values * (4 if dtype.kind == "i" else 1)).astype(dtype)
        yield feeds
