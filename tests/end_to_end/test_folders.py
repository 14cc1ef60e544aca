"""`optimize` over a folder of models."""

import json
import os
import shutil
import signal
import subprocess
import time

import numpy as np
import onnx
import pytest

from bench.program import PROGRAM
from tests.end_to_end.small_models import normal
from tests.end_to_end.test_files import computes_product, contents, save_product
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


@pytest.fixture
def done_product(tmp_path):
    """A folder with one model and its weights, and the folder with its result."""
    zoo, out = tmp_path / "zoo", tmp_path / "out"
    zoo.mkdir()
    save_product(zoo / "m.onnx", data="weights")
    assert statuses(zoo, out) == ["optimized"]
    return zoo, out


def overwrite_unseen(path, data):
    """Leaves the size and the date as they were."""
    before = path.stat()
    assert len(data) == before.st_size
    path.write_bytes(data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_a_copied_folder_is_done_again_only_with_other_weights(done_product, tmp_path):
    zoo, out = done_product
    copy = shutil.copytree(zoo, tmp_path / "copy")
    assert statuses(copy, out) == ["skipped"]
    overwrite_unseen(copy / "weights", normal(64, 64, seed=1).tobytes())
    assert statuses(copy, out) == ["optimized"]
    assert computes_product(out / "m.onnx", seed=1)


def test_a_result_whose_data_was_damaged_is_done_again(done_product):
    zoo, out = done_product
    (data,) = out.glob("*.data")
    overwrite_unseen(data, bytes(data.stat().st_size))
    assert statuses(zoo, out) == ["optimized"]
    assert computes_product(out / "m.onnx")


def test_links_to_data_that_change_places_are_noticed(tmp_path):
    zoo, out = tmp_path / "zoo", tmp_path / "out"
    zoo.mkdir()
    graph = "(float[2,64] x) => (float[2,64] y) { a = MatMul(x, v) b = Relu(a) y = MatMul(b, w) }"
    path = save(zoo / "m.onnx", graph, v=(64, 64), w=(64, 64))
    onnx.save(onnx.load(path), path, save_as_external_data=True, all_tensors_to_one_file=False)
    (zoo / "v").rename(zoo / "1")
    (zoo / "w").rename(zoo / "2")
    for targets in ("12", "21"):
        for link, target in zip("vw", targets, strict=True):
            (zoo / link).unlink(missing_ok=True)
            (zoo / link).symlink_to(target)
        assert statuses(zoo, out) == ["optimized"]
        assert statuses(zoo, out) == ["skipped"]


def test_the_old_result_of_a_model_that_now_fails_is_set_aside(done_product):
    zoo, out = done_product
    assert statuses(zoo, out, "--outputs=mistyped", code=2) == ["error"]
    assert statuses(zoo, out) == ["skipped"]
    (out / "m.onnx.stale").write_text("somebody's")
    (zoo / "weights").write_bytes(b"")
    assert "is now" in run("optimize", zoo, out).stderr
    assert not (out / "m.onnx").exists()
    assert (out / "m.onnx.stale").read_text() == "somebody's"
    assert computes_product((out / "m.onnx.2.stale").rename(out / "back.onnx"))

    (out / "m.onnx").write_text("somebody's")
    assert "no result of this run" in run("optimize", zoo, out).stderr
    assert (out / "m.onnx").read_text() == "somebody's"


def test_a_result_whose_model_is_gone_is_named(done_product):
    zoo, out = done_product
    (zoo / "m.onnx").rename(zoo / "n.onnx")
    assert f"{out / 'm.onnx'} is the result of" in run("optimize", zoo, out, "--quiet").stderr


def test_a_record_of_version_1_still_tells_its_results(done_product):
    zoo, out = done_product
    record = out / "onnxsat-done.json"
    now = json.loads(record.read_text())["models"]["m.onnx"]
    stamp = f"0.1.0 9@9 1@1  {now['result_stamp'].split('#')[0]}"
    entry = {"stamp": stamp, "data": {}, "figures": now["figures"]}
    record.write_text(json.dumps({"version": 1, "models": {"m.onnx": entry, "n.onnx": entry}}))
    shutil.copy(zoo / "m.onnx", zoo / "n.onnx")
    (zoo / "m.onnx").write_bytes(b"")
    assert statuses(zoo, out, code=2) == ["error", "optimized"]
    assert (out / "m.onnx.stale").exists()
    assert statuses(zoo, out, code=2) == ["error", "skipped"]


@pytest.mark.parametrize(
    "name", ["zoo/m.onnx", "zoo/weights", "out/m.onnx", "out/onnxsat-done.json"]
)
def test_the_json_replaces_no_other_file_of_the_run(done_product, name, tmp_path):
    before = contents(tmp_path)
    assert run("optimize", *done_product, "--json", tmp_path / name).returncode == 2
    assert contents(tmp_path) == before


def test_a_result_never_replaces_another_models_data(done_product, tmp_path):
    zoo, _ = done_product
    (zoo / "store").mkdir()
    (zoo / "store" / "onnxsat-done.json").write_text('{"version": 1, "models": {}}')
    save_product(zoo / "n.onnx", data="store/m.onnx")
    before = contents(tmp_path)
    assert "would replace another input" in run("optimize", zoo, zoo / "store").stderr
    assert contents(tmp_path) == before


def test_parts_of_a_folder_may_be_done_at_once(zoo, tmp_path):
    out, listing = tmp_path / "out", tmp_path / "listing"
    assert run("optimize", zoo, out, "--list-models", listing).returncode == 0
    assert listing.read_text() == "text/Branches.ONNXTXT\ntwice.onnx\n"
    assert not out.exists()
    runs = []
    for number, name in enumerate(listing.read_text().split()):
        (part := tmp_path / f"part{number}").write_text(name + "\r\n")
        runs.append(subprocess.Popen([PROGRAM, "optimize", zoo, out, "--models", part, "--quiet"]))
    assert [process.wait() for process in runs] == [0, 0]
    assert statuses(zoo, out) == ["skipped", "skipped"]
    listing.write_text("../twice.onnx")
    assert "is no file within" in run("optimize", zoo, out, "--models", listing).stderr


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
    (out / "onnxsat-done.json").write_text('{"version": 3, "models": {}}')
    assert "not a record of version 1 or 2" in run("optimize", zoo, out).stderr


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
