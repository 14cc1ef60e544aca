"""What `--target portable` leaves for ONNX Runtime's int8 and float16 tools.

The original and onnxsat's result go through the same tool. An error is the root mean square of the
difference from the original's float32 outputs, relative to theirs, on samples that are varied from
the model's real one. The quantizer calibrates on other such samples.
"""

import argparse
import shlex
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx

from bench import paired, tools
from bench.conversions import CONVERSIONS
from bench.corpus import selection
from bench.inference import Array, Feeds, Session, inputs_path, load_feeds
from bench.judge import Failure, all_nodes, one_line
from bench.report import Table

DEFAULT_MODELS = ["resnet18", "minilm"]
SAMPLES = 16
# Rounding falls otherwise in any two graphs, and timings vary.
MOST_ERROR_RATIO = 1.1
MOST_LATENCY_RATIO = 1.05


def varied(feeds: Feeds, seed: int) -> Feeds:
    """The same values, rotated along the last axis of each input."""
    steps = np.random.default_rng(seed).random()
    return {
        name: np.roll(array, int(steps * array.shape[-1]), -1) if array.ndim else array
        for name, array in feeds.items()
    }


def float_outputs(model: Path, samples: list[Feeds], level: str) -> Array:
    session = Session(model, level)
    outputs = [output for feeds in samples for output in session.run(feeds)]
    return np.concatenate([o.ravel() for o in outputs if o.dtype.kind == "f"], dtype=np.float64)


def loads(model: Path, level: str) -> bool:
    try:
        Session(model, level)
    except Failure:
        return False
    return True


def node_count(model: Path) -> int:
    return sum(1 for _ in all_nodes(onnx.load(model, load_external_data=False)))


@dataclass
class Trial:
    """A model, its optimized form, and the data that both are converted and judged on."""

    original: Path
    result: Path
    feeds: Feeds

    def __post_init__(self) -> None:
        self.calibration = [varied(self.feeds, seed) for seed in range(SAMPLES)]
        self.tests = [varied(self.feeds, seed) for seed in range(SAMPLES, 2 * SAMPLES)]
        self.wanted = float_outputs(self.original, self.tests, "all")

    def convert(self, conversion: str, source: Path, name: str) -> Path:
        converted = self.result.with_name(f"{name}.onnx")
        try:
            CONVERSIONS[conversion](source, converted, self.calibration)
        except Exception as error:  # The tools raise whatever goes wrong inside them.
            raise Failure(f"the tool fails: {one_line(error)}") from error
        return converted

    def error_of(self, model: Path, level: str) -> float:
        got = float_outputs(model, self.tests, level)
        if got.shape != self.wanted.shape:
            raise Failure("the outputs have other sizes")
        return float(np.linalg.norm(got - self.wanted) / np.linalg.norm(self.wanted))

    def judge(self, conversion: str, method: paired.Method) -> tuple[list[str], bool]:
        """The cells of a row, and whether the result does as well as the original."""
        label = conversion
        try:
            before = self.convert(conversion, self.original, "before")
            # The runtime's own fusions trip over some float16 norms.
            if not loads(before, method.level):
                method, label = replace(method, level="basic"), f"{conversion}, basic level"
            error_before = self.error_of(before, method.level)
        except Failure as failure:
            return [label, one_line(failure), "", ""], True
        try:
            after = self.convert(conversion, self.result, "after")
            error_after = self.error_of(after, method.level)
        except Failure as failure:
            return [label, f"{error_before:.2%}", one_line(failure), ""], False
        ratio = paired.compare(before, after, self.feeds, method).ratio
        # An original that overflows in float16 leaves nothing to be as accurate as.
        is_accurate = (
            not np.isfinite(error_before) or error_after <= MOST_ERROR_RATIO * error_before
        )
        holds = is_accurate and ratio <= MOST_LATENCY_RATIO
        return [label, f"{error_before:.2%}", f"{error_after:.2%}", f"{ratio:.2f}"], holds


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench portable", description=__doc__)
    add = parser.add_argument
    add("--corpus", type=Path, metavar="FOLDER", help="default: build/published")
    add("--only", nargs="+", default=[], metavar="NAME", help=f"default: {DEFAULT_MODELS}")
    add("--conversions", nargs="*", choices=CONVERSIONS, default=list(CONVERSIONS))
    add("--target", default="portable", help="another one, to compare with")
    tools.add_arguments(parser, ["onnxslim"])
    paired.Method.add_arguments(parser)
    return parser.parse_args()


def chosen_models(args: argparse.Namespace) -> list[Path]:
    if args.corpus is not None:
        return selection.models_in(args.corpus, args.only)
    names = args.only or DEFAULT_MODELS
    selection.build("published", "--only", *names)
    return selection.models_in(selection.PUBLISHED_FOLDER, names)


def measure(model: Path, folder: Path, args: argparse.Namespace, table: Table) -> list[str]:
    """Adds the model's rows, and returns the ways in which its result is worse."""
    result = folder / "result.onnx"
    flags = ["--target", args.target, "--inputs", inputs_path(model), *shlex.split(args.flags)]
    tools.run_tool(tools.OURS, model, result, flags)
    counts = [node_count(model), node_count(result)]
    for peer in args.peers:
        tools.run_tool(peer, model, folder / "peer.onnx")
        counts.append(node_count(folder / "peer.onnx"))
    worse = [f"{model.stem} nodes"] if counts[1] > min(counts) else []
    table.add_row([model.stem, *map(str, counts), "", "", "", ""])
    if not args.conversions:
        return worse
    trial = Trial(model, result, load_feeds(inputs_path(model)))
    for conversion in args.conversions:
        cells, holds = trial.judge(conversion, paired.Method.from_arguments(args))
        table.add_row([""] * (len(counts) + 1) + cells)
        worse += [] if holds else [f"{model.stem} {conversion}"]
    return worse


def main() -> int:
    args = parse_arguments()
    models = chosen_models(args)
    columns = ["model", "nodes", args.target, *args.peers, "converted to"]
    table = Table(
        f"With {tools.versions(['onnxruntime', *args.peers])}.",
        [*columns, "original's error", "result's error", "latency ratio"],
    )
    worse = []
    for model in models:
        with tempfile.TemporaryDirectory() as folder:
            try:
                worse += measure(model, Path(folder), args, table)
            except Failure as failure:
                worse.append(f"{model.stem} ({one_line(failure)})")
    print(f"\nworse with --target {args.target}: {', '.join(worse) or 'nothing'}")
    return 1 if worse else 0


if __name__ == "__main__":
    sys.exit(main())
