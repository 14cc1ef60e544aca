"""What `audit` finds in other optimizers, and that it finds nothing in `cp` and in onnxsat.

Each finding is confirmed apart from onnxsat: the tool runs again, and Python judges its result.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import onnx

from bench import tools
from bench.inference import Session, load_feeds, worst_error
from bench.judge import Failure, fed_inputs, load_valid, require
from bench.program import ROOT, run_program
from bench.report import Table
from bench.tools import OURS

_ONNXRUNTIME = """
import sys, onnxruntime as ort
options = ort.SessionOptions()
options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
options.optimized_model_filepath = sys.argv[2]
options.intra_op_num_threads = 1
ort.InferenceSession(sys.argv[1], options, ["CPUExecutionProvider"])
"""
COMMANDS = {"cp": ["cp"], **tools.COMMANDS, "onnxruntime": [sys.executable, "-c", _ONNXRUNTIME]}
SOUND = ("cp", OURS)


def shows_again(tool: str, finding: dict[str, Any]) -> bool:
    """Whether the model is valid, and the tool fails on it in the way that was reported."""
    before, feeds = Path(finding["before"]), load_feeds(Path(finding["inputs"]))
    try:
        load_valid(before)
        wanted = Session(before).run(feeds)
    except Failure:
        return False
    with tempfile.TemporaryDirectory() as folder:
        after = Path(folder, "after.onnx")
        done = subprocess.run([*COMMANDS[tool], before, after], capture_output=True, timeout=300)
        if done.returncode != 0 or not after.exists():
            return bool(finding["kind"] == "crash")
        try:
            session = Session(after)
            kept = {given.name for given in fed_inputs(onnx.load(after))}
            got = session.run({name: array for name, array in feeds.items() if name in kept})
        except Failure:
            return bool(finding["kind"] == "invalid")
    return bool(finding["kind"] == "wrong" and worst_error(wanted, got) > 1e-3)


def audit(tool: str, folder: Path, flags: list[str]) -> dict[str, Any]:
    command = shlex.join([*COMMANDS[tool], "{in}", "{out}"])
    done = run_program("audit", "--run", command, folder / tool, "--json=-", *flags, seconds=7200)
    require(done.returncode in (0, 1, 3), done.stderr)
    report: dict[str, Any] = json.loads(done.stdout)
    return report


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tools", nargs="+", choices=COMMANDS, default=list(COMMANDS))
    parser.add_argument("--flags", default="", help="more options: --flags='--seed 1'")
    parser.add_argument("--out", type=Path, default=ROOT / "build" / "audit")
    args = parser.parse_args()
    peers = [tool for tool in args.tools if tool not in SOUND]
    table = Table(
        f"Audits with {tools.versions(sorted({*peers, 'onnxruntime'}))}.",
        ["tool", "models", "changed", "seconds", "CPU seconds", "findings", "confirmed"],
    )
    lines, confirmed, false_alarms = [], 0, 0
    for tool in args.tools:
        start = os.times()
        report = audit(tool, args.out, shlex.split(args.flags))
        end = os.times()
        seconds = [round(end.elapsed - start.elapsed), round(sum(end[2:4]) - sum(start[2:4]))]
        findings = report["findings"]
        again = [shows_again(tool, finding) for finding in findings]
        cells = [tool, report["models"], report["changed"], *seconds, len(findings), sum(again)]
        table.add_row(map(str, cells))
        for finding, is_confirmed in zip(findings, again, strict=True):
            doubt = "" if is_confirmed else " (not confirmed)"
            lines.append(f"{tool}: {finding['kind']}{doubt}: {finding['report']}")
        confirmed += 0 if tool in SOUND else sum(again)
        false_alarms += len(findings) if tool in SOUND else 0
    print("", *lines, sep="\n")
    print(f"audit: {confirmed} confirmed findings in peers, {false_alarms} in cp and onnxsat")
    return 1 if false_alarms else 0


if __name__ == "__main__":
    sys.exit(main())
