"""The commands that carry rules to other optimizers, and test those."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from onnxsat._commands import _path_argument, scratch_folder
from onnxsat._options import StrPath
from onnxsat._program import run as run_program
from onnxsat._results import _Result


@dataclass(frozen=True)
class ExportedRule:
    name: str
    status: Literal["exported", "refused"]
    reason: str


@dataclass(frozen=True)
class ExportResult(_Result):
    """True if no rule was refused."""

    rules: list[ExportedRule]

    def __bool__(self) -> bool:
        return all(rule.status == "exported" for rule in self.rules)


@dataclass(frozen=True)
class Finding:
    kind: Literal["wrong", "invalid", "crash"]
    before: Path
    report: Path
    message: str


@dataclass(frozen=True)
class AuditResult(_Result):
    """True if models were judged, and no fault showed."""

    findings: list[Finding]
    models: int

    def __bool__(self) -> bool:
        return self.models > 0 and not self.findings and not self.json["unconfirmed"]


def _listed(given: StrPath | Sequence[StrPath]) -> list[str]:
    paths = [given] if isinstance(given, str | os.PathLike) else given
    return [os.fspath(path) for path in paths]


def export(
    rules: StrPath | Sequence[StrPath],
    folder: StrPath,
    *,
    to: str = "onnxscript",
    fast_math: bool = False,
) -> ExportResult:
    """Write built-in rules or groups, or those of .rules files, for another project's rewriter."""
    words = map(_path_argument, [*_listed(rules), folder])
    flags = [f"--to={to}", *(["--fast-math"] if fast_math else [])]
    with scratch_folder() as scratch:
        answer = run_program(["export", *flags, *words], scratch)
    found = [ExportedRule(r["name"], r["status"], r["reason"]) for r in answer.document["rules"]]
    return ExportResult(answer.text, answer.document, found)


def audit(
    run: str | Sequence[StrPath],
    folder: StrPath,
    *,
    only: str | Sequence[str] = (),
    rules: StrPath | Sequence[StrPath] = (),
    count: int | None = None,
    seed: int | None = None,
    timeout: float | None = None,
    time_limit: float | None = None,
) -> AuditResult:
    """Test a command, given as one text or as its words, which hold {in} and {out}."""
    numbers = {"count": count, "seed": seed, "timeout": timeout, "time-limit": time_limit}
    flags = [f"--run={run if isinstance(run, str) else shlex.join(_listed(run))}"]
    flags += [f"--only={name}" for name in _listed(only)]
    flags += [f"--rules={path}" for path in _listed(rules)]
    flags += [f"--{name}={number}" for name, number in numbers.items() if number is not None]
    with scratch_folder() as scratch:
        answer = run_program(["audit", _path_argument(folder), *flags], scratch)
    findings = [
        Finding(found["kind"], Path(found["before"]), Path(found["report"]), found["message"])
        for found in answer.document["findings"]
    ]
    return AuditResult(answer.text, answer.document, findings, answer.document["models"])
