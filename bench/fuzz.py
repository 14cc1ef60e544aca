"""Fuzz the parsers under the sanitizers, each from seeds made of the project's own files."""

import argparse
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.program import ROOT, onnxsat
from bench.random_models.generate import generate

PROGRAMS = ROOT / "build" / "sanitizers" / "bin"
# What was found so far stays here, so that each run goes on from the last.
WORK = ROOT / "build" / "fuzz"


def files(*patterns: str) -> list[bytes]:
    return [path.read_bytes() for pattern in patterns for path in sorted(ROOT.glob(pattern))]


def single_rules() -> list[bytes]:
    return [rule for text in files("rules/library/*.rules") for rule in text.split(b"\n\n")]


def dumped_egraphs() -> Iterable[bytes]:
    with TemporaryDirectory() as scratch:
        dump = Path(scratch, "egraph.json")
        for model in sorted(ROOT.glob("examples/parallel_gemm/*.after.onnxtxt")):
            onnxsat("optimize", model, Path(scratch, "out.onnx"), "--dump-egraph", dump)
            yield dump.read_bytes()


SEEDS: dict[str, Callable[[], Iterable[bytes]]] = {
    "model_bytes": lambda: (generate(seed).model.SerializeToString() for seed in range(100)),
    "model_text": lambda: files("examples/**/*.onnxtxt", "tests/**/*.onnxtxt"),
    "npz": lambda: files("tests/**/*.npz"),
    "rules": single_rules,
    "profile": lambda: files("cost/profiles/*.json"),
    "egraph_json": dumped_egraphs,
}


def fuzz(name: str, seconds: int) -> bool:
    corpus = WORK / name
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS[name]()):
        (corpus / f"seed{number}").write_bytes(seed)
    limits = [
        f"-max_total_time={seconds}",
        "-timeout=25",
        "-max_len=32768",
        "-seed=1",
        "-print_funcs=0",
    ]
    done = subprocess.run(
        [PROGRAMS / f"{name}_fuzzer", *limits, f"-artifact_prefix={WORK}/{name}-", corpus],
        capture_output=True,
        text=True,
        errors="replace",
    )
    runs = re.search(r"^Done (\d+) runs", done.stderr, re.M)
    if done.returncode == 0 and runs:
        print(f"{name}: {int(runs[1]):,} inputs, no fault", flush=True)
        return True
    report = re.sub(r"(?m)^#\d+\s.*\n", "", done.stderr)  # Without the lines of progress.
    print(f"{name}: FAULT\n{report}", flush=True)
    return False


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("--seconds", type=int, default=600, help="for each parser")
    parser.add_argument("--only", nargs="+", choices=SEEDS, default=list(SEEDS))
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    args = parser.parse_args()
    with ThreadPoolExecutor(args.jobs) as pool:
        clean = list(pool.map(lambda name: fuzz(name, args.seconds), args.only))
    return 0 if all(clean) else 1


if __name__ == "__main__":
    sys.exit(main())
