"""The wall time and peak memory of a whole command.

Linux counts a parent's memory at the time of the fork towards its child's peak. So the command
is started by this file run as a script, in a bare interpreter of about 12 MB.
"""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from typing import NamedTuple


class Usage(NamedTuple):
    seconds: float
    peak_bytes: int


def measure(command: Sequence[str | os.PathLike[str]]) -> Usage:
    """Raises CalledProcessError, with the command's output as `stderr`, if the command fails."""
    launcher = [sys.executable, "-I", "-S", __file__]
    done = subprocess.run([*launcher, *command], capture_output=True, text=True, check=True)
    seconds, peak_bytes = done.stdout.split()
    return Usage(float(seconds), int(peak_bytes))


def _launch(command: list[str]) -> int:
    start = time.perf_counter()
    child = os.posix_spawnp(
        command[0], command, os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, 2, 1)]
    )
    _, status, resources = os.wait4(child, 0)
    print(time.perf_counter() - start, resources.ru_maxrss * 1024)
    return os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    sys.exit(_launch(sys.argv[1:]))
