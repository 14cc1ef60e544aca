"""If and Loop, with bodies that capture values of the graph around them, and local functions."""

import onnx
from onnx import helper

from bench.judge import walk
from bench.random_models import operators as ops
from bench.random_models.algebra import activation, affine_chain
from bench.random_models.builder import Builder, Tensor
from bench.random_models.pattern import NUMBERS, Extend, extend_randomly, pattern

LOCAL_DOMAIN = "local"


def condition(b: Builder, x: Tensor) -> Tensor:
    kind = b.choose(["input", "constant", "size"])
    if kind == "input":
        return b.input("bool", [])
    if kind == "constant":
        return b.constant(b.chance(0.5), "bool")
    size = ops.gather(b, ops.shape_of(b, x), 0, b.axis(x))
    return b.op("Equal", size, b.constant(b.integer(1, 3)), dtype="bool")


def branch(
    b: Builder, x: Tensor, extend: Extend = extend_randomly
) -> tuple[onnx.GraphProto, Tensor]:
    with b.scope() as nodes:
        result = b.op("Identity", extend(b, x))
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


@pattern(NUMBERS, when=lambda b, x: b.depth == 0, opset=11, weight=0.5)
def unequal_branches(b: Builder, x: Tensor) -> Tensor:
    axis = b.axis(x)
    longer, _ = branch(b, x, lambda b, x: ops.concat(b, [x, activation(b, x)], axis))
    same, _ = branch(b, x, affine_chain)
    result = b.fresh(x.dtype, x.resized(axis, b.unknown_dim()))
    return b.node("If", [condition(b, x)], [result], then_branch=longer, else_branch=same)[0]


def repeat(b: Builder, start: Tensor, extend: Extend, trips: int) -> Tensor:
    running, carried = b.fresh("bool", []), b.fresh(start.dtype, start.shape)
    with b.scope() as nodes:
        results = [b.op("Identity", running), b.op("Identity", extend(b, carried))]
    inputs = [tensor.info() for tensor in (b.fresh("int64", []), running, carried)]
    body = helper.make_graph(nodes, f"body_{carried.name}", inputs, [r.info() for r in results])
    operands = [b.constant(trips), b.constant(True, "bool"), start]
    return b.node("Loop", operands, [b.fresh(start.dtype, start.shape)], body=body)[0]


@pattern(NUMBERS, when=lambda b, x: b.depth == 0, opset=11, weight=0.4)
def loop(b: Builder, x: Tensor) -> Tensor:
    def step(b: Builder, carried: Tensor) -> Tensor:
        return ops.binary(b, "Add", affine_chain(b, carried), x)

    return repeat(b, activation(b, x), step, b.integer(0, 3))


def call(b: Builder, x: Tensor, extend: Extend) -> Tensor:
    """A local function. What its nodes read from outside, it takes as arguments."""
    with b.scope() as nodes:
        result = b.op("Identity", extend(b, x))
    inner = {name for node in walk(nodes) for name in node.output}
    inner |= {info.name for node in walk(nodes) for a in node.attribute for info in a.g.input}
    arguments = sorted({name for node in walk(nodes) for name in node.input} - inner - {""})
    # Some constants are the function's own.
    own = [t for t in b.initializers if t.name in arguments and b.values.random() < 0.7]
    nodes[:0] = [helper.make_node("Constant", [], [t.name], value=t) for t in own]
    arguments = sorted(set(arguments) - {t.name for t in own})
    name, opsets = f"function_{result.name}", [helper.make_opsetid("", b.opset)]
    function = helper.make_function(LOCAL_DOMAIN, name, arguments, [result.name], nodes, opsets)
    b.functions.append(function)
    b.nodes.append(helper.make_node(name, arguments, [result.name], domain=LOCAL_DOMAIN))
    b.computed.append(result)
    return result


@pattern(NUMBERS, when=lambda b, x: b.depth == 0, opset=11, weight=1.5)
def local_function(b: Builder, x: Tensor) -> Tensor:
    return call(b, x, extend_randomly)


def sometimes_enclosed(b: Builder, x: Tensor, extend: Extend) -> Tensor:
    """Apply `extend`, which keeps type and shape: often in a branch, a loop or a function."""
    place = b.choose(["graph"] * 4 + ["branch", "loop", "function"])
    if place == "graph" or b.depth > 0 or b.opset < 11:
        return extend(b, x)
    if place == "loop":
        return repeat(b, x, extend, 1)
    if place == "function":
        return call(b, x, extend)
    taken, other = branch(b, x, extend)[0], branch(b, x, lambda b, x: x)[0]
    result = b.fresh(x.dtype, x.shape)
    return b.node("If", [b.input("bool", [])], [result], then_branch=taken, else_branch=other)[0]
