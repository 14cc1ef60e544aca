"""Filling a folder with NAME.onnx and NAME.inputs.npz."""

import argparse
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import onnx

from bench.inference import Feeds, inputs_path

Builders = Mapping[str, Callable[[Path], Feeds]]


def build_missing(builders: Builders, default_folder: Path, description: str | None) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path, nargs="?", default=default_folder)
    parser.add_argument("--only", nargs="+", choices=builders, default=list(builders))
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    for name in args.only:
        path = args.folder / f"{name}.onnx"
        if not inputs_path(path).exists():  # The inputs come last, so they mark a finished model.
            feeds = builders[name](path)
            onnx.checker.check_model(path)
            np.savez(inputs_path(path), allow_pickle=False, **feeds)
    print(f"{default_folder.name}: {len(args.only)} models in {args.folder}")
