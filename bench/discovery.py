"""What `discover` wins back of a known saving, in modelled cost.

On pairs, it sees only the dearer model, with all built-in rules off. On corpus models, one group
of rules is off. Either way the figure is that of `optimize` with the rules that were written.
Writes discovery_pairs.md and discovery_groups.md.
"""

import argparse
import json
import resource
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.corpus import selection
from bench.inference import inputs_path
from bench.program import ROOT, onnxsat
from bench.report import Table

PAIRS = ROOT / "tests" / "discovery" / "pairs"
# Each group, with a model that needs it.
GROUPS = ["pools:densenet121", "matmul:lora_encoder", "less_work:distilbert_cls"]
PAIR_SHARE = 0.8
GROUP_SHARE = 0.5


@dataclass(frozen=True)
class Recovery:
    rules: int
    cost_without: float
    cost_with: float
    cpu_seconds: float

    def share_of(self, goal: float) -> float:
        saving = self.cost_without - goal
        return (self.cost_without - self.cost_with) / saving if saving > 0 else 0

    def cells(self, goal: float) -> list[str]:
        costs = [f"{cost:,.0f}" for cost in (self.cost_without, goal, self.cost_with)]
        return [*costs, f"{self.share_of(goal):.0%}", str(self.rules), f"{self.cpu_seconds:.1f}"]


COLUMNS = ["without", "goal", "with found rules", "won back", "rules", "CPU s"]


def ask(*arguments: str | Path) -> Any:
    return json.loads(onnxsat(*arguments, "--json", "-", seconds=1800))


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def optimized_cost(model: Path, folder: Path, *options: str | Path) -> float:
    result = ask("optimize", model, folder / "out.onnx", "--fast-math", *options)
    return float(result["cost"]["after"])


def recover(model: Path, folder: Path, *options: str | Path) -> Recovery:
    rules = folder / "found.rules"
    start = children_cpu_seconds()
    found = ask("discover", model, rules, "--fast-math", *options)["rules"]
    seconds = children_cpu_seconds() - start
    without = optimized_cost(model, folder, *options)
    if not found:
        return Recovery(0, without, without, seconds)
    cost = optimized_cost(model, folder, *options, "--rules", rules, "--enable", "found")
    return Recovery(len(found), without, cost, seconds)


def run_pairs(pairs: Path, folder: Path, out: Path) -> str:
    table = Table("Modelled microseconds, with all built-in rules off.", ["pair", *COLUMNS])
    shares = []
    for before in sorted(pairs.glob("*.before.onnxtxt")):
        name = before.name.removesuffix(".before.onnxtxt")
        goal = ask("cost", before.with_name(f"{name}.after.onnxtxt"))["cost"]
        recovery = recover(before, folder, "--disable", "all")
        shares.append(recovery.share_of(goal))
        table.add_row([name, *recovery.cells(goal)])
    table.save(out / "discovery_pairs.md")
    return f"{sum(share >= PAIR_SHARE for share in shares)} of {len(shares)} pairs found"


def run_groups(args: argparse.Namespace, folder: Path) -> str:
    table = Table("Modelled microseconds, with one group off.", ["group", "model", *COLUMNS])
    shares = []
    for case in args.groups:
        group, _, name = case.partition(":")
        (model,) = selection.chosen_models(argparse.Namespace(corpus=args.corpus, only=[name]))
        inputs: list[str | Path] = ["--inputs", inputs_path(model)]
        goal = optimized_cost(model, folder, *inputs)
        recovery = recover(model, folder, *inputs, "--disable", group)
        shares.append(recovery.share_of(goal))
        table.add_row([group, name, *recovery.cells(goal)])
    table.save(args.out / "discovery_groups.md")
    won = sum(share >= GROUP_SHARE for share in shares)
    return f"at least half won back for {won} of {len(shares)} groups"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=["pairs", "groups"], help="default: both")
    parser.add_argument("--pairs", type=Path, default=PAIRS, metavar="FOLDER")
    parser.add_argument("--groups", nargs="+", default=GROUPS, metavar="GROUP:MODEL")
    parser.add_argument("--corpus", type=Path, metavar="FOLDER", help="default: build/corpus")
    parser.add_argument("--out", type=Path, default=ROOT / "build" / "results", metavar="FOLDER")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    headlines = []
    with tempfile.TemporaryDirectory() as scratch:
        if args.part != "groups":
            headlines.append(run_pairs(args.pairs, Path(scratch), args.out))
        if args.part != "pairs":
            headlines.append(run_groups(args, Path(scratch)))
    print(f"\ndiscovery: {'; '.join(headlines)}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
