"""A model in float64, and how far rounding in its own types could move each result.

A noisy run moves every arithmetic result by a few roundings of the terms that it sums. That covers
any order of summing and any fold of ordinary constants, and tips a step whose operand is within
rounding of it. But it would also excuse the loss of an exact value. So a strict run comes first,
which moves only the results that their type cannot hold. Where that run brings a zero, a whole
number or one of the model's epsilons to a step or an edge, the noisy run takes it over unchanged.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench.inference import Array, Feeds
from bench.random_models.kernels import Kernel, widen

# A few roundings. Sums of float16 are accumulated in float32, so they need fewer.
NOISE = {"float16": 2.0**-10, "float32": 2.0**-21, "float64": 2.0**-50}
# Below this, results are subnormal or flushed.
UNDERFLOW = {"float16": 2.0**-24, "float32": 2.0**-125, "float64": 2.0**-1021}
OVERFLOW = {"float16": 6e4, "float32": 1e37, "float64": 1e290}
# A constant factor of this size is an edge too: it blows up the rounding of what cancelled.
STEEP = 1000

STEPS = {"Floor", "Ceil", "Round", "Sign", "Mod", "Range", "OneHot", "QuantizeLinear"}
STEPS |= {"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Sqrt", "Log", "Reciprocal"}
GUARDS = {"IsNaN", "IsInf", "Equal", "Where", "Clip", "Softmax"}


class Health(IntEnum):
    SOUND = 0
    NONFINITE = 1  # It holds a NaN or an infinity, which a guard may yet handle.
    LOST = 2  # It overflowed, or something other than a guard swallowed a NaN or an infinity.


class Value(NamedTuple):
    data: Array
    dtype: str  # As the model declares it.
    health: Health
    depth: int  # 0 for a constant, 1 for an input, 2 for what is computed from those, and so on.
    clipped: bool = False  # Its infinities are those that a Clip lets through.


Scope = dict[str, Value]


def leaf(array: Array, depth: int) -> Value:
    health = Health.SOUND if np.isfinite(array).all() else Health.NONFINITE
    return Value(widen(array), array.dtype.name, health, depth)


class Reference:
    def __init__(self, model: onnx.ModelProto) -> None:
        self.graph = model.graph
        self.opset = next(entry.version for entry in model.opset_import if not entry.domain)
        self.functions = {function.name: function for function in model.functions}
        self.constants = {t.name: leaf(numpy_helper.to_array(t), 0) for t in self.graph.initializer}
        self.scalars: set[float] = set()
        self._kernels: dict[str, Kernel] = {}

    def kernel(self, node: onnx.NodeProto) -> Kernel:
        """The generator never gives two nodes' results one name."""
        if node.output[0] not in self._kernels:
            self._kernels[node.output[0]] = Kernel(node, self.opset)
        return self._kernels[node.output[0]]

    def exact(self, feeds: Feeds) -> list[Value]:
        return Run(self).outputs(feeds)

    def noisy(self, feeds: Feeds, seed: int) -> list[Value]:
        strict = Run(self, seed)
        strict.outputs(feeds)
        return Run(self, seed, strict.at_edges).outputs(feeds)


def steep_operands(kernel: Kernel, operands: Sequence[Value | None]) -> dict[int, Array | None]:
    """The operands that meet a step or an edge; for a constant factor, with the places."""
    op, given = kernel.op, [x for x in operands if x is not None]
    if op in STEPS or (op == "Cast" and not kernel.casts_to_float()):
        return dict.fromkeys(range(len(operands)))
    if op == "Resize":
        return {len(operands) - 1: None}
    if op == "Pow" and (given[1].data < 1).all():
        return {0: None}
    if op == "Div":
        return {0: abs(given[1].data) * STEEP <= 1} if given[1].depth == 0 else {1: None}
    if op == "Mul":
        return {i: abs(given[1 - i].data) >= STEEP for i in (0, 1) if given[1 - i].depth == 0}
    return {}


def health_of(op: str, operands: Sequence[Value], result: Array) -> Health:
    worst = max(x.health for x in operands)
    if op == "Shape":
        return Health.LOST if worst == Health.LOST else Health.SOUND
    if op in ("ReduceMean", "GlobalAveragePool") and not operands[0].data.size:
        return Health.LOST  # The mean of nothing is undefined.
    if not np.isfinite(result).all():
        return max(worst, Health.NONFINITE)
    if worst == Health.NONFINITE:
        # Which bound a NaN is clipped to is the kernel's choice.
        handled = op in GUARDS and not (op == "Clip" and np.isnan(operands[0].data).any())
        return Health.SOUND if handled else Health.LOST
    return worst


