"""The latency benchmark's chart: a row for each model, and a mark for each optimizer."""

from collections.abc import Mapping
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from bench.tools import OURS

_PEER_MARKS = (("s", "#e69f00"), ("^", "#009e73"), ("x", "#cc79a7"))


def draw(ratios: Mapping[str, Mapping[str, float]], path: Path) -> None:
    """`ratios` maps an optimizer, then a model, to a fraction of the original's latency."""
    ours = ratios[OURS]
    models = sorted(ours, key=lambda model: -ours[model])
    figure = Figure(figsize=(7.5, 1.3 + 0.26 * len(models)), layout="constrained")
    axes = figure.subplots()
    axes.barh(models, [ours[model] for model in models], 0.6, color="#0072b2", label=OURS)
    peers = [tool for tool in ratios if tool != OURS]
    for peer, (marker, colour) in zip(peers, _PEER_MARKS, strict=False):
        shown = [model for model in models if model in ratios[peer]]
        values = [ratios[peer][model] for model in shown]
        axes.scatter(values, shown, 22, colour, marker=marker, label=peer, zorder=3)
    axes.axvline(1, color="grey", linewidth=0.8)
    axes.margins(y=0.02)
    axes.set_xlabel("latency as a fraction of the original's (lower is better)")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(ratios), frameon=False)
    # Without these the file would differ from run to run for the same figures.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": OURS}):
        figure.savefig(path, metadata={"Date": None})
