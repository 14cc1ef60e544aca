"""Races the engine against egg on the workloads beside this file. Needs cargo on PATH.

Both sides read the same file and run on one thread. A time is the CPU time of the whole process,
and memory is its peak resident size. Exits with 1 if the final sizes differ or a goal is missed.
"""

import argparse
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from bench.report import Table

HERE = Path(__file__).resolve().parent
BUILD = HERE.parent.parent / "build"
WORKLOADS = {path.stem: path for path in sorted((HERE / "workloads").glob("*.txt"))}
GOAL = 3.0
# One iteration too many can ask for all the memory of the machine.
MAX_BYTES = 4 << 30
COLUMNS = ["workload", "e-nodes", "e-classes", "egg s", "ours s", "speed-up", "egg MB", "ours MB"]


class Run(NamedTuple):
    nodes: int
    classes: int
    seconds: float
    megabytes: float


def build() -> tuple[Path, Path]:
    """Returns egg's program and ours."""
    if shutil.which("cargo") is None:
        sys.exit("engine: building egg needs Rust's cargo on PATH")
    cargo = ["cargo", "build", "--quiet", "--release", "--target-dir", str(BUILD / "egg")]
    subprocess.run(cargo, cwd=HERE / "egg", stdout=sys.stderr, check=True)
    cmake = ["cmake", "--build", str(BUILD), "--target", "engine_race"]
    subprocess.run(cmake, stdout=sys.stderr, check=True)
    return BUILD / "egg" / "release" / "egg_race", BUILD / "bin" / "engine_race"


def run(program: Path, workload: Path) -> Run:
    with subprocess.Popen([program, workload], stdout=subprocess.PIPE) as child:
        resource.prlimit(child.pid, resource.RLIMIT_AS, (MAX_BYTES, MAX_BYTES))
        assert child.stdout is not None
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode != 0:
        sys.exit(f"engine: {program.name} ended with status {child.returncode} on {workload.stem}")
    sizes = json.loads(output)
    seconds = usage.ru_utime + usage.ru_stime
    return Run(sizes["nodes"], sizes["classes"], seconds, usage.ru_maxrss * 1024 / 1e6)


def race(programs: tuple[Path, Path], workload: Path, repeats: int) -> tuple[Run, Run]:
    """The fastest run of each program. They take turns, so that drift hits both alike."""
    rounds = [[run(program, workload) for program in programs] for _ in range(repeats)]
    sizes = {(each.nodes, each.classes) for runs in rounds for each in runs}
    if len(sizes) != 1:
        sys.exit(f"engine: {workload.stem} ends on different (e-nodes, e-classes): {sorted(sizes)}")
    egg, ours = (min(runs, key=lambda each: each.seconds) for runs in zip(*rounds, strict=True))
    return egg, ours


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--repeats", type=int, default=3, help="runs of each side (default 3)")
    arguments = parser.parse_args()
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    programs = build()
    table = Table(f"CPU time and peak memory, best of {arguments.repeats}.", COLUMNS)
    speed_ups = []
    misses = []
    for name in arguments.only:
        egg, ours = race(programs, WORKLOADS[name], arguments.repeats)
        speed_ups.append(egg.seconds / ours.seconds)
        sizes = [f"{ours.nodes:,}", f"{ours.classes:,}"]
        times = [f"{egg.seconds:.2f}", f"{ours.seconds:.2f}", f"{speed_ups[-1]:.1f}x"]
        table.add_row([name, *sizes, *times, f"{egg.megabytes:.0f}", f"{ours.megabytes:.0f}"])
        if ours.seconds > egg.seconds:
            misses.append(f"slower than egg on {name}")
        if ours.megabytes > egg.megabytes:
            misses.append(f"more memory than egg on {name}")
    mean = statistics.geometric_mean(speed_ups)
    if mean < GOAL:
        misses.append(f"below {GOAL}x in the geometric mean")
    print()
    for miss in misses:
        print(f"missed: {miss}")
    print(f"engine: {mean:.1f}x egg")
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
