"""Models with one thing changed, as a faulty optimizer might write them."""

import copy
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import onnx
from onnx import numpy_helper

_OTHER_OPERATOR = {"Add": "Sub", "Relu": "Abs", "Sigmoid": "Tanh", "Mul": "Add", "Div": "Mul"}
_ORDERED = ("Concat", "Sub", "Div", "MatMul")

Damage = Callable[[], onnx.ModelProto]


def _graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.type == attribute.GRAPH:
                yield from _graphs(attribute.g)


def _change_constant(graph: onnx.GraphProto, place: int, rng: np.random.Generator) -> None:
    tensor = graph.initializer[place]
    values = numpy_helper.to_array(tensor).copy()
    finite = np.abs(values[np.isfinite(values)])
    step = finite.max(initial=0) / 4 if values.dtype.kind == "f" else 1
    values.flat[rng.integers(values.size)] += step or 1
    tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))


def _change_operator(graph: onnx.GraphProto, place: int, _: np.random.Generator) -> None:
    graph.node[place].op_type = _OTHER_OPERATOR[graph.node[place].op_type]


def _reverse_operands(graph: onnx.GraphProto, place: int, _: np.random.Generator) -> None:
    graph.node[place].input.reverse()


def _reverse_attribute(graph: onnx.GraphProto, place: int, _: np.random.Generator) -> None:
    next(a for a in graph.node[place].attribute if len(set(a.ints)) > 1).ints.reverse()


def damages(model: onnx.ModelProto, rng: np.random.Generator) -> dict[str, list[Damage]]:
    """By kind, a way to make each damaged copy. Bodies are damaged too."""

    def damaged(change: Callable[..., None], position: int, place: int) -> onnx.ModelProto:
        result = copy.deepcopy(model)
        change(list(_graphs(result.graph))[position], place, rng)
        return result

    numbers = (onnx.TensorProto.FLOAT, onnx.TensorProto.INT64)
    found: dict[str, list[Damage]] = {}
    for position, graph in enumerate(_graphs(model.graph)):
        kinds = {
            "constant": (
                _change_constant,
                [t.data_type in numbers and 0 not in t.dims for t in graph.initializer],
            ),
            "operator": (_change_operator, [n.op_type in _OTHER_OPERATOR for n in graph.node]),
            "order": (_reverse_operands, [n.op_type in _ORDERED for n in graph.node]),
            "attribute": (
                _reverse_attribute,
                [any(len(set(a.ints)) > 1 for a in n.attribute) for n in graph.node],
            ),
        }
        for kind, (change, suits) in kinds.items():
            for place in np.flatnonzero(suits):
                found.setdefault(kind, []).append(partial(damaged, change, position, int(place)))
    return found
