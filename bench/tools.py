"""The optimizers that are compared, each as a command with its default options."""

import argparse
import importlib.metadata
import importlib.util
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from bench.judge import Failure
from bench.program import PROGRAM
from bench.usage import Usage, measure

OURS = "onnxsat"

_ONNXSCRIPT = """
import sys, onnx, onnxscript.optimizer
onnx.save(onnxscript.optimizer.optimize(onnx.load(sys.argv[1])), sys.argv[2])
"""
COMMANDS = {
    OURS: [str(PROGRAM), "optimize"],
    "onnxslim": [sys.executable, "-m", "onnxslim"],
    "onnxsim": [sys.executable, "-m", "onnxsim"],
    "onnxscript": [sys.executable, "-c", _ONNXSCRIPT],
}


def run_tool(tool: str, source: Path, result: Path, flags: Sequence[str | Path] = ()) -> Usage:
    try:
        return measure([*COMMANDS[tool], source, result, *flags])
    except subprocess.CalledProcessError as error:
        raise Failure(f"{tool} failed: {error.stderr[-300:]}") from error


def add_arguments(parser: argparse.ArgumentParser, peers: Sequence[str]) -> None:
    def installed(name: str) -> str:
        if importlib.util.find_spec(name) is None:
            raise argparse.ArgumentTypeError(f"{name} is not installed")
        return name

    parser.add_argument("--peers", nargs="*", choices=peers, type=installed, default=list(peers))
    parser.add_argument("--flags", default="", help="more options for onnxsat: --flags='--tune'")


def versions(packages: Sequence[str]) -> str:
    try:
        return ", ".join(f"{name} {importlib.metadata.version(name)}" for name in packages)
    except importlib.metadata.PackageNotFoundError as error:
        sys.exit(f"{error.name} is not installed; run this through ./dev bench")
