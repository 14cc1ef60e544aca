"""Markdown tables that are printed a row at a time, and the machine that they were measured on."""

import os
import platform
from collections.abc import Iterable
from pathlib import Path


def machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return f"{names[0] if names else platform.machine()}, {len(os.sched_getaffinity(0))} cores"


class Table:
    def __init__(self, caption: str, columns: list[str]) -> None:
        self._lines: list[str] = []
        self._add(f"{caption} Measured on {machine()}.\n")
        self.add_row(columns)
        self.add_row(["---"] + ["---:"] * (len(columns) - 1))

    def add_row(self, cells: Iterable[str]) -> None:
        self._add(f"| {' | '.join(cells)} |")

    def save(self, path: Path) -> None:
        path.write_text("\n".join(self._lines) + "\n")

    def _add(self, line: str) -> None:
        self._lines.append(line)
        print(line, flush=True)
