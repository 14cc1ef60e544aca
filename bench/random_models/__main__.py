"""Optimize seeded random models on each target in turn, and compare them in ONNX Runtime.

A seed decides the model, its inputs and its target: `--first SEED --count 1` repeats a failure.
"""

import argparse
import os
import sys
from pathlib import Path

from bench.program import ROOT
from bench.random_models.campaign import run_campaign


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument(
        "--failures", type=Path, default=ROOT / "build" / "random_models", metavar="FOLDER"
    )
    args = parser.parse_args()
    counts = {"passed": 0, "failed": 0, "skipped": 0}
    seeds = range(args.first, args.first + args.count)
    for verdict in run_campaign(seeds, args.failures, args.jobs):
        counts[verdict.status] += 1
        if verdict.explanation:
            print(verdict.explanation, flush=True)
    print("random_models:", ", ".join(f"{count} {status}" for status, count in counts.items()))
    return 0 if counts["passed"] and not counts["failed"] else 1


if __name__ == "__main__":
    sys.exit(main())
