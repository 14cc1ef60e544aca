"""What the commands return. Costs are modelled microseconds.

Each result also has `text`, which is what the command printed, and `json`, its whole document.
"""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    import onnx


@dataclass(frozen=True)
class _Result:
    text: str = field(repr=False)
    json: dict[str, Any] = field(repr=False)


@dataclass(frozen=True)
class Fallback:
    """A rule that was left out, because the check failed with it."""

    rule: str
    node: str
    message: str


@dataclass(frozen=True)
class SpelledFor:
    """What ties a result to its target's float32 kernels; `target="portable"` avoids it."""

    runtime: str | None
    rules: list[str]
    operators: list[str]


@dataclass(frozen=True)
class OptimizeResult(_Result):
    path: Path | None
    """Where the model was written, if an output was named."""
    nodes_before: int
    nodes_after: int
    cost_before: float
    cost_after: float
    gap: float | None
    """Extraction's proved distance from its optimum, as a fraction."""
    stop_reason: str
    enodes: int
    rules_used: dict[str, int]
    check_status: Literal["passed", "skipped"]
    max_abs_error: float | None
    fallbacks: list[Fallback]
    spelled_for: SpelledFor | None
    _model: onnx.ModelProto | None = field(repr=False)

    @property
    def model(self) -> onnx.ModelProto:
        """The optimized model. If it was written to `path`, each use reads it from there."""
        if self._model is not None:
            return self._model
        assert self.path is not None
        return load_model(self.path)


@dataclass(frozen=True)
class CheckResult(_Result):
    """True only if the models were run and agreed."""

    status: Literal["passed", "failed", "skipped"]
    max_abs_error: float | None

    def __bool__(self) -> bool:
        return self.status == "passed"


@dataclass(frozen=True)
class ProveResult(_Result):
    """True only if proved."""

    verdict: Literal["proved", "refuted", "refused", "unknown"]
    counterexample_dims: dict[str, int] | None
    assumptions: list[str]

    def __bool__(self) -> bool:
        return self.verdict == "proved"


@dataclass(frozen=True)
class RuleVerdict:
    name: str
    verdict: Literal["proved", "refuted", "unknown", "tested"]
    seconds: float


@dataclass(frozen=True)
class VerifyResult(_Result):
    """True if every rule is proved, or is marked as only tested."""

    rules: list[RuleVerdict]

    def __bool__(self) -> bool:
        return all(rule.verdict in ("proved", "tested") for rule in self.rules)


@dataclass(frozen=True)
class PassOrder:
    passes: list[str]
    cost: float


@dataclass(frozen=True)
class ComparedRow:
    name: str
    cost: float
    measured_ratio: float | None
    """With `measure`: its latency as a fraction of the input's."""


@dataclass(frozen=True)
class CompareResult(_Result):
    original: float
    saturation: float
    orders: list[PassOrder]
    rows: list[ComparedRow]


def load_model(path: Path) -> onnx.ModelProto:
    # Imported late: the command line, and calls with paths alone, do not need it.
    import onnx.parser

    if path.suffix.lower() == ".onnxtxt":
        return onnx.parser.parse_model(path.read_text(encoding="utf-8"))
    return onnx.load(os.fspath(path))
