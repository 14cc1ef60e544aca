"""Install an environment file with py-rattler, for machines that have no conda of any kind.

Usage: rattler_install.py ENVIRONMENT.yml PREFIX
"""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

import rattler
import yaml


async def install(environment: Path, prefix: Path) -> None:
    spec = yaml.safe_load(environment.read_text(encoding="utf-8"))
    channels = [name for name in spec["channels"] if name != "nodefaults"]
    packages = [entry for entry in spec["dependencies"] if isinstance(entry, str)]
    wheels = [w for entry in spec["dependencies"] if isinstance(entry, dict) for w in entry["pip"]]
    records = await rattler.solve(
        channels, packages, virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, show_progress=sys.stderr.isatty())
    if wheels:
        pip = [str(prefix / "bin" / "python"), "-m", "pip", "install", "--quiet"]
        subprocess.run([*pip, *wheels], check=True)


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1]), Path(sys.argv[2])))
    # Rattler's worker threads can crash the interpreter while it shuts down.
    os._exit(0)
