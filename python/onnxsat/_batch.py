"""Optimizing many model files, in this process or on any executor."""

from __future__ import annotations

import os
from collections.abc import Iterable
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from onnxsat._commands import optimize
from onnxsat._options import OptimizeOptions, StrPath, require_valid
from onnxsat._program import OnnxsatError
from onnxsat._results import OptimizeResult

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(frozen=True)
class Outcome:
    """What became of one model: it has either a result or an error."""

    source: Path
    result: OptimizeResult | None = None
    error: Exception | None = None


def _find_models(folder: Path, outputs: Path) -> dict[Path, Path]:
    """The models below a folder, by their paths within it; earlier results are left out."""
    if not folder.is_dir():
        raise OnnxsatError(f"{folder}: no such folder")
    nested = folder in outputs.parents
    return {
        path.relative_to(folder): path
        for path in sorted(folder.rglob("*"))
        if path.suffix.lower() in (".onnx", ".onnxtxt")
        and not path.is_dir()
        and not path.name.startswith("._")
        and not (nested and outputs in path.parents)
    }


def _by_file_name(models: Iterable[StrPath]) -> dict[Path, Path]:
    named: dict[Path, Path] = {}
    for model in models:
        path = Path(model).absolute()
        if (name := Path(path.name)) in named:
            raise ValueError(f"{named[name]} and {path} would both be written to {name}")
        named[name] = path
    return named


def _require_no_overlap(sources: dict[Path, Path], outputs: Path) -> None:
    inputs = {source.resolve() for source in sources.values()}
    for name, source in sources.items():
        if (output := (outputs / name).resolve()) in inputs and output != source.resolve():
            raise OnnxsatError(f"{source}: its result would replace another input, {output}")


def _for_model(source: Path, options: OptimizeOptions) -> OptimizeOptions:
    """The options as the command applies them to one model of a folder."""
    own = options.copy()
    own["extra_arguments"] = [*(options.get("extra_arguments") or ()), "--ignore-missing-dims"]
    sample = source.with_suffix(".inputs.npz")
    if options.get("inputs") is None and sample.exists():
        own["inputs"] = sample
    return own


def _optimize_file(source: Path, output: Path, options: OptimizeOptions) -> Outcome:
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        options = _for_model(source, options)
        return Outcome(source, result=optimize(source, output, **options))
    except (OnnxsatError, OSError) as error:
        return Outcome(source, error=error)


def _wait(source: Path, future: Future[Outcome]) -> Outcome:
    try:
        return future.result()
    except Exception as error:  # A lost worker, in whichever words its executor has for that.
        return Outcome(source, error=error)


def optimize_many(
    models: StrPath | Iterable[StrPath],
    output_folder: StrPath,
    *,
    executor: Executor | None = None,
    **options: Unpack[OptimizeOptions],
) -> list[Outcome]:
    """Optimize model files, or all those below a folder, carrying on past any that fails.

    The outcomes are in the models' order. An executor's workers must have onnxsat installed, and
    see the models and the output folder at the same paths.
    """
    require_valid(options, OptimizeOptions)
    outputs = Path(output_folder).resolve()
    if isinstance(models, str | os.PathLike):
        sources = _find_models(Path(models).resolve(), outputs)
    else:
        sources = _by_file_name(models)
    _require_no_overlap(sources, outputs)
    jobs = [(source, outputs / name, options) for name, source in sources.items()]
    if executor is None:
        return [_optimize_file(*job) for job in jobs]
    futures = [executor.submit(_optimize_file, *job) for job in jobs]
    try:
        return list(map(_wait, sources.values(), futures))
    finally:
        for future in futures:  # After Ctrl-C, what has not started should not.
            if not future.done():
                future.cancel()
