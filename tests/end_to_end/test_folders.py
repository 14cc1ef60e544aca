"""`optimize` over a folder of models."""

import json
import shutil
import signal
import subprocess
import time

import numpy as np
import onnx
import pytest

from bench.program import PROGRAM
from tests.end_to_end.test_optimize import EXAMPLE, optimize, run, save


@pytest.fixture
def zoo(tmp_path):
    folder = tmp_path / "zoo"
    (folder / "text").mkdir(parents=True)
    shutil.copy(EXAMPLE, folder / "text" / "Branches.ONNXTXT")
    save(folder / "twice.onnx", "(float[n,4] x) => (float[n,4] y) { a = Relu(x) y = Relu(a) }")
    (folder / "notes.txt").write_text("not a model")
    return folder


def statuses(source, target, *options, code=0):
    done = run("optimize", source, target, "--json", "-", *options)
    assert done.returncode == code, done.stderr
    return [model["status"] for model in json.loads(done.stdout)["models"]]


def test_a_bad_model_is_reported_and_the_rest_are_done_as_alone(zoo, tmp_path):
    (zoo / "corrupt.onnx").write_bytes(b"\x08\x07\x3a\xff")
    out = tmp_path / "new" / "out"
    done = run("optimize", zoo, out, "--jobs", 3, "--dim", "batch=2")
    assert done.returncode == 2
    assert f"error: {zoo / 'corrupt.onnx'}: " in done.stderr
    rows = [line.split()[:5] for line in done.stdout.splitlines()[1:4]]
    assert rows == [
        ["corrupt.onnx", "error"],
        ["text/Branches.ONNXTXT", "optimized", "10", "->", "5"],
        ["twice.onnx", "optimized", "2", "->", "1"],
    ]
    assert not (out / "corrupt.onnx").exists()
    optimize(EXAMPLE, tmp_path / "alone.onnxtxt", "--dim", "batch=2")
    assert (out / "text/Branches.ONNXTXT").read_text() == (tmp_path / "alone.onnxtxt").read_text()
    assert statuses(zoo, out, "--dim", "batch=2", code=2) == ["error", "skipped", "skipped"]


def test_a_model_is_done_again_when_anything_behind_it_changes(zoo):
    out = zoo / "out"
    assert statuses(zoo, out) == ["optimized", "optimized"]
    assert statuses(zoo, out, "--jobs=2", "--quiet") == ["skipped", "skipped"]
    (out / "twice.onnx").unlink()
    assert statuses(zoo, out) == ["skipped", "optimized"]
    save(zoo / "twice.onnx", "(float[n,4] x) => (float[n,4] y) { y = Neg(x) }")
    assert statuses(zoo, out) == ["skipped", "optimized"]
    np.savez(zoo / "twice.inputs.npz", x=np.ones((3, 4), np.float32))
    assert statuses(zoo, out) == ["skipped", "optimized"]
    assert statuses(zoo, out, "--target=gpu") == ["optimized", "optimized"]


def test_a_model_is_done_again_when_external_data_changes(tmp_path):
    zoo, out = tmp_path / "zoo", tmp_path / "out"
    zoo.mkdir()
    path = save(
        zoo / "m.onnx", "(float[2,64] x) => (float[2,64] y) { y = MatMul(x, w) }", w=(64, 64)
    )
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights")
    assert statuses(zoo, out) == ["optimized"]
    assert statuses(zoo, out) == ["skipped"]

    retrained = np.arange(64 * 64, dtype=np.float32).tobytes()
    (zoo / "weights").write_bytes(retrained)
    assert statuses(zoo, out) == ["optimized"]
    assert onnx.load(out / "m.onnx").graph.initializer[0].raw_data == retrained

    for written in out.glob("m.onnx?*"):
        written.unlink()
    assert statuses(zoo, out) == ["optimized"]
    assert statuses(zoo, zoo) == ["optimized"]
    assert statuses(zoo, zoo) == ["skipped"]


def test_a_folder_may_be_replaced_in_place(zoo):
    assert statuses(zoo, zoo) == ["optimized", "optimized"]
    assert statuses(zoo, zoo) == ["skipped", "skipped"]


def test_the_inputs_beside_a_model_are_used(zoo, tmp_path):
    np.savez(zoo / "twice.inputs.npz", x=np.ones((3, 5), np.float32))
    done = run("optimize", zoo, tmp_path / "out")
    assert done.returncode == 2
    assert "twice.onnx: --inputs: 'x' is float[3, 5]" in done.stderr


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("--explain", "one model"),
        ("--inputs=a.npz", "NAME.inputs.npz"),
        ("--target=gpus", "did you mean 'gpu'"),
    ],
)
def test_a_wrong_option_stops_the_run_before_any_work(zoo, tmp_path, option, words):
    done = run("optimize", zoo, tmp_path / "out", option)
    assert done.returncode == 2
    assert done.stderr.count(words) == 1
    assert not (tmp_path / "out").exists()


def test_an_empty_folder_and_a_foreign_record_are_errors(zoo, tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    assert "no .onnx" in run("optimize", out, tmp_path / "other").stderr
    (out / "onnxsat-done.json").write_text('{"version": 2, "models": {}}')
    assert "not a record of version 1" in run("optimize", zoo, out).stderr


def test_an_interrupted_run_leaves_no_scraps_and_goes_on_later(tmp_path):
    zoo, out = tmp_path / "zoo", tmp_path / "out"
    zoo.mkdir()
    for number in range(30):
        shutil.copy(EXAMPLE, zoo / f"{number:02}.onnxtxt")
    command = [PROGRAM, "optimize", zoo, out, "--jobs=2", "--quiet"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        while process.poll() is None and not (out / "onnxsat-done.json").exists():
            time.sleep(0.002)
        process.terminate()
        process.stdout.read()  # It ends when the workers have.
    assert process.returncode == -signal.SIGTERM
    assert not list(out.glob(".*"))
    assert set(statuses(zoo, out, "--jobs=2")) == {"skipped", "optimized"}


@pytest.mark.parametrize("nested", [True, False])
def test_a_result_never_replaces_another_input(zoo, nested):
    other = zoo / "zoo" / "twice.onnx"
    other.parent.mkdir()
    save(other, "(float[n,4] x) => (float[n,4] y) { y = Neg(x) }")
    before = [path.read_bytes() for path in (zoo / "twice.onnx", other)]
    done = run("optimize", zoo, other.parent if nested else zoo.parent)
    assert done.returncode == 2
    assert "would replace another input" in done.stderr
    assert [path.read_bytes() for path in (zoo / "twice.onnx", other)] == before


def test_earlier_results_and_attribute_files_are_not_models(zoo):
    (zoo / "._twice.onnx").write_bytes(b"\x00\x05\x16\x07")
    assert statuses(zoo, zoo / "first") == ["optimized", "optimized"]
    assert statuses(zoo, zoo / "second") == ["optimized", "optimized"]


def test_a_dimension_that_no_model_has_is_named(zoo, tmp_path):
    done = run("optimize", zoo, tmp_path / "out", "--dim=n=2", "--dim=bacth=2")
    assert "no model has a dynamic dimension 'bacth'" in done.stderr
    assert "dimension 'n'" not in done.stderr
