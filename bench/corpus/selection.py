"""Choosing the models that a benchmark runs on."""

import argparse
import subprocess
import sys
from pathlib import Path

from bench.inference import inputs_path
from bench.program import ROOT

DEFAULT_FOLDER = ROOT / "build" / "corpus"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--corpus",
        type=Path,
        metavar="FOLDER",
        help="holds NAME.onnx and NAME.inputs.npz; by default build/corpus, built on first use",
    )
    parser.add_argument("--only", nargs="+", default=[], metavar="NAME", help="default: all")


def chosen_models(args: argparse.Namespace) -> list[Path]:
    folder: Path = args.corpus or DEFAULT_FOLDER
    if args.corpus is None:
        # A child process, so that PyTorch's threads and memory stay out of the measurements.
        build = [sys.executable, "-m", "bench.corpus", *args.only]
        if subprocess.run(build, stdout=sys.stderr, cwd=ROOT).returncode != 0:
            sys.exit("the corpus could not be built")
    models = [folder / f"{name}.onnx" for name in args.only] or sorted(folder.glob("*.onnx"))
    if not models:
        sys.exit(f"{folder}: no .onnx files")
    for file in (*models, *map(inputs_path, models)):
        if not file.is_file():
            sys.exit(f"{file}: no such file")
    return models
