"""A folder that runs wherever it is put: the program, its libraries and their licences.

It needs nothing of the machine but the C library. The program's search path becomes
$ORIGIN/../lib, as an RPATH and not a RUNPATH, so that it also holds for the libraries' own
libraries and comes before LD_LIBRARY_PATH.
"""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from project import ROOT

# Their code is in the program, although no library of theirs need be.
COMPILED_IN = ("cli11", "fmt", "libboost-headers", "nlohmann_json", "xxhash")
C_LIBRARY = re.compile(r"(libc|libm|libdl|libpthread|librt|libutil|libresolv|ld-linux.*)\.so\.\d+")
# That of the sysroot in environment.yml. A build's symbols may be older, but it is tested on this.
SUPPORTED_GLIBC = (2, 28)

Package = dict[str, Any]


class BundleError(Exception):
    pass


def run_tool(*command: str | Path) -> str:
    environment = {k: v for k, v in os.environ.items() if not k.startswith("LD_")}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    if done.returncode != 0:
        raise BundleError(f"{command[0]} {command[-1]}: {done.stderr.strip()}")
    return done.stdout


def libraries_within(program: Path, folder: Path) -> dict[str, Path]:
    """What the program loads, by name; all but the C library must lie in the folder."""
    libraries = {}
    for name, place in re.findall(
        r"(\S+) => (.+?)(?: \(0x\w+\))?$", run_tool("ldd", program), re.M
    ):
        if C_LIBRARY.fullmatch(Path(name).name):
            continue
        libraries[name] = Path(place).resolve()
        if not libraries[name].is_relative_to(folder.resolve()):
            raise BundleError(f"{program} needs {name} from outside {folder}: {place}")
    return libraries


def _packages_behind(libraries: Iterable[Path], prefix: Path) -> list[Package]:
    unclaimed = {str(library.relative_to(prefix)) for library in libraries}
    packages = []
    for record in sorted(prefix.glob("conda-meta/*.json")):
        package = json.loads(record.read_text("utf-8"))
        if package["name"] in COMPILED_IN or not unclaimed.isdisjoint(package["files"]):
            unclaimed.difference_update(package["files"])
            packages.append(package)
    if unclaimed:
        raise BundleError(f"no package, and so no licence, is known for {sorted(unclaimed)}")
    return packages


def _copy_licences(package: Package, prefix: Path, target: Path) -> None:
    cached = Path(package.get("extracted_package_dir") or prefix, "info", "licenses")
    installed = [prefix / name for name in package["files"] if name.startswith("share/licenses/")]
    if cached.is_dir():
        shutil.copytree(cached, target)
    elif installed:
        target.mkdir()
        for file in installed:
            shutil.copy(file, target)
    else:
        raise BundleError(
            f"the licence of {package['name']} is no longer in the package cache; "
            "remove .env/ and try again"
        )


def _write_licences(packages: list[Package], prefix: Path, folder: Path) -> None:
    folder.mkdir()
    lines = ["This bundle carries code from these conda-forge packages.\n"]
    for package in packages:
        _copy_licences(package, prefix, folder / package["name"])
        lines.append(f"{package['name']} {package['version']}: {package['license']}")
    (folder / "README.txt").write_text("\n".join(lines) + "\n", "utf-8")
    for own in ROOT.glob("LICENSE*"):
        shutil.copy(own, folder)


def _make_relocatable(binary: Path) -> None:
    run_tool("strip", binary)
    run_tool("patchelf", "--remove-rpath", binary)
    run_tool("patchelf", "--force-rpath", "--set-rpath", "$ORIGIN/../lib", binary)


def make_bundle(program: Path, prefix: Path, folder: Path) -> None:
    """Fill `folder` with bin/, lib/ and licenses/; `prefix` is the environment it was built in."""
    libraries = libraries_within(program, prefix)
    copied = folder / "bin" / "onnxsat"
    copied.parent.mkdir(parents=True)
    shutil.copy(program, copied)
    _make_relocatable(copied)
    (folder / "lib").mkdir()
    for name, library in libraries.items():
        shutil.copy(library, folder / "lib" / name)
    libraries_within(copied, folder)
    _write_licences(_packages_behind(libraries.values(), prefix), prefix, folder / "licenses")


def add_cmake_package(build: Path, folder: Path) -> None:
    """Add our own libraries to a bundle, with their headers and what find_package reads."""
    run_tool("cmake", "--install", build, "--component", "sdk", "--prefix", folder)
    library = (folder / "lib" / "libonnxsat.so").resolve()
    _make_relocatable(library)
    libraries_within(library, folder)


def oldest_glibc(folder: Path) -> tuple[int, int]:
    """The oldest C library that a bundle runs on."""
    needs = run_tool("readelf", "--version-info", *folder.glob("bin/*"), *folder.glob("lib/*"))
    versions = [(int(a), int(b)) for a, b in re.findall(r"GLIBC_(\d+)\.(\d+)", needs)]
    return max([SUPPORTED_GLIBC, *versions])
