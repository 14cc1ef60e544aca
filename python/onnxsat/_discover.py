"""Finding rules in models."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from onnxsat._commands import _model_argument, _path_argument, scratch_folder
from onnxsat._options import CostOptions, StrPath, to_arguments
from onnxsat._program import run
from onnxsat._results import _Result

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from onnxsat._commands import Model


class DiscoverOptions(CostOptions, total=False):
    rules: StrPath | Sequence[StrPath]
    enable: str | Sequence[str]
    disable: str | Sequence[str]
    fast_math: bool
    time_limit: float
    effort: float
    seed: int
    jobs: int


@dataclass(frozen=True)
class FoundRule:
    name: str
    saves: float
    """Modelled microseconds, in the model that it was found in."""
    equation: str
    fast_math: bool


@dataclass(frozen=True)
class DiscoverResult(_Result):
    """True if a rule was found."""

    path: Path
    rules: list[FoundRule]

    def __bool__(self) -> bool:
        return bool(self.rules)


def discover(
    models: Model | Sequence[Model], output: StrPath, **options: Unpack[DiscoverOptions]
) -> DiscoverResult:
    """Find and prove rules that make the models cheaper, and write them to a `.rules` file."""
    listed = [models] if isinstance(models, str) or not isinstance(models, Sequence) else models
    with scratch_folder() as scratch:
        flags = to_arguments(options, DiscoverOptions, scratch)
        paths = [_model_argument(m, scratch / f"model{i}.onnx") for i, m in enumerate(listed)]
        answer = run(["discover", *paths, _path_argument(output), *flags], scratch)
    rules = [
        FoundRule(rule["name"], rule["saves"], rule["equation"], rule["fast_math"])
        for rule in answer.document["rules"]
    ]
    return DiscoverResult(answer.text, answer.document, Path(output).absolute(), rules)
