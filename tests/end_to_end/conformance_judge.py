"""The backend test models that ship with the onnx package, as cases for an optimizer.

A case counts if ONNX Runtime reproduces its expected outputs before optimization; it must still
do so afterwards. Cases that are random, or have other than plain tensors, are left out.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from bench.inference import Array, Feeds, Session
from bench.judge import Failure, fed_inputs, load_valid, require

DATA = Path(onnx.__file__).parent / "backend" / "test" / "data"
SUITES = ("node", "simple", "pytorch-converted", "pytorch-operator")
RANDOM = ("bernoulli", "training_dropout", "random")


@dataclass
class Case:
    feeds: Feeds
    expected: list[Array]


def case_folders() -> list[Path]:
    folders = (path.parent for suite in SUITES for path in DATA.glob(f"{suite}/*/model.onnx"))
    return sorted(folder for folder in folders if not any(word in folder.name for word in RANDOM))


def read_tensors(folder: Path, kind: str) -> list[onnx.TensorProto]:
    paths = (folder / "test_data_set_0").glob(f"{kind}_*.pb")
    return [onnx.load_tensor(p) for p in sorted(paths, key=lambda p: int(p.stem.split("_")[1]))]


def make_inputs_constant(model: onnx.ModelProto, tensors: list[onnx.TensorProto]) -> None:
    for value, tensor in zip(fed_inputs(model), tensors, strict=True):
        tensor.name = value.name
        model.graph.initializer.append(tensor)
    del model.graph.input[:]
    model.ir_version = max(model.ir_version, 4)


def check_outputs(case: Case, path: Path) -> None:
    results = Session(load_valid(path)).run(case.feeds)
    for index, (got, want) in enumerate(zip(results, case.expected, strict=True)):
        require(
            (got.shape, got.dtype) == (want.shape, want.dtype),
            f"output {index} is {got.dtype}{got.shape}, not {want.dtype}{want.shape}",
        )
        if want.dtype.kind == "f":
            same = np.allclose(got, want, rtol=2e-3, atol=1e-5, equal_nan=True)
        else:
            same = np.array_equal(got, want)
        require(same, f"output {index} is {got}, not {want}")


def prepare(folder: Path, path: Path, *, fold: bool) -> Case | None:
    """Write the model to `path`, with `fold` as constants only; None if it does not count."""
    model = onnx.load(folder / "model.onnx")
    if not all(v.type.HasField("tensor_type") for v in [*model.graph.input, *model.graph.output]):
        return None
    inputs = read_tensors(folder, "input")
    if fold:
        make_inputs_constant(model, inputs)
    case = Case(
        {v.name: numpy_helper.to_array(t) for v, t in zip(fed_inputs(model), inputs, strict=False)},
        [numpy_helper.to_array(tensor) for tensor in read_tensors(folder, "output")],
    )
    onnx.save(model, path)
    try:
        check_outputs(case, path)
    except Failure:
        return None
    return case
