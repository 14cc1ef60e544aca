"""Choosing the models that a benchmark runs on."""

import argparse
import subprocess
import sys
from pathlib import Path

from bench.inference import inputs_path
from bench.program import ROOT

DEFAULT_FOLDER = ROOT / "build" / "corpus"
PUBLISHED_FOLDER = ROOT / "build" / "published"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--corpus",
        type=Path,
        metavar="FOLDER",
        help="holds NAME.onnx and NAME.inputs.npz; by default build/corpus, built on first use",
    )
    parser.add_argument("--only", nargs="+", default=[], metavar="NAME", help="default: all")


def build(module: str, *arguments: str) -> None:
    # A child process, so that PyTorch's threads and memory stay out of the measurements.
    command = [sys.executable, "-m", f"bench.{module}", *arguments]
    if subprocess.run(command, stdout=sys.stderr, cwd=ROOT).returncode != 0:
        sys.exit(f"./dev bench {module} failed")


def chosen_models(args: argparse.Namespace) -> list[Path]:
    if args.corpus is None:
        build("corpus", *args.only)
    return models_in(args.corpus or DEFAULT_FOLDER, args.only)


def published_models() -> list[Path]:
    build("published")
    return models_in(PUBLISHED_FOLDER, [])


def models_in(folder: Path, names: list[str]) -> list[Path]:
    models = [folder / f"{name}.onnx" for name in names] or sorted(folder.glob("*.onnx"))
    if not models:
        sys.exit(f"{folder}: no .onnx files")
    for file in (*models, *map(inputs_path, models)):
        if not file.is_file():
            sys.exit(f"{file}: no such file")
    return models
