"""The latency of each optimizer's result, as a fraction of the original's.

Without --corpus and --only, it measures the published models and then the corpus. For the corpus
it writes latency.md and, where matplotlib is installed, latency.svg; for the published models,
published.md and published.svg. Exits with 1 if a result of onnxsat's is invalid, has another
interface or computes something else.
"""

import argparse
import dataclasses
import importlib.util
import shlex
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean, median

import onnx

from bench import tools
from bench.corpus import selection
from bench.inference import inputs_path, load_feeds
from bench.judge import Failure, check_interface, load_valid, one_line, require
from bench.paired import OPENVINO, Comparison, Method, compare
from bench.program import ROOT
from bench.report import Table
from bench.tools import OURS

NOISE = 0.03
# Trained models amplify rounding more than seeded ones do.
TRAINED_TOLERANCE = 5e-4

Ratios = dict[str, dict[str, float]]


def time_result(tool: str, model: Path, flags: list[str], method: Method) -> Comparison:
    feeds = load_feeds(inputs_path(model))
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "result.onnx")
        if tool == OURS:
            tools.run_tool(tool, model, result, ["--inputs", inputs_path(model), *flags])
            check_interface(onnx.load(model), load_valid(result))
        else:
            tools.run_tool(tool, model, result)
        timing = compare(model, result, feeds, method)
        if timing.ratio > 1 + NOISE:  # A longer look, before calling it slower.
            longer = dataclasses.replace(
                method, seconds=4 * method.seconds, rounds=2 * method.rounds
            )
            timing = compare(model, result, feeds, longer)
    require(timing.error <= method.tolerance, f"the outputs differ by {timing.error:.1e}")
    return timing


def measure_row(model: Path, ratios: Ratios, flags: list[str], method: Method) -> list[str]:
    """Add the model to `ratios`, for each optimizer that handles it, and return its cells."""
    originals, cells = [], []
    for tool in ratios:
        try:
            timing = time_result(tool, model, flags, method)
        except Failure as failure:
            print(f"{model.stem}, {tool}: {one_line(failure)}", file=sys.stderr)
            cells.append("failed")
        else:
            ratios[tool][model.stem] = timing.ratio
            originals.append(timing.a_ms)
            cells.append(f"{timing.ratio:.3f}")
    return [model.stem, f"{median(originals):.3g}" if originals else "", *cells]


def mean_ratio(by_model: dict[str, float], models: list[Path]) -> float:
    """Where an optimizer fails, its user keeps the original."""
    return geometric_mean(by_model.get(model.stem, 1.0) for model in models)


def headline(ratios: Ratios, models: list[Path]) -> str:
    means = {tool: mean_ratio(by_model, models) for tool, by_model in ratios.items()}
    line = f"latency: {means.pop(OURS):.3f} of the original"
    if means:
        line += f" ({', '.join(f'{peer} {mean:.3f}' for peer, mean in means.items())})"
    slower = sum(ratio > 1 + NOISE for ratio in ratios[OURS].values())
    failed = len(models) - len(ratios[OURS])
    return f"{line}; of {len(models)} models, {slower} slower and {failed} failed"


def save_chart(ratios: Ratios, path: Path) -> None:
    if importlib.util.find_spec("matplotlib") is None:
        print("no chart: matplotlib is not installed", file=sys.stderr)
        return
    from bench.latency_chart import draw

    draw(ratios, path)


def measure_set(models: list[Path], name: str, method: Method, args: argparse.Namespace) -> bool:
    """Write NAME.md and NAME.svg, and say whether all of onnxsat's results were right."""
    flags = shlex.split(args.flags)
    versions = tools.versions(
        [OPENVINO if method.level == OPENVINO else "onnxruntime", *args.peers]
    )
    ratios: Ratios = {tool: {} for tool in (OURS, *args.peers)}
    table = Table(
        f"Latency as a fraction of the original's; threads: {method.threads}; "
        f"runtime optimizations: {method.level}; onnxsat options: {args.flags or 'default'}; "
        f"{versions}. A failure counts as 1 in the mean.",
        ["model", "original, ms", *ratios],
    )
    for model in models:
        table.add_row(measure_row(model, ratios, flags, method))
    means = [f"**{mean_ratio(by_model, models):.3f}**" for by_model in ratios.values()]
    table.add_row(["**geometric mean**", "", *means])

    args.out.mkdir(parents=True, exist_ok=True)
    table.save(args.out / f"{name}.md")
    save_chart(ratios, args.out / f"{name}.svg")
    print(f"\n{headline(ratios, models)}")
    return len(ratios[OURS]) == len(models)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    selection.add_arguments(parser)
    tools.add_arguments(parser, ["onnxslim", "onnxsim", "onnxscript"])
    Method.add_arguments(parser)
    parser.add_argument("--out", type=Path, default=ROOT / "build" / "results", metavar="FOLDER")
    args = parser.parse_args()
    method, right = Method.from_arguments(args), True
    if not args.corpus and not args.only:
        trained = dataclasses.replace(method, tolerance=max(method.tolerance, TRAINED_TOLERANCE))
        right &= measure_set(selection.published_models(), "published", trained, args)
    right &= measure_set(selection.chosen_models(args), "latency", method, args)
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main())
