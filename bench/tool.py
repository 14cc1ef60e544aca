"""The time and peak memory of the whole `optimize --no-check` command, beside its peers'."""

import argparse
import shlex
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean

from bench import tools
from bench.corpus import selection
from bench.judge import Failure, one_line
from bench.report import Table
from bench.tools import OURS
from bench.usage import Usage


def fastest_run(tool: str, model: Path, flags: list[str], repeats: int) -> Usage:
    runs = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as folder:
            runs.append(tools.run_tool(tool, model, Path(folder, "result.onnx"), flags))
    return min(runs)


def advantage(ours: dict[Path, Usage], peer: str, theirs: dict[Path, Usage]) -> str:
    pairs = [(ours[model], theirs[model]) for model in ours if model in theirs]
    if not pairs:
        return f"no model in common with {peer}"
    speed = geometric_mean(their.seconds / our.seconds for our, their in pairs)
    memory = geometric_mean(our.peak_bytes / their.peak_bytes for our, their in pairs)
    return f"{speed:.1f}x {peer} in {memory:.2f} of its memory ({len(pairs)} models)"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    selection.add_arguments(parser)
    tools.add_arguments(parser, ["onnxslim", "onnxsim"])
    parser.add_argument("--repeats", type=int, default=3, help="the fastest run counts")
    args = parser.parse_args()
    if not args.peers:
        parser.error("--peers needs at least one")
    versions = tools.versions(args.peers)
    models = selection.chosen_models(args)

    usages: dict[str, dict[Path, Usage]] = {tool: {} for tool in (OURS, *args.peers)}
    table = Table(
        f"Wall time and peak resident memory, the fastest of {args.repeats} runs; {versions}.",
        ["model", *(f"{tool}, {unit}" for tool in usages for unit in ("s", "MB"))],
    )
    for model in models:
        cells = [model.stem]
        for tool, by_model in usages.items():
            flags = ["--no-check", *shlex.split(args.flags)] if tool == OURS else []
            try:
                usage = by_model[model] = fastest_run(tool, model, flags, args.repeats)
                cells += [f"{usage.seconds:.2f}", f"{usage.peak_bytes / 1e6:.0f}"]
            except Failure as failure:
                print(f"{model.stem}: {one_line(failure)}", file=sys.stderr)
                cells += ["failed", ""]
        table.add_row(cells)
    print("\ntool:", ", ".join(advantage(usages[OURS], p, usages[p]) for p in args.peers))
    return 0 if len(usages[OURS]) == len(models) else 1


if __name__ == "__main__":
    sys.exit(main())
