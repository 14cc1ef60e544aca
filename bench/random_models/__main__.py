"""Optimize seeded random models on each target in turn, and judge the results against float64.

A seed decides the model, its inputs and its options: `--first SEED --count 1` repeats a failure.
"""

import argparse
import os
import sys
from pathlib import Path

from bench.program import ROOT
from bench.random_models.campaign import run_campaign, summary


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument(
        "--failures", type=Path, default=ROOT / "build" / "random_models", metavar="FOLDER"
    )
    parser.add_argument(
        "--check", action="store_true", help="run the program's check, which must find nothing"
    )
    args = parser.parse_args()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # For the workers, which have a core each.
    seeds, verdicts = range(args.first, args.first + args.count), []
    for verdict in run_campaign(seeds, args.failures, args.jobs, check=args.check):
        verdicts.append(verdict)
        if verdict.explanation:
            print(verdict.explanation, flush=True)
    for line in summary(verdicts):
        print("random_models:", line)
    statuses = {verdict.status for verdict in verdicts}
    return 0 if "passed" in statuses and "failed" not in statuses else 1


if __name__ == "__main__":
    sys.exit(main())
