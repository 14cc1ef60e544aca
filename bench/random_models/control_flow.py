"""If and Loop, with bodies that capture values of the graph around them."""

import onnx
from onnx import helper

from bench.random_models import operators as ops
from bench.random_models.algebra import activation, affine_chain
from bench.random_models.builder import Builder, Tensor
from bench.random_models.pattern import NUMBERS, extend_randomly, pattern


def condition(b: Builder, x: Tensor) -> Tensor:
    kind = b.choose(["input", "constant", "size"])
    if kind == "input":
        return b.input("bool", [])
    if kind == "constant":
        return b.constant(b.chance(0.5), "bool")
    size = ops.gather(b, ops.shape_of(b, x), 0, b.axis(x))
    return b.op("Equal", size, b.constant(b.integer(1, 3)), dtype="bool")


def branch(b: Builder, x: Tensor) -> tuple[onnx.GraphProto, Tensor]:
    with b.scope() as nodes:
        result = b.op("Identity", extend_randomly(b, x))
    return helper.make_graph(nodes, f"branch_{result.name}", [], [result.info()]), result


@pattern(NUMBERS, when=lambda b, x: b.depth < 2, weight=1.5)
def if_else(b: Builder, x: Tensor) -> Tensor:
    flag = condition(b, x)
    other = activation(b, x)
    source = activation(b, x)
    # Replaying the same choices gives the second branch the first one's shape.
    choices = b.structure.getstate()
    then_branch, result = branch(b, source)
    b.structure.setstate(choices)
    else_branch, _ = branch(b, other)
    bodies = {"then_branch": then_branch, "else_branch": else_branch}
    return b.node("If", [flag], [b.fresh(result.dtype, result.shape)], **bodies)[0]


@pattern(NUMBERS, when=lambda b, x: b.depth == 0, opset=11, weight=0.4)
def loop(b: Builder, x: Tensor) -> Tensor:
    trips, start = b.constant(b.integer(0, 3)), activation(b, x)
    running, carried = b.fresh("bool", []), b.fresh(x.dtype, x.shape)
    with b.scope() as nodes:
        results = [b.op("Identity", running), ops.binary(b, "Add", affine_chain(b, carried), x)]
    inputs = [tensor.info() for tensor in (b.fresh("int64", []), running, carried)]
    body = helper.make_graph(nodes, f"body_{carried.name}", inputs, [r.info() for r in results])
    operands = [trips, b.constant(True, "bool"), start]
    return b.node("Loop", operands, [b.fresh(x.dtype, x.shape)], body=body)[0]
