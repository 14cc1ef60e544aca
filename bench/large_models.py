"""Models of any size: a deep chain of blocks, a wide fan of siblings, and gigabytes of weights.

Each has work for the optimizer in every block. Each has the input `x` and the output `y`.
"""

import math
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from bench.inference import Array

WIDTH = 8
HEAVY_WIDTH = 4096


class _Layers:
    def __init__(self, width: int) -> None:
        self.width = width
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []
        self._rng = np.random.default_rng(0)

    def draw(self, *shape: int) -> Array:
        values = self._rng.random(shape, dtype=np.float32) - np.float32(0.5)
        return values * np.float32(math.sqrt(12 / self.width))

    def weight(self, *shape: int) -> str:
        self.weights.append(numpy_helper.from_array(self.draw(*shape), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def add(self, op: str, *inputs: str) -> str:
        self.nodes.append(helper.make_node(op, inputs, [f"t{len(self.nodes)}"]))
        return str(self.nodes[-1].output[0])

    def dense(self, x: str, matrix: str) -> str:
        biased = self.add("Add", self.add("MatMul", x, matrix), self.weight(self.width))
        return self.add("Tanh", self.add("Identity", biased))

    def small_block(self, x: str) -> str:
        scaled = self.add("Mul", x, self.weight(self.width))
        return self.dense(scaled, self.weight(self.width, self.width))

    def save(self, path: Path, output_width: int) -> None:
        self.nodes[-1].output[0] = "y"
        x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, self.width])
        y = helper.make_tensor_value_info("y", TensorProto.FLOAT, [1, output_width])
        graph = helper.make_graph(self.nodes, path.stem, [x], [y], self.weights)
        model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
        path.write_bytes(model.SerializeToString())


def write_deep(path: Path, nodes: int) -> None:
    layers, x = _Layers(WIDTH), "x"
    while len(layers.nodes) < nodes:
        x = layers.add("Add", x, layers.small_block(x))
    layers.save(path, WIDTH)


def write_wide(path: Path, nodes: int) -> None:
    layers = _Layers(WIDTH)
    siblings = []
    while len(layers.nodes) < nodes:
        siblings.append(layers.dense("x", layers.weight(WIDTH, WIDTH)))
    layers.nodes.append(helper.make_node("Concat", siblings, ["y"], axis=1))
    layers.save(path, WIDTH * len(siblings))


def write_heavy(path: Path, size: float) -> None:
    """Write at least `size` bytes of weights to an external file, a matrix at a time."""
    layers, x = _Layers(HEAVY_WIDTH), "x"
    data_path = path.with_suffix(".data")
    with data_path.open("wb") as data:
        while data.tell() < size:
            matrix = TensorProto(
                name=f"matrix{len(layers.weights)}",
                data_type=TensorProto.FLOAT,
                dims=[HEAVY_WIDTH, HEAVY_WIDTH],
                data_location=TensorProto.EXTERNAL,
            )
            matrix.external_data.add(key="location", value=data_path.name)
            matrix.external_data.add(key="offset", value=str(data.tell()))
            length = data.write(layers.draw(HEAVY_WIDTH, HEAVY_WIDTH).tobytes())
            matrix.external_data.add(key="length", value=str(length))
            layers.weights.append(matrix)
            x = layers.add("Add", x, layers.dense(x, matrix.name))
    layers.save(path, HEAVY_WIDTH)
