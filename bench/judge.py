"""What every optimized model must satisfy, whatever it computes."""

from collections.abc import Iterable, Iterator, Sequence, Set
from pathlib import Path

import onnx

Dim = int | str | None


class Failure(Exception):
    """Why an optimizer's result is not acceptable."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Failure(reason)


def one_line(text: object) -> str:
    return " ".join(str(text).split())[:400]


def walk(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """Yield the nodes and those of all their subgraphs."""
    for node in nodes:
        yield node
        for attribute in node.attribute:
            for graph in (attribute.g, *attribute.graphs):
                yield from walk(graph.node)


def all_nodes(model: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    yield from walk(model.graph.node)
    for function in model.functions:
        yield from walk(function.node)


def op_name(node: onnx.NodeProto) -> str:
    return node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"


def declared_dims(info: onnx.ValueInfoProto) -> list[Dim]:
    return [
        dim.dim_value if dim.HasField("dim_value") else dim.dim_param or None
        for dim in info.type.tensor_type.shape.dim
    ]


def fed_inputs(
    model: onnx.ModelProto, overridable: Set[str] = frozenset()
) -> list[onnx.ValueInfoProto]:
    """The inputs that have no initializer, and those named as overridable."""
    constants = {tensor.name for tensor in model.graph.initializer} - overridable
    return [info for info in model.graph.input if info.name not in constants]


def load_valid(path: Path) -> onnx.ModelProto:
    try:
        onnx.checker.check_model(path, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise Failure(f"{path.name} is not a valid model: {error}") from error
    model = onnx.load(path)
    # The standard forbids negative pads, but neither the checker nor the runtime objects.
    for node in all_nodes(model):
        if op_name(node) in ("Conv", "ConvTranspose", "MaxPool", "AveragePool"):
            pads = [pad for a in node.attribute if a.name == "pads" for pad in a.ints]
            require(min(pads, default=0) >= 0, f"{node.op_type} has pads {pads}")
    return model


def check_signature(
    kind: str, before: Sequence[onnx.ValueInfoProto], after: Sequence[onnx.ValueInfoProto]
) -> None:
    old_names, new_names = [v.name for v in before], [v.name for v in after]
    require(old_names == new_names, f"{kind}s {old_names} became {new_names}")
    for old, new in zip(before, after, strict=True):
        require(
            old.type.tensor_type.elem_type == new.type.tensor_type.elem_type,
            f"{kind} {old.name!r} changed element type",
        )
        # An unnamed dimension may gain a name, and in an output also a size.
        old_dims, new_dims = declared_dims(old), declared_dims(new)
        same = len(old_dims) == len(new_dims) and all(
            a == b or (a is None and (kind == "output" or isinstance(b, str)))
            for a, b in zip(old_dims, new_dims, strict=True)
        )
        require(same, f"{kind} {old.name!r} was declared {old_dims}, now {new_dims}")


def check_interface(
    before: onnx.ModelProto, after: onnx.ModelProto, overridable: Set[str] = frozenset()
) -> None:
    check_signature("input", fed_inputs(before, overridable), fed_inputs(after, overridable))
    check_signature("output", list(before.graph.output), list(after.graph.output))
