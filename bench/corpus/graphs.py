"""Models written directly in ONNX: the Model Zoo's topologies, and a few parallel Gemms."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from bench.corpus.seeded import normal
from bench.inference import Array, Feeds, Session


def zoo_weight(rng: np.random.Generator, shape: Sequence[int], op: str, slot: int) -> Array:
    """Draw a weight suited to being input number `slot` of an `op` node."""
    if op in ("Conv", "Gemm") and slot == 1:
        fan_in = shape[-1] if op == "Gemm" else math.prod(shape[1:])
        return normal(rng, shape, math.sqrt(2 / fan_in))
    if op == "Mul" or (op == "BatchNormalization" and slot in (1, 4)):
        return rng.uniform(0.6, 1.4, tuple(shape)).astype(np.float32)
    return normal(rng, shape, 0.1)


def rescale_logits(model: onnx.ModelProto, feeds: Feeds) -> None:
    """Scale the last Conv or Gemm so that a Softmax after it does not saturate."""
    head = [n for n in model.graph.node if n.op_type in ("Conv", "Gemm")][-1]
    model.graph.output.append(
        helper.make_tensor_value_info(head.output[0], TensorProto.FLOAT, None)
    )
    spread = Session(model).run(feeds)[-1].std()
    factor = np.float32(2.0 ** round(math.log2(2 / spread)))
    model.graph.output.pop()
    source = {n.output[0]: n.input[0] for n in model.graph.node}.get(head.input[1], head.input[1])
    tensor = next(t for t in model.graph.initializer if t.name == source)
    tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor) * factor, source))


def zoo(stem: str, path: Path, rng: np.random.Generator) -> Feeds:
    """Give one of the onnx package's weightless Model Zoo graphs random initializers."""
    model = onnx.load(Path(onnx.__file__).parent / f"backend/test/data/light/light_{stem}.onnx")
    graph = model.graph
    stored = {t.name: numpy_helper.to_array(t) for t in graph.initializer}
    data = next(v for v in graph.input if v.name not in stored)
    shapes = {name: a.shape for name, a in stored.items() if a.dtype == np.float32}
    shapes |= {
        n.output[0]: stored[n.input[0]].tolist()
        for n in graph.node
        if n.op_type == "ConstantOfShape"
    }
    nodes = [n for n in graph.node if n.op_type != "ConstantOfShape"]
    user = {name: (n, slot) for n in nodes for slot, name in enumerate(n.input)}

    tensors = []
    for name in user:
        if name in shapes:
            node, slot = user[name]
            while node.op_type in ("Unsqueeze", "Reshape"):
                node, slot = user[node.output[0]]
            weight = zoo_weight(rng, shapes[name], node.op_type, slot)
            tensors.append(numpy_helper.from_array(weight, name))
        elif name in stored:
            tensors.append(numpy_helper.from_array(stored[name], name))

    # These graphs are IR version 3, which lists every initializer as a graph input.
    inputs = [data] + [helper.make_tensor_value_info(t.name, t.data_type, t.dims) for t in tensors]
    model = helper.make_model(
        helper.make_graph(nodes, stem, inputs, graph.output, tensors),
        ir_version=model.ir_version,
        opset_imports=model.opset_import,
    )
    feeds = {data.name: normal(rng, [d.dim_value for d in data.type.tensor_type.shape.dim])}
    rescale_logits(model, feeds)
    onnx.save(model, path)
    return feeds


def parallel_gemm(path: Path, rng: np.random.Generator) -> Feeds:
    widths = (256, 128, 64)
    nodes, tensors = [], []
    for width in widths:
        tensors.append(numpy_helper.from_array(normal(rng, (width, 512), 512**-0.5), f"w{width}"))
        tensors.append(numpy_helper.from_array(normal(rng, (width,), 0.1), f"b{width}"))
        nodes.append(
            helper.make_node("Gemm", ["x", f"w{width}", f"b{width}"], [f"y{width}"], transB=1)
        )
    nodes.append(helper.make_node("Concat", [f"y{width}" for width in widths], ["y"], axis=1))
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, (1, 512))
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, (1, sum(widths)))
    graph = helper.make_graph(nodes, "parallel_gemm", [x], [y], tensors)
    onnx.save(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), path
    )
    return {"x": normal(rng, (1, 512))}
