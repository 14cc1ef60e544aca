"""The build backend that pip calls. It leaves the work to ./dev, which fetches its own compiler."""

import os
import subprocess
import sys
from pathlib import Path

import project
from project import ROOT


def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: object = None
) -> str:
    return project.write_dist_info(Path(metadata_directory)).name


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: str | None = None
) -> str:
    if sys.platform != "linux":
        raise SystemExit("onnxsat builds on Linux only")
    # ./dev runs a pip of its own, and may need this Python to start with.
    environment = {k: v for k, v in os.environ.items() if k != "PIP_BUILD_TRACKER"}
    environment["PATH"] = f"{Path(sys.executable).parent}:{environment.get('PATH', os.defpath)}"
    command = ["bash", str(ROOT / "dev"), "package", "--wheel-only", "--out", wheel_directory]
    written = subprocess.check_output(command, env=environment, text=True)
    return Path(written.splitlines()[-1]).name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    """The committed tree."""
    stem = project.stem()
    path = Path(sdist_directory, f"{stem}.tar.gz").absolute()
    metadata = f"--add-virtual-file={stem}/PKG-INFO:{project.core_metadata()}"
    command = ["git", "archive", f"--prefix={stem}/", metadata, f"--output={path}", "HEAD"]
    subprocess.run(command, cwd=ROOT, check=True)
    return path.name
