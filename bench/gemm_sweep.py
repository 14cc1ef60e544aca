"""When merging three parallel Gemms pays: modelled beside measured, over batch sizes and widths.

With a Concat after them, the merged Gemm replaces that too; without one, it needs a Split. Writes
gemm_sweep.md and, where matplotlib is installed, gemm_sweep.svg.
"""

import argparse
import importlib.util
import itertools
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from bench.cost_accuracy import modelled_microseconds
from bench.judge import require
from bench.paired import Method, compare
from bench.program import ROOT
from bench.report import Table

DEPTH = 512
BRANCHES = 3
BATCHES = (1, 8, 64, 512)
WIDTHS = (16, 64, 256)
ENDINGS = ("Concat", "Split")

# By ending, width and batch: the merged latency over the unmerged, modelled and measured.
Sweep = dict[tuple[str, int, int], tuple[float, float]]


def build(ending: str, width: int, batch: int, *, merged: bool) -> onnx.ModelProto:
    random = np.random.default_rng(width)
    weights = random.standard_normal((DEPTH, BRANCHES * width), dtype=np.float32)
    bias = random.standard_normal(BRANCHES * width, dtype=np.float32)
    parts = [f"y{branch}" for branch in range(BRANCHES)]
    results = ["y"] if merged else parts
    nodes, constants = [], []
    for name, columns in zip(results, np.split(np.arange(bias.size), len(results)), strict=True):
        constants.append(numpy_helper.from_array(weights[:, columns], f"w_{name}"))
        constants.append(numpy_helper.from_array(bias[columns], f"b_{name}"))
        nodes.append(helper.make_node("Gemm", ["x", f"w_{name}", f"b_{name}"], [name]))
    if ending == "Concat" and not merged:
        nodes.append(helper.make_node("Concat", parts, ["y"], axis=1))
    if ending == "Split" and merged:
        nodes.append(helper.make_node("Split", ["y"], parts, axis=1))

    def matrix(name: str, columns: int) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, (batch, columns))

    outputs = [matrix("y", bias.size)] if ending == "Concat" else [matrix(y, width) for y in parts]
    graph = helper.make_graph(nodes, "gemms", [matrix("x", DEPTH)], outputs, constants)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def ratios(case: tuple[str, int, int], target: str, method: Method) -> tuple[float, float]:
    feeds = {"x": np.random.default_rng(0).standard_normal((case[2], DEPTH), dtype=np.float32)}
    with tempfile.TemporaryDirectory() as folder:
        apart, merged = Path(folder, "apart.onnx"), Path(folder, "merged.onnx")
        onnx.save(build(*case, merged=False), apart)
        onnx.save(build(*case, merged=True), merged)
        timing = compare(apart, merged, feeds, method)
        before, after = (
            modelled_microseconds(model, target, "--threads", str(method.threads))
            for model in (apart, merged)
        )
    require(timing.error <= Method.tolerance, f"the outputs differ by {timing.error:.1e}")
    return after / before, timing.ratio


def save_chart(sweep: Sweep, path: Path) -> None:
    if importlib.util.find_spec("matplotlib") is None:
        print("no chart: matplotlib is not installed", file=sys.stderr)
        return
    import matplotlib
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 3.4), layout="constrained")
    panels = figure.subplots(1, len(ENDINGS), sharey=True)
    for axes, ending in zip(panels, ENDINGS, strict=True):
        for width, colour in zip(WIDTHS, ("#0072b2", "#e69f00", "#009e73"), strict=True):
            modelled, measured = zip(*(sweep[ending, width, n] for n in BATCHES), strict=True)
            axes.plot(BATCHES, modelled, color=colour, label=f"width {width}, modelled")
            axes.plot(BATCHES, measured, "o", color=colour, label=f"width {width}, measured")
        axes.axhline(1, color="grey", linewidth=0.8)
        axes.set(title=f"with a {ending}", xlabel="batch size", xscale="log")
        axes.set_xticks(BATCHES, map(str, BATCHES))
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("merged latency over unmerged")
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=len(WIDTHS), frameon=False)
    # Without these the file would differ from run to run for the same figures.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "onnxsat"}):
        figure.savefig(path, metadata={"Date": None})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    Method.add_arguments(parser)
    parser.set_defaults(seconds=0.8)
    parser.add_argument("--target", default="ort-cpu", metavar="NAME|FILE")
    parser.add_argument("--out", type=Path, default=ROOT / "build" / "results", metavar="FOLDER")
    args = parser.parse_args()
    method = Method.from_arguments(args)

    sweep: Sweep = {}
    table = Table(
        f"The latency of {BRANCHES} Gemms of depth {DEPTH}, merged over unmerged; "
        f"target: {args.target}; threads: {method.threads}.",
        ["width", "batch", *(f"{e}, {how}" for e in ENDINGS for how in ("modelled", "measured"))],
    )
    for width, batch in itertools.product(WIDTHS, BATCHES):
        cases = [(ending, width, batch) for ending in ENDINGS]
        sweep |= {case: ratios(case, args.target, method) for case in cases}
        table.add_row([str(width), str(batch), *(f"{r:.2f}" for c in cases for r in sweep[c])])

    args.out.mkdir(parents=True, exist_ok=True)
    table.save(args.out / "gemm_sweep.md")
    save_chart(sweep, args.out / "gemm_sweep.svg")
    distance = median(abs(modelled - measured) for modelled, measured in sweep.values())
    print(f"\ngemm_sweep: the modelled ratio is {distance:.3f} from the measured at the median")
    return 0


if __name__ == "__main__":
    sys.exit(main())
