"""Optimizing many model files, in this process or on any executor.

This is the command's folder run, cut into one call for each model.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from onnxsat._commands import optimize_result, scratch_folder
from onnxsat._options import OptimizeOptions, StrPath, require_valid, to_arguments
from onnxsat._program import OnnxsatError, run
from onnxsat._results import OptimizeResult

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(frozen=True)
class Outcome:
    """What became of one model: it has either a result or an error."""

    source: Path
    result: OptimizeResult | None = None
    error: Exception | None = None
    skipped: bool = False
    """Whether the result is that of an earlier run, which is still current."""


@dataclass(frozen=True)
class _FolderRun:
    """A model is named by its path within `folder`, or by an absolute one."""

    folder: Path
    outputs: Path

    def command(self, models: Iterable[Path], scratch: Path) -> list[str]:
        (scratch / "models").write_bytes(b"".join(os.fsencode(path) + b"\0" for path in models))
        return ["optimize", str(self.folder), str(self.outputs), f"--models={scratch / 'models'}"]

    def find_models(self) -> list[Path]:
        if not self.folder.is_dir():
            raise OnnxsatError(f"{self.folder}: no such folder")
        with scratch_folder() as scratch:
            listing = scratch / "listing"
            nowhere = scratch / "outputs"
            run(["optimize", str(self.folder), str(nowhere), f"--list-models={listing}"], scratch)
            text = os.fsdecode(listing.read_bytes())
        models = sorted(Path(name) for name in text.split("\0" if "\0" in text else "\n") if name)
        if self.folder not in self.outputs.parents:
            return models
        return [path for path in models if self.outputs not in (self.folder / path).parents]

    def require_no_overlap(self, models: list[Path]) -> None:
        with scratch_folder() as scratch:
            run([*self.command(models, scratch), f"--list-models={scratch / 'listing'}"], scratch)

    def optimize(self, model: Path, options: OptimizeOptions) -> Outcome:
        source = self.folder / model
        try:
            with scratch_folder() as scratch:
                flags = to_arguments(options, OptimizeOptions, scratch)
                answer = run([*self.command([model], scratch), *flags], scratch).require_done()
        except (OnnxsatError, OSError) as error:
            return Outcome(source, error=error)
        (entry,) = answer.document["models"]
        document = {"version": answer.document["version"], **entry}
        path = self.outputs / (model.name if model.is_absolute() else model)
        result = optimize_result(answer.text, document, options, path)
        return Outcome(source, result, skipped=entry["status"] == "skipped")


def _with_distinct_names(models: Iterable[StrPath]) -> list[Path]:
    named: dict[str, Path] = {}
    for model in models:
        path = Path(model).absolute()
        if path.name in named:
            raise ValueError(f"{named[path.name]} and {path} would both be written to {path.name}")
        named[path.name] = path
    return list(named.values())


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

    One whose result is still current is skipped. The outcomes are in the models' order. An
    executor's workers must have onnxsat installed, and see the models and the output folder at
    the same paths.
    """
    require_valid(options, OptimizeOptions)
    outputs = Path(output_folder).resolve()
    if isinstance(models, str | os.PathLike):
        folder_run = _FolderRun(Path(models).resolve(), outputs)
        paths = folder_run.find_models()
    else:
        folder_run = _FolderRun(Path(outputs.anchor), outputs)
        paths = _with_distinct_names(models)
    folder_run.require_no_overlap(paths)
    if executor is None:
        return [folder_run.optimize(path, options) for path in paths]
    futures = [executor.submit(folder_run.optimize, path, options) for path in paths]
    try:
        return list(map(_wait, (folder_run.folder / path for path in paths), futures))
    finally:
        for future in futures:  # After Ctrl-C, what has not started should not.
            if not future.done():
                future.cancel()
