"""Write a wheel and a relocatable tarball, each with the program, its libraries and licences."""

import argparse
import base64
import hashlib
import platform
import shutil
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

import project
from bundle import BundleError, add_cmake_package, make_bundle, oldest_glibc
from cpp_runtime import make_private
from project import ROOT


def write_tarball(bundle: Path, folder: Path) -> Path:
    def without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid = member.gid = 0
        member.uname = member.gname = ""
        return member

    path = folder / f"{project.stem()}-linux-{platform.machine()}.tar.gz"
    with tarfile.open(path, "w:gz", compresslevel=6) as archive:
        archive.add(bundle, project.stem(), filter=without_owner)
    return path


def record_line(file: Path, tree: Path) -> str:
    data = file.read_bytes()
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
    return f"{file.relative_to(tree)},sha256={digest},{len(data)}\n"


def write_wheel(bundle: Path, folder: Path) -> Path:
    major, minor = oldest_glibc(bundle)
    tag = f"py3-none-manylinux_{major}_{minor}_{platform.machine()}"
    tree = folder / "wheel"
    shutil.copytree(ROOT / "python", tree, ignore=shutil.ignore_patterns("__pycache__"))
    make_private(shutil.copytree(bundle, tree / "onnxsat" / "_bundle"))
    dist_info = project.write_dist_info(tree)
    (dist_info / "WHEEL").write_text(
        f"Wheel-Version: 1.0\nGenerator: onnxsat\nRoot-Is-Purelib: false\nTag: {tag}\n"
    )
    files = [
        file
        for top in (tree / "onnxsat", dist_info)
        for file in sorted(top.rglob("*"))
        if file.is_file()
    ]
    record = dist_info / "RECORD"
    lines = [record_line(file, tree) for file in files]
    record.write_text("".join(lines) + f"{record.relative_to(tree)},,\n", "utf-8")

    path = folder / f"{project.stem()}-{tag}.whl"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for file in (*files, record):
            archive.write(file, file.relative_to(tree))
    return path


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev package", description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "dist", metavar="FOLDER")
    parser.add_argument("--build", type=Path, default=ROOT / "build", metavar="FOLDER")
    parser.add_argument("--wheel-only", action="store_true")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=args.out) as scratch:
        bundle = Path(scratch, "bundle")
        try:
            make_bundle(args.build / "bin" / "onnxsat", Path(sys.prefix).resolve(), bundle)
            made = [write_wheel(bundle, Path(scratch))]
            if not args.wheel_only:
                add_cmake_package(args.build, bundle)
                made.append(write_tarball(bundle, Path(scratch)))
        except BundleError as error:
            print(f"package: {error}", file=sys.stderr)
            return 1
        for file in made:
            print(file.replace(args.out / file.name))
    return 0


if __name__ == "__main__":
    sys.exit(main())