class Run:
    """Exact without a seed; strict with one; noisy when also given the strict run's operands."""

    def __init__(
        self, model: Reference, seed: int | None = None, firm: dict[str, list[Array]] | None = None
    ) -> None:
        self.model, self.firm = model, firm
        self.rng = None if seed is None else np.random.default_rng(seed)
        self.at_edges: dict[str, list[Array]] = {}

    def outputs(self, feeds: Feeds) -> list[Value]:
        scope = self.model.constants | {name: leaf(x, 1) for name, x in feeds.items()}
        with np.errstate(all="ignore"):
            return self.graph(self.model.graph, scope)

    def graph(self, graph: onnx.GraphProto, outer: Scope) -> list[Value]:
        scope = self.nodes(graph.node, dict(outer))
        return [scope[info.name] for info in graph.output]

    def nodes(self, nodes: Sequence[onnx.NodeProto], scope: Scope) -> Scope:
        for node in nodes:
            scope.update(zip(node.output, self.node(node, scope), strict=True))
        return scope

    def node(self, node: onnx.NodeProto, scope: Scope) -> list[Value]:
        if node.op_type == "Constant":
            return [leaf(numpy_helper.to_array(node.attribute[0].t), 0)]
        if node.op_type == "If":
            taken = "then_branch" if scope[node.input[0]].data else "else_branch"
            return self.graph(helper.get_node_attr_value(node, taken), scope)
        if node.op_type == "Loop":
            return self.loop(node, scope)
        if function := self.model.functions.get(node.op_type):
            arguments = dict(zip(function.input, map(scope.__getitem__, node.input), strict=True))
            inner = self.nodes(function.node, arguments)
            return [inner[name] for name in function.output]
        kernel, operands = self.model.kernel(node), [scope.get(name) for name in node.input]
        for index, places in steep_operands(kernel, operands).items():
            x = operands[index]
            if x is not None and x.depth > 1 and x.dtype in NOISE:
                operands[index] = self.kept_exact(f"{node.output[0]}/{index}", x, places)
        return self.compute(kernel, operands)

    def loop(self, node: onnx.NodeProto, scope: Scope) -> list[Value]:
        """A counted loop, whose results are the values that it carries."""
        body = helper.get_node_attr_value(node, "body")
        trips, *carried = (scope[name] for name in node.input)
        for trip in range(int(trips.data)):
            arguments = zip(body.input, [leaf(np.asarray(trip), 1), *carried], strict=True)
            carried = self.graph(body, scope | {info.name: x for info, x in arguments})
        return carried[1:]

    def kept_exact(self, place: str, x: Value, steep: Array | None) -> Value:
        if self.firm is None:
            self.at_edges.setdefault(place, []).append(x.data)
            return x
        firm = self.firm[place].pop(0)
        if firm.shape != x.data.shape:
            return x
        keep = (np.round(2 * firm) == 2 * firm) | np.isin(firm, list(self.model.scalars))
        if steep is not None:
            if np.broadcast_shapes(steep.shape, firm.shape) != firm.shape:
                return x
            keep = steep & ((firm == 0) | (x.depth == 2))
        return x._replace(data=np.where(keep, firm, x.data))

    def compute(self, kernel: Kernel, operands: Sequence[Value | None]) -> list[Value]:
        given = [x for x in operands if x is not None]
        arrays = [None if x is None else x.data for x in operands]
        self.model.scalars.update(x.data.item() for x in given if x.depth == 0 and x.data.size == 1)
        deepest, floats = max(x.depth for x in given), [x.dtype for x in given if x.dtype in NOISE]
        values = []
        for result in kernel.results(arrays):
            dtype = floats[0] if floats and result.dtype.kind == "f" else result.dtype.name
            if kernel.op == "Cast":
                dtype = helper.tensor_dtype_to_np_dtype(kernel.attributes["to"]).name
            data, health = widen(result), health_of(kernel.op, given, result)
            if dtype in NOISE and data.size and (terms := kernel.terms(arrays, data)) is not None:
                terms = np.where(np.isfinite(terms), terms, 0)
                health = Health.LOST if terms.max() > OVERFLOW[dtype] else health
                data = self.rounded(kernel, given, data, terms, dtype)
            clipped = kernel.op == "Clip" and health != Health.LOST and not np.isnan(data).any()
            values.append(Value(data, dtype, health, deepest and deepest + 1, clipped))
        return values

    def rounded(
        self, kernel: Kernel, operands: Sequence[Value], data: Array, terms: Array, dtype: str
    ) -> Array:
        if kernel.op in ("Add", "Sub"):
            # A constant that leaves no room for a fraction is there to round, or to mask.
            for constant in (x.data for x in operands if x.depth == 0):
                if (swallows := abs(constant) * np.finfo(dtype).eps >= 1).any():
                    data = np.where(swallows, widen(data.astype(dtype)), data)
                    terms = np.where(swallows, 0, terms)
        if self.rng is None:
            return data
        noise = self.rng.standard_normal(data.shape) * (NOISE[dtype] * terms + UNDERFLOW[dtype])
        if self.firm is None:
            # Any float64 holds itself, so there only the short numbers count as exact.
            held = data.astype("float16" if dtype == "float16" else "float32") == data
            noise = np.where(held & (kernel.is_accurate | (terms == 0)), 0, noise)
        return np.asarray(data + noise)
