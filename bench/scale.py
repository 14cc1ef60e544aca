"""How the time and memory of `optimize --no-check` grow with the graph and with the weights.

Exits with 1 if ten times the nodes take more than 15 times the time or memory, or if the heavy
model takes more than 1.3 times its size in memory.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import onnx

from bench.judge import Failure, one_line
from bench.large_models import write_deep, write_heavy, write_wide
from bench.report import Table
from bench.tools import OURS, run_tool
from bench.usage import Usage

MAX_GROWTH = 15
MAX_MEMORY_PER_BYTE = 1.3


def count_nodes(model: Path) -> int:
    return len(onnx.load(model, load_external_data=False).graph.node)


def measure(name: str, write: Callable[[Path], None], table: Table) -> tuple[Usage, int]:
    """What optimizing the model takes, and its size in bytes."""
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, f"{name}.onnx"), Path(folder, "result.onnx")
        write(source)
        size = sum(file.stat().st_size for file in Path(folder).iterdir())
        usage = run_tool(OURS, source, result, ["--no-check"])
        nodes = [f"{count_nodes(model):,}" for model in (source, result)]
    costs = [f"{usage.seconds:.2f}", f"{usage.peak_bytes / 1e6:,.0f}"]
    table.add_row([name, f"{size / 1e6:,.1f}", *nodes, *costs])
    return usage, size


def growth(name: str, write: Callable[[Path, int], None], nodes: int, table: Table) -> list[float]:
    """The factors by which time and memory grow from a tenth of the nodes to all."""
    small, _ = measure(name, lambda path: write(path, nodes // 10), table)
    large, _ = measure(name, lambda path: write(path, nodes), table)
    return [large.seconds / small.seconds, large.peak_bytes / small.peak_bytes]


def run(nodes: int, gigabytes: float) -> int:
    columns = ["model", "size, MB", "nodes", "nodes after", "time, s", "peak memory, MB"]
    table = Table("One run of `optimize --no-check` each.", columns)
    deep = growth("deep", write_deep, nodes, table)
    wide = growth("wide", write_wide, nodes, table)
    time, memory = map(max, deep, wide)
    line = f"scale: 10x the nodes take {time:.1f}x the time and {memory:.1f}x the memory"
    good = max(time, memory) <= MAX_GROWTH
    if gigabytes > 0:
        usage, size = measure("heavy", lambda path: write_heavy(path, gigabytes * 1e9), table)
        line += f"; a {size / 1e9:.1f} GB model takes {usage.peak_bytes / size:.2f}x its size"
        good = good and usage.peak_bytes <= MAX_MEMORY_PER_BYTE * size
    print(f"\n{line}")
    return 0 if good else 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=100_000, help="in the larger graphs")
    parser.add_argument("--gigabytes", type=float, default=3, help="of the heavy model; 0 for none")
    args = parser.parse_args()
    try:
        return run(args.nodes, args.gigabytes)
    except Failure as failure:
        print(f"\nscale: {one_line(failure)}")
        return 1


if __name__ == "__main__":
    sys.exit(main())
