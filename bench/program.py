"""The built program, or the one that ONNXSAT_PROGRAM names."""

import os
import subprocess
from pathlib import Path

from bench.judge import Failure, require

ROOT = Path(__file__).resolve().parent.parent
# Other projects' models and e-graphs, which are not part of a clone.
SHARED = ROOT.parent / "shared"
PROGRAM = Path(os.environ.get("ONNXSAT_PROGRAM", ROOT / "build" / "bin" / "onnxsat"))


def run_program(*arguments: str | Path, seconds: float = 30) -> subprocess.CompletedProcess[str]:
    """Run the program, which must end in time."""
    try:
        return subprocess.run(
            [PROGRAM, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=seconds,
        )
    except subprocess.TimeoutExpired:
        raise Failure(f"onnxsat ran for more than {seconds} s") from None


def onnxsat(*arguments: str | Path, seconds: float = 30) -> str:
    """Run the program, which must succeed in time, and return its standard output."""
    done = run_program(*arguments, seconds=seconds)
    require(done.returncode == 0, f"onnxsat exited with status {done.returncode}: {done.stderr}")
    return done.stdout
