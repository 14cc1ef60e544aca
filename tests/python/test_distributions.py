"""The wheel, the tarball and `pip install` of a git URL, each used from outside the checkout."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import onnx
import pytest

import build_backend
import project
from bench.program import PROGRAM, ROOT
from bundle import BundleError, libraries_within

BARE = {"PATH": os.defpath}
FROM_PYTHON = """
import onnx, onnxsat
print(len(onnxsat.optimize(onnx.load("in.onnx")).model.graph.node))
"""


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    script = ROOT / "packaging" / "distributions.py"
    subprocess.run([sys.executable, script, "--out", folder], check=True)
    return folder


@pytest.fixture
def elsewhere(tmp_path, wasteful):
    onnx.save(wasteful, tmp_path / "in.onnx")
    return tmp_path


def assert_command_optimizes(command, folder):
    subprocess.run([command, "optimize", "in.onnx", "out.onnx"], cwd=folder, env=BARE, check=True)
    assert len(onnx.load(folder / "out.onnx").graph.node) == 1


def assert_installs_and_optimizes(requirement, folder):
    venv = folder / "venv"
    python = venv / "bin" / "python"
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", requirement], check=True)
    (program,) = venv.glob("lib/*/site-packages/onnxsat/_bundle/bin/onnxsat")
    assert libraries_within(program, venv)
    assert_command_optimizes(venv / "bin" / "onnxsat", folder)
    assert subprocess.check_output([python, "-c", FROM_PYTHON], cwd=folder, env=BARE) == b"1\n"


@pytest.mark.slow
def test_the_wheel_gives_a_command_and_a_module(dist, elsewhere):
    (wheel,) = dist.glob("*manylinux*.whl")
    assert_installs_and_optimizes(wheel, elsewhere)


@pytest.mark.slow
def test_the_wheel_is_for_glibc_2_28_and_auditwheel_agrees(dist):
    (wheel,) = dist.glob("*.whl")
    assert wheel.name.endswith(f"-manylinux_2_28_{platform.machine()}.whl")
    shown = subprocess.check_output([sys.executable, "-m", "auditwheel", "show", wheel], text=True)
    oldest = re.search(r'following\s+platform\s+tag:\s+"manylinux_2_(\d+)_', shown)
    assert oldest and int(oldest[1]) <= 28, shown


@pytest.fixture(scope="module")
def bundle(dist):
    (tarball,) = dist.glob("*.tar.gz")
    with tarfile.open(tarball) as archive:
        archive.extractall(dist / "a b", filter="data")
    return dist / "a b" / project.stem()


def assert_a_cmake_project_uses(prefix, folder, environment):
    source = shutil.copytree(ROOT / "examples" / "cmake_project", folder / "project")
    cmake = shutil.which("cmake")
    found = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_MAKE_PROGRAM={shutil.which('ninja')}"]
    for arguments in (["-S", source, "-B", "made", "-G", "Ninja", *found], ["--build", "made"]):
        subprocess.run([cmake, *arguments], cwd=folder, env=environment, check=True)

    def output_of(*command):
        return subprocess.check_output(command, cwd=folder, env=BARE, text=True)

    assert output_of("made/optimize_model", "in.onnx", "out.onnx").endswith(
        " 1 operators, checked\n"
    )
    assert len(onnx.load(folder / "out.onnx").graph.node) == 1
    assert output_of("made/simplify_logic") == "rain\n"


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("c++", path=os.defpath), reason="the system has no compiler")
def test_the_systems_compiler_uses_the_tarballs_cmake_package(bundle, elsewhere):
    assert_a_cmake_project_uses(bundle, elsewhere, BARE)


@pytest.mark.slow
def test_cmake_installs_the_program_and_the_package(elsewhere):
    prefix = elsewhere / "installed"
    subprocess.run(["cmake", "--install", ROOT / "build", "--prefix", prefix], check=True)
    assert_command_optimizes(prefix / "bin" / "onnxsat", elsewhere)
    (elsewhere / "out.onnx").unlink()
    assert_a_cmake_project_uses(prefix, elsewhere, os.environ)


@pytest.mark.slow
def test_the_tarball_runs_wherever_it_is_unpacked(bundle, elsewhere):
    assert "libonnxruntime.so.1" in libraries_within(bundle / "bin" / "onnxsat", bundle)
    for package in ("onnxruntime-cpp", "libonnx", "libprotobuf", "libz3", "highs", "libstdcxx"):
        assert any((bundle / "licenses" / package).iterdir())
    assert_command_optimizes(bundle / "bin" / "onnxsat", elsewhere)


@pytest.fixture(scope="module")
def wheels_bundle(dist):
    (wheel,) = dist.glob("*.whl")
    shutil.unpack_archive(wheel, dist / "wheel", "zip")
    return dist / "wheel" / "onnxsat" / "_bundle"


@pytest.mark.slow
@pytest.mark.parametrize("package", ["bundle", "wheels_bundle"])
def test_the_program_runs_on_glibc_2_28(package, request, elsewhere):
    """The compiler's sysroot holds that release, loader and all."""
    bundle = request.getfixturevalue(package)
    (libc,) = Path(sys.prefix).glob("*/sysroot/lib64/libc-2.28.so")
    loader = [libc.with_name("ld-2.28.so"), "--inhibit-cache", "--library-path", libc.parent]
    program = bundle / "bin" / "onnxsat"
    loaded = subprocess.check_output([*loader, "--list", program], env=BARE, text=True)
    for path in re.findall(r"=> (.+) \(0x", loaded):
        assert path.startswith((str(bundle), str(libc.parent))), loaded
    command = [*loader, program, "optimize", "in.onnx", "out.onnx", "--json", "-"]
    report = json.loads(subprocess.check_output(command, cwd=elsewhere, env=BARE))
    assert (report["nodes"]["after"], report["check"]["status"]) == (1, "passed")


@pytest.mark.from_source
def test_pip_installs_a_git_url(elsewhere):
    assert_installs_and_optimizes(f"git+file://{ROOT}", elsewhere)


def test_a_library_from_elsewhere_is_noticed(tmp_path):
    with pytest.raises(BundleError, match="from outside"):
        libraries_within(PROGRAM, tmp_path)


def test_the_metadata_has_the_programs_version_and_the_extras(tmp_path):
    name = build_backend.prepare_metadata_for_build_wheel(str(tmp_path))
    metadata = (tmp_path / name / "METADATA").read_text()
    for extra, package in (("dask", "distributed"), ("openvino", "openvino")):
        assert f"Provides-Extra: {extra}\n" in metadata
        assert re.search(rf'Requires-Dist: {package}\S*; extra == "{extra}"', metadata)
    assert project.version() in subprocess.check_output([PROGRAM, "--version"], text=True)
