"""Keyword options, and their spelling on the command line. The program owns the defaults."""

import os
import re
import reprlib
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict

StrPath = str | os.PathLike[str]
Sample = StrPath | Mapping[str, Any]
"""Arrays by name, an .npz or .npy file, or an ONNX test_data_set folder."""
Runner = str | Sequence[StrPath]
"""What does the timing: a built-in runner's name, or a command as one text or as its words."""


class _SharedOptions(TypedDict, total=False):
    dims: Mapping[str, int]
    """The typical size of each dynamic dimension."""
    inputs: Sample | Sequence[Sample]
    """Real inputs, or a list of several samples."""
    extra_arguments: Sequence[str]
    """Passed to the command as they are."""


class CheckOptions(_SharedOptions, total=False):
    tolerance: float
    only_inputs: bool
    time_limit: float


class ProveOptions(_SharedOptions, total=False):
    assume: str | Sequence[str]
    allow_empty: bool
    fast_math: bool
    rules: StrPath | Sequence[StrPath]
    time_limit: float
    report: StrPath
    counterexample: StrPath


class CostOptions(_SharedOptions, total=False):
    target: StrPath
    threads: int
    cost: Literal["analytic", "measured"]
    runner: Runner
    runner_timeout: float


class EstimateOptions(CostOptions, total=False):
    nodes: bool


class CalibrateOptions(TypedDict, total=False):
    target: StrPath
    runner: Runner
    runner_timeout: float
    time_limit: float
    extra_arguments: Sequence[str]


class _SearchOptions(CostOptions, total=False):
    runtime_ops: bool
    objective: Literal["latency", "memory"]
    max_growth: float
    opset: int
    operators: StrPath | Sequence[str]
    """The only operators that the result may hold: a file with one a line, or their names."""
    max_rank: int
    extractor: Literal["exact", "greedy"]
    rules: StrPath | Sequence[StrPath]
    enable: str | Sequence[str]
    disable: str | Sequence[str]
    fast_math: bool
    proved_only: bool
    input_shapes: Mapping[str, Sequence[int | str]]
    outputs: str | Sequence[str]
    initializers: Literal["auto", "constant", "overridable"]
    node_limit: int
    iter_limit: int
    time_limit: float
    assume: str | Sequence[str]
    check: bool
    tolerance: float
    only_inputs: bool
    report: StrPath


class OptimizeOptions(_SearchOptions, total=False):
    tune: bool
    explain: bool
    rule_table: bool
    variants: int
    dump_egraph: StrPath


class CompareOptions(_SearchOptions, total=False):
    measure: bool
    order: str | Sequence[str]
    orders: int | Literal["all"]
    seed: int
    rounds: int
    with_: StrPath | Sequence[StrPath]
    write: StrPath


def require_valid(options: Mapping[str, Any], kind: type) -> None:
    if unknown := [name for name in options if name not in kind.__annotations__]:
        known = ", ".join(sorted(kind.__annotations__))
        raise TypeError(f"there is no option {unknown[0]!r}; the options are {known}")
    for name, value in options.items():
        if not _has_form(name, value, kind):
            form = kind.__annotations__[name]
            form = re.sub(
                r"\b[\w.]+\.", "", form.__name__ if form in (bool, int, float) else str(form)
            )
            raise TypeError(f"{name} must be of the form {form}, not {reprlib.repr(value)}")


def _has_form(name: str, value: Any, kind: type) -> bool:
    """Catches the values that would otherwise be spelled as something else."""
    if value is None:
        return True
    if kind.__annotations__[name] is bool:
        return isinstance(value, bool)
    match name:
        case "dims":
            return isinstance(value, Mapping)
        case "input_shapes":
            return isinstance(value, Mapping) and not any(
                isinstance(shape, str) for shape in value.values()
            )
        case "inputs":
            samples = value if isinstance(value, list | tuple) else [value]
            return all(isinstance(sample, Mapping | str | os.PathLike) for sample in samples)
        case "runner" | "operators" if isinstance(value, list | tuple):
            return all(isinstance(word, str | os.PathLike) for word in value)
        case "runner" | "operators":
            return isinstance(value, str | os.PathLike)
        case "extra_arguments":
            return not isinstance(value, str)
        case _:
            return not isinstance(value, bool | Mapping)


def _save_arrays(arrays: Mapping[str, Any], path: Path) -> Path:
    """As numpy.savez, which cannot take an input named `file`."""
    import zipfile

    import numpy as np

    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, np.asarray(array, order="C"), allow_pickle=False)
    return path


def _spell(name: str, value: Any, scratch: Path) -> list[str]:
    flag = "--" + name.removesuffix("_").replace("_", "-")
    match name, value:
        case _, None:
            return []
        case "extra_arguments", _:
            return list(value)
        case "check", _:
            return [] if value else ["--no-check"]
        case "dims", _:
            return [f"--dim={dim}={size}" for dim, size in value.items()]
        case "input_shapes", _:
            return [f"--input-shape={k}:{','.join(map(str, shape))}" for k, shape in value.items()]
        case "inputs", Mapping():
            path = scratch / f"inputs{len(list(scratch.glob('inputs*.npz')))}.npz"
            return [f"{flag}={_save_arrays(value, path)}"]
        case "runner", [*words]:
            return [f"{flag}={shlex.join(map(os.fspath, words))}"]
        case "runner", os.PathLike():
            return _spell(name, [Path(value).absolute()], scratch)
        case "operators", [*names]:
            path = scratch / "operators.txt"
            path.write_text("".join(f"{operator}\n" for operator in names), encoding="utf-8")
            return [f"{flag}={path}"]
        case _, bool():
            return [flag] if value else []
        case _, [*items]:
            return [word for item in items for word in _spell(name, item, scratch)]
        case _, os.PathLike():
            return [f"{flag}={os.fspath(value)}"]
        case _:
            return [f"{flag}={value}"]


def to_arguments(options: Mapping[str, Any], kind: type, scratch: Path) -> list[str]:
    require_valid(options, kind)
    return [word for name, value in options.items() for word in _spell(name, value, scratch)]
