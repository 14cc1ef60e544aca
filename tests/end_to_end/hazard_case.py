"""A hazard: a small valid model in ONNX's text syntax that tempts an optimizer to miscompile it.

The first comment line of a case says what a wrong optimizer does to it. The
comment lines after it are headers, and each may be repeated:

    # dims: N=1,3 x.0=2     Sizes to try for a symbolic dimension, or for an
                            unnamed one (INPUT.AXIS). All combinations are run.
    # feed: x=[1, NaN]      A JSON value to use instead of seeded data. Repeat
                            the line to try several values for one input.
    # random: y,z           These outputs are non-deterministic. They must still
                            change between runs and keep their distribution.
    # max-bytes: 4096       The largest acceptable output file.
    # keeps: Conv,acme.Op   These operators must not become fewer.
    # stand-in: acme.Op=Sin No runtime knows this operator. Its nodes must keep
                            their attributes; the standard operator takes its
                            place when results are compared.
"""

import copy
import itertools
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

from bench.inference import Feeds
from bench.judge import all_nodes, declared_dims, fed_inputs

SEEDS = (0, 1, 2)
DEFAULT_DIM_SIZES = [1, 3]


@dataclass
class Case:
    model: onnx.ModelProto
    dims: dict[str, list[int]] = field(default_factory=dict)
    feeds: dict[str, list[object]] = field(default_factory=dict)
    random: list[str] = field(default_factory=list)
    max_bytes: int | None = None
    keeps: list[str] = field(default_factory=list)
    stand_ins: dict[str, str] = field(default_factory=dict)

    def add_header(self, key: str, value: str) -> None:
        if key == "dims":
            for item in value.split():
                name, sizes = item.split("=")
                self.dims[name] = [int(size) for size in sizes.split(",")]
        elif key == "feed":
            name, data = value.split("=", 1)
            if name not in {info.name for info in self.model.graph.input}:
                raise ValueError(f"no input named {name!r}")
            self.feeds.setdefault(name, []).append(json.loads(data))
        elif key == "random":
            self.random += value.replace(",", " ").split()
        elif key == "max-bytes":
            self.max_bytes = int(value)
        elif key == "keeps":
            self.keeps += value.replace(",", " ").split()
        elif key == "stand-in":
            custom, standard = value.split("=")
            self.stand_ins[custom] = standard
        else:
            raise ValueError(f"unknown header {key!r}")


def load_case(path: Path) -> Case:
    text = path.read_text(encoding="utf-8")
    case = Case(onnx.parser.parse_model(text))
    onnx.checker.check_model(case.model, full_check=True)
    comments = itertools.takewhile(lambda line: line.startswith("#"), text.splitlines())
    for line in list(comments)[1:]:
        key, value = line[1:].split(":", 1)
        case.add_header(key.strip(), value.strip())
    return case


def with_raw_data(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy that stores its tensors as raw bytes, as most exporters do."""
    raw = copy.deepcopy(model)
    attributes = [a for node in all_nodes(raw) for a in node.attribute]
    tensors = [a.t for a in attributes if a.HasField("t")]
    for graph in (raw.graph, *(a.g for a in attributes)):
        tensors += graph.initializer
    for tensor in tensors:
        array = onnx.numpy_helper.to_array(tensor)
        tensor.CopyFrom(onnx.numpy_helper.from_array(array, tensor.name))
    return raw


def overridable_names(model: onnx.ModelProto) -> set[str]:
    """Inputs with a default. Before IR version 4 these were plain constants."""
    if model.ir_version < 4:
        return set()
    return {tensor.name for tensor in model.graph.initializer} & {
        info.name for info in model.graph.input
    }


def dim_keys(info: onnx.ValueInfoProto) -> list[int | str]:
    """The size of each static dimension and the `dims` key of each other one."""
    return [
        f"{info.name}.{axis}" if dim is None else dim
        for axis, dim in enumerate(declared_dims(info))
    ]


def seeded_array(rng: np.random.Generator, shape: list[int], dtype: np.dtype) -> np.ndarray:
    if dtype.kind == "f":
        return np.asarray(rng.standard_normal(shape), dtype)
    low, high = {"b": (0, 2), "u": (0, 20)}.get(dtype.kind, (-20, 20))
    return np.asarray(rng.integers(low, high, shape), dtype)


def combinations(options: dict[str, list]) -> Iterator[dict]:
    for values in itertools.product(*options.values()):
        yield dict(zip(options, values, strict=True))


def trials(case: Case) -> Iterator[tuple[str, Feeds]]:
    """Yield a description and the input tensors of each run to compare."""
    overridable = overridable_names(case.model)
    infos = fed_inputs(case.model, overridable)
    symbols = [key for info in infos for key in dim_keys(info) if isinstance(key, str)]
    dims = {symbol: case.dims.get(symbol, DEFAULT_DIM_SIZES) for symbol in symbols}
    for sizes, fed, seed in itertools.product(combinations(dims), combinations(case.feeds), SEEDS):
        rng = np.random.default_rng(seed)
        inputs: Feeds = {}
        for info in infos:
            shape = [sizes.get(key, key) for key in dim_keys(info)]
            dtype = onnx.helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type)
            if info.name in fed:
                inputs[info.name] = np.array(fed[info.name], dtype).reshape(shape)
            else:
                inputs[info.name] = seeded_array(rng, shape, dtype)
        label = ", ".join([f"seed {seed}", *(f"{k}={v}" for k, v in sizes.items())])
        yield label, {k: v for k, v in inputs.items() if k not in overridable}
        if overridable:
            yield f"{label}, defaults overridden", inputs
