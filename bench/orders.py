"""What saturation buys over the best order of destructive passes, in modelled cost.

Writes orders.md and orders.svg. Saturation's figure is that of `onnxsat optimize`, never seeded.
"""

import argparse
import json
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

import matplotlib
from matplotlib.figure import Figure

from bench.corpus import selection
from bench.inference import inputs_path
from bench.program import ROOT, onnxsat
from bench.report import Table

# A smaller difference, as a fraction of the cost, is a tie.
TIE = 1e-4


@dataclass(frozen=True)
class Result:
    """Costs are fractions of the input's."""

    model: str
    orders: list[float]
    conventional: float
    saturation: float
    seconds: float

    @property
    def ratio(self) -> float:
        return self.saturation / min(self.orders)


def compare(model: Path, target: str) -> Result:
    start = time.perf_counter()
    options: list[str | Path] = ["--target", target, "--inputs", inputs_path(model), "--json", "-"]
    report = json.loads(onnxsat("compare", model, *options, seconds=600))
    original = report["original"]
    conventional = [order["cost"] for order in report["orders"] if order["kind"] == "conventional"]
    return Result(
        model.stem,
        [order["cost"] / original for order in report["orders"]],
        min(conventional) / original,
        report["saturation_alone"] / original,
        time.perf_counter() - start,
    )


def draw(results: list[Result], path: Path) -> None:
    results = sorted(results, key=lambda result: -result.ratio)
    names = [result.model for result in results]
    figure = Figure(figsize=(8.5, 1.4 + 0.26 * len(results)), layout="constrained")
    spread, gain = figure.subplots(1, 2, sharey=True, width_ratios=[3, 1])
    dots = [(cost, result.model) for result in results for cost in sorted(set(result.orders))]
    costs, models = [cost for cost, _ in dots], [model for _, model in dots]
    spread.scatter(costs, models, 16, "#e69f00", alpha=0.5, linewidths=0, label="a pipeline")
    conventional = [result.conventional for result in results]
    spread.scatter(conventional, names, 18, "black", marker="x", lw=0.8, label="conventional order")
    saturation = [result.saturation for result in results]
    spread.scatter(saturation, names, 120, "#0072b2", marker="|", lw=2, label="saturation")
    spread.axvline(1, color="grey", linewidth=0.8)
    spread.margins(y=0.03)
    spread.set_xlabel("modelled cost as a fraction of the input's (lower is better)")
    bars = gain.barh(names, [100 * (1 - result.ratio) for result in results], 0.6, color="#0072b2")
    labels = ["tie" if abs(r.ratio - 1) < TIE else f"{100 * (1 - r.ratio):.2f}" for r in results]
    gain.bar_label(bars, labels, padding=3, fontsize=8)
    gain.margins(x=0.3)
    gain.set_xlabel("% below the best order")
    for axes in (spread, gain):
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    # Without these the file would differ from run to run for the same figures.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "orders"}):
        figure.savefig(path, metadata={"Date": None})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    selection.add_arguments(parser)
    parser.add_argument("--target", default="ort-cpu", metavar="NAME|FILE")
    parser.add_argument("--out", type=Path, default=ROOT / "build" / "results", metavar="FOLDER")
    args = parser.parse_args()
    models = selection.chosen_models(args)

    table = Table(
        f"Modelled cost on {args.target}, as a fraction of the input's; `compare`'s wall time.",
        ["model", "pipelines", "worst", "conventional", "best", "saturation", "seconds"],
    )
    results = []
    for model in models:
        result = compare(model, args.target)
        results.append(result)
        costs = (max(result.orders), result.conventional, min(result.orders), result.saturation)
        cells = [f"{cost:.4f}" for cost in costs]
        table.add_row([result.model, str(len(result.orders)), *cells, f"{result.seconds:.1f}"])

    args.out.mkdir(parents=True, exist_ok=True)
    table.save(args.out / "orders.md")
    draw(results, args.out / "orders.svg")
    ratios = [result.ratio for result in results]
    wins = sum(ratio <= 1 - TIE for ratio in ratios)
    losses = sum(ratio >= 1 + TIE for ratio in ratios)
    print(
        f"\norders: {geometric_mean(ratios):.3f}x the best order's modelled cost; "
        f"{wins} lower, {len(ratios) - wins - losses} tied, {losses} higher"
    )
    return 0


if __name__ == "__main__":
    sys.exit(main())
