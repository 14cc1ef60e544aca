"""How many optimized models `prove` proves, and what it says of damaged ones."""

import argparse
import statistics
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import onnx

from bench import tools
from bench.corpus import selection
from bench.damage import damages
from bench.inference import Session, inputs_path, load_feeds, worst_error
from bench.judge import Failure, one_line
from bench.program import run_program
from bench.report import Table
from bench.tools import OURS

SECONDS = 120
LEAST_DIFFERENCE = 1e-5


def prove(before: Path, after: Path) -> tuple[str, float]:
    start = time.perf_counter()
    done = run_program("prove", before, after, f"--time-limit={SECONDS}", seconds=2 * SECONDS)
    verdict = done.stdout.split(maxsplit=1)[0].rstrip(":") if done.stdout else "error"
    return verdict, time.perf_counter() - start


def verdicts_on_damage(model: Path, result: Path, rng: np.random.Generator) -> Counter[str]:
    """One damaged copy of each kind, if it runs and its outputs differ."""
    feeds = load_feeds(inputs_path(model))
    wanted = Session(result, "none").run(feeds)
    verdicts = Counter[str]()
    damaged = result.with_name("damaged.onnx")
    for ways in damages(onnx.load(result), rng).values():
        onnx.save(ways[rng.integers(len(ways))](), damaged)
        try:
            difference = worst_error(wanted, Session(damaged, "none").run(feeds))
        except Failure:
            continue
        if difference > LEAST_DIFFERENCE:
            verdicts[prove(model, damaged)[0]] += 1
    return verdicts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    selection.add_arguments(parser)
    tools.add_arguments(parser, ["onnxslim", "onnxsim", "onnxscript"])
    parser.add_argument("--no-damage", action="store_true", help="only the results as they are")
    args = parser.parse_args()
    proved: dict[str, list[float]] = {tool: [] for tool in (OURS, *args.peers)}
    table = Table(
        f"`prove` on each tool's result; {tools.versions(args.peers)}.", ["model", *proved]
    )
    models = selection.chosen_models(args)
    damaged = Counter[str]()
    rng = np.random.default_rng(0)
    for model in models:
        cells = [model.stem]
        for tool, times in proved.items():
            with tempfile.TemporaryDirectory() as folder:
                result = Path(folder, "result.onnx")
                own = ["--no-check", f"--inputs={inputs_path(model)}", *args.flags.split()]
                try:
                    tools.run_tool(tool, model, result, own if tool == OURS else [])
                except Failure as failure:
                    print(f"{model.stem}: {one_line(failure)}", file=sys.stderr)
                    cells.append("no result")
                    continue
                verdict, seconds = prove(model, result)
                cells.append(f"{verdict}, {seconds:.1f} s")
                times += [seconds] if verdict == "proved" else []
                if not args.no_damage:
                    damaged += verdicts_on_damage(model, result, rng)
        table.add_row(cells)
    print()
    for tool, times in proved.items():
        speed = (
            f", median {statistics.median(times):.1f} s, most {max(times):.1f} s" if times else ""
        )
        print(f"{tool}: {len(times)} of {len(models)} proved{speed}")
    print(f"damaged: {dict(damaged)}")
    return 1 if damaged["proved"] else 0


if __name__ == "__main__":
    sys.exit(main())
