"""How many built-in rules are exported, and whether all their tests pass under onnxscript."""

import argparse
import json
import sys
import tempfile
import unittest
from collections import Counter
from pathlib import Path

from bench import tools
from bench.program import onnxsat


def run_tests(folder: Path) -> unittest.TestResult:
    suite = unittest.defaultTestLoader.discover(str(folder), "*_test.py")
    return unittest.TextTestRunner(verbosity=0).run(suite)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rules", nargs="*", default=["all"], help="rules, groups or files")
    parser.add_argument("--out", type=Path, help="keep the exported files here")
    args = parser.parse_args()
    versions = tools.versions(["onnxscript", "onnxruntime"])
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.out or Path(scratch)
        text = onnxsat("export", *args.rules, "--to=onnxscript", folder, "--json=-", seconds=1800)
        result = run_tests(folder)
    rules = json.loads(text)["rules"]
    exported = [rule for rule in rules if rule["status"] == "exported"]
    for reason, count in Counter(rule["reason"] for rule in rules if rule["reason"]).most_common():
        print(f"{count:3} refused: {reason}")
    firing = sum(rule["firing_cases"] for rule in exported)
    near_misses = sum(rule["near_misses"] for rule in exported)
    failed = len(result.failures) + len(result.errors)
    print(
        f"export: {len(exported)} of {len(rules)} rules ({len(exported) / len(rules):.0%}); "
        f"{firing} firing cases and {near_misses} near misses, {failed} failed; {versions}"
    )
    return 0 if result.wasSuccessful() and result.testsRun == firing + near_misses else 1


if __name__ == "__main__":
    sys.exit(main())
