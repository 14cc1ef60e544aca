"""Pricing a model on a target, and fitting a target to a machine."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from onnxsat._commands import _model_argument, _path_argument, scratch_folder
from onnxsat._options import CalibrateOptions, EstimateOptions, StrPath, to_arguments
from onnxsat._program import run
from onnxsat._results import _Result

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from onnxsat._commands import Model

_PROFILE_VERSION = 2


@dataclass(frozen=True)
class OperatorCost:
    name: str
    kernels: int
    cost: float


@dataclass(frozen=True)
class CostResult(_Result):
    target: str
    cost: float
    """Modelled microseconds."""
    peak_memory: int
    """The most bytes of activations that are alive at once, as modelled."""
    operators: list[OperatorCost]
    """The dearest first."""
    sizes: dict[str, int]
    """Of the dynamic dimensions, as given or assumed."""
    guessed_sizes: dict[str, int]
    """Those that only a run can tell, and that the cost rests on."""


@dataclass(frozen=True)
class CalibrateResult(_Result):
    """Its `json` is the profile, and its `path` can be passed as a `target`."""

    path: Path
    name: str
    source: str
    """The runtime and the processor that were measured."""


def cost(model: Model, **options: Unpack[EstimateOptions]) -> CostResult:
    """Estimate a model's latency and peak memory on a target, by operator."""
    with scratch_folder() as scratch:
        flags = to_arguments(options, EstimateOptions, scratch)
        answer = run(["cost", _model_argument(model, scratch / "model.onnx"), *flags], scratch)
    document = answer.document
    return CostResult(
        answer.text,
        document,
        target=document["target"],
        cost=document["cost"],
        peak_memory=document["peak_memory"],
        operators=[OperatorCost(o["name"], o["kernels"], o["cost"]) for o in document["operators"]],
        sizes=document["sizes"],
        guessed_sizes=document["guessed_sizes"],
    )


def calibrate(output: StrPath, **options: Unpack[CalibrateOptions]) -> CalibrateResult:
    """Measure this machine, or what the runner reaches, and write a profile to `output`."""
    with scratch_folder() as scratch:
        flags = to_arguments(options, CalibrateOptions, scratch)
        command = ["calibrate", _path_argument(output), *flags]
        answer = run(command, scratch, version=_PROFILE_VERSION)
    profile = answer.document
    path = Path(output).absolute()
    return CalibrateResult(answer.text, profile, path, profile["name"], profile["source"])
