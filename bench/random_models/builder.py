"""A graph under construction, with the random choices that any pattern makes.

A dimension is a size, an input's symbol, or a formula such as "(H+2)". Equal dimensions have
equal sizes. Patterns may take a dynamic one to be at least 1: a trial that makes it 0 counts only
if the model runs. A symbol with a prime, such as "T'", has a size of its own but is declared as
"T", the way exporters reuse names.
"""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

from bench.inference import Array

T = TypeVar("T")
Dim = int | str
Shape = tuple[Dim, ...]
Sampler = Callable[[np.random.Generator, tuple[int, ...]], Array]

SYMBOLS = ("N", "T", "H", "W", "P")
FLOATS = ("float16", "float32", "float64")


@dataclass(frozen=True)
class Tensor:
    name: str
    dtype: str
    shape: Shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_float(self) -> bool:
        return self.dtype in FLOATS

    @property
    def static_axes(self) -> list[int]:
        return [axis for axis, dim in enumerate(self.shape) if isinstance(dim, int)]

    @property
    def typical_elements(self) -> int:
        return math.prod(dim if isinstance(dim, int) else 6 for dim in self.shape)

    def size(self, axis: int) -> int:
        dim = self.shape[axis]
        assert isinstance(dim, int)
        return dim

    def resized(self, axis: int, dim: Dim) -> Shape:
        shape = list(self.shape)
        shape[axis] = dim
        return tuple(shape)

    def info(self) -> onnx.ValueInfoProto:
        dims = [declared(dim) for dim in self.shape]
        return helper.make_tensor_value_info(self.name, element_type(self.dtype), dims)


def declared(dim: Dim) -> Dim | None:
    if isinstance(dim, int):
        return dim
    name = dim.rstrip("'")
    return name if name in SYMBOLS else None


def element_type(dtype: str) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def total(dims: Sequence[Dim]) -> Dim:
    sizes = [dim for dim in dims if isinstance(dim, int)]
    return sum(sizes) if len(sizes) == len(dims) else f"({'+'.join(map(str, dims))})"


def product(dims: Sequence[Dim]) -> Dim:
    sizes = [dim for dim in dims if isinstance(dim, int)]
    return math.prod(sizes) if len(sizes) == len(dims) else f"({'*'.join(map(str, dims))})"


def broadcast(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes))
    columns = zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True)
    return tuple(next((dim for dim in column if dim != 1), 1) for column in columns)


class Builder:
    def __init__(self, seed: int) -> None:
        # Shapes and operators come from `structure` alone, so that replaying it gives a twin of
        # a pattern with other weights.
        self.structure = random.Random(seed)
        self.values = np.random.default_rng(seed)
        self.opset = 23 if self.chance(0.08) else self.integer(7, 23)  # Attention needs 23.
        self.inputs: list[Tensor] = []
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []
        self.functions: list[onnx.FunctionProto] = []
        self.hard_data: dict[str, Sampler] = {}  # What tries a pattern on one of its inputs.
        self.valid_data: dict[str, Sampler] = {}  # For inputs that cannot take any values.
        self.computed: list[Tensor] = []  # Every result in the current scope.
        self.takes_empty_inputs = True
        self.depth = 0
        self._count = 0
        self._weights: dict[tuple[object, ...], Tensor] = {}

    def chance(self, probability: float) -> bool:
        return self.structure.random() < probability

    def choose(self, options: Sequence[T]) -> T:
        return self.structure.choice(options)

    def integer(self, low: int, high: int) -> int:
        return self.structure.randint(low, high)

    def permutation(self, length: int) -> list[int]:
        return self.structure.sample(range(length), length)

    def axis(self, x: Tensor) -> int:
        return self.integer(0, x.rank - 1)

    def spell_axis(self, axis: int, rank: int) -> int:
        return axis - rank if self.opset >= 11 and self.chance(0.4) else axis

    def fresh(self, dtype: str, shape: Sequence[Dim]) -> Tensor:
        self._count += 1
        return Tensor(f"t{self._count}", dtype, tuple(shape))

    def unknown_dim(self) -> Dim:
        self._count += 1
        return f"?{self._count}"

    def source(self, x: Tensor, data: Sampler) -> Tensor:
        """An input like `x` that gets this data in some trials, or else `x` itself."""
        if x not in self.inputs:
            if None in map(declared, x.shape) or self.chance(0.25):
                return x
            x = self.input(x.dtype, x.shape)
        self.hard_data[x.name] = data
        return x

    def input(self, dtype: str, shape: Sequence[Dim]) -> Tensor:
        self.inputs.append(self.fresh(dtype, shape))
        return self.inputs[-1]

    def constant(self, values: ArrayLike, dtype: str = "int64") -> Tensor:
        """An initializer or a Constant node, stored as raw bytes or in a typed field."""
        array = np.asarray(values).astype(dtype)
        tensor = self.fresh(dtype, array.shape)
        if self.values.random() < 0.8:
            proto = numpy_helper.from_array(array, tensor.name)
        else:
            proto = helper.make_tensor(tensor.name, element_type(dtype), array.shape, array)
        if self.opset >= 9 and self.depth == 0 and self.values.random() < 0.2:
            self.nodes.append(helper.make_node("Constant", [], [tensor.name], value=proto))
        else:
            self.initializers.append(proto)
        return tensor

    def weight(self, dtype: str, shape: Sequence[int], fan_in: int = 1) -> Tensor:
        """Usually a new constant; sometimes one that is shared, or an input after all."""
        key, roll = (dtype, fan_in, *shape), self.values.random()
        if roll < 0.03:
            return self.input(dtype, shape)
        if roll > 0.12 or key not in self._weights:
            values: Array = self.values.standard_normal(shape) / math.sqrt(fan_in)
            self._weights[key] = self.constant(values if dtype in FLOATS else values * 2, dtype)
        return self._weights[key]

    def factors(self, dtype: str, shape: Sequence[int], *, signed: bool = True) -> Tensor:
        """A constant that is safe to divide by."""
        low, high = (0.5, 2) if dtype in FLOATS else (1, 4)
        values = self.values.uniform(low, high, shape)
        signs = self.values.choice([-1, 1], shape) if signed else 1
        return self.constant(values * signs, dtype)

    def node(
        self, op: str, inputs: Sequence[Tensor | None], results: list[Tensor], **attributes: Any
    ) -> list[Tensor]:
        names = [tensor.name if tensor else "" for tensor in inputs]
        self.nodes.append(helper.make_node(op, names, [r.name for r in results], **attributes))
        self.computed += results
        return results

    def op(
        self,
        op: str,
        first: Tensor,
        *others: Tensor | None,
        shape: Sequence[Dim] | None = None,
        dtype: str | None = None,
        **attributes: Any,
    ) -> Tensor:
        """A node with one result, by default of its first operand's type and shape."""
        result = self.fresh(dtype or first.dtype, first.shape if shape is None else shape)
        return self.node(op, [first, *others], [result], **attributes)[0]

    def hide_since(self, count: int) -> None:
        """Keep other patterns from building on all but the first `count` results."""
        del self.computed[count:]

    @contextmanager
    def scope(self) -> Iterator[list[onnx.NodeProto]]:
        """Collect the nodes of a body, whose results cannot be seen from outside."""
        outer = self.nodes, self.computed
        self.nodes, self.computed = [], list(self.computed)
        self.depth += 1
        yield self.nodes
        self.depth -= 1
        self.nodes, self.computed = outer
