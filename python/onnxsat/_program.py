"""Finding the program, running it, and turning its failures into exceptions."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

DIFFERENT = 1
BAD_INPUT = 2
UNDECIDED = 3


class OnnxsatError(Exception):
    """A command failed. The text is its own message; a negative status is a signal's number."""

    def __init__(self, message: str, exit_status: int = BAD_INPUT) -> None:
        super().__init__(message)
        self.exit_status = exit_status


class CheckFailedError(OnnxsatError):
    """Never raised, since `optimize` falls back to a form that passes the check."""


@dataclass(frozen=True)
class Answer:
    """A command's verdict: exit status 0, 1 or 3, with its JSON document and its text."""

    exit_status: int
    document: dict[str, Any]
    stdout: str
    stderr: str

    @property
    def text(self) -> str:
        return self.stderr + self.stdout

    def require_done(self) -> "Answer":
        """For a command that has no verdict to give, but can fail at its task."""
        if self.exit_status != 0:
            raise OnnxsatError(self.stderr.strip() or self.stdout.strip(), self.exit_status)
        return self


def find_program() -> Path:
    bundled = Path(__file__).parent / "_bundle" / "bin" / "onnxsat"
    program = Path(os.environ.get("ONNXSAT_PROGRAM") or bundled)
    if not program.is_file() or not os.access(program, os.X_OK):
        raise OnnxsatError(f"{program}: no such program; install the wheel or set ONNXSAT_PROGRAM")
    return program.absolute()


def program_environment() -> dict[str, str]:
    """Ours, in which the built-in runners use this interpreter's packages unless told otherwise."""
    environment = dict(os.environ)
    if sys.executable and not environment.get("ONNXSAT_PYTHON"):
        environment["ONNXSAT_PYTHON"] = sys.executable
    return environment


def run(arguments: Sequence[str], scratch: Path, *, version: int = 1) -> Answer:
    json_file = scratch / "result.json"
    done = subprocess.run(
        [find_program(), *arguments, "--json", json_file],
        env=program_environment(),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    status, message = done.returncode, done.stderr.strip() or done.stdout.strip()
    if status < 0:
        cause = signal.strsignal(-status) or f"signal {-status}"
        raise OnnxsatError(f"onnxsat was stopped: {cause}\n{message}".strip(), status)
    if status not in (0, DIFFERENT, UNDECIDED) or not json_file.is_file():
        raise OnnxsatError(message or f"onnxsat gave no result (exit status {status})", status)
    document = json.loads(json_file.read_text(encoding="utf-8"))
    if document.get("version") != version:
        found = document.get("version")
        raise OnnxsatError(f"onnxsat wrote a result of version {found}, not {version}")
    return Answer(status, document, done.stdout, done.stderr)
