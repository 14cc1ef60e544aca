"""No file is lost, and an output is whole or an error."""

import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from bench.inference import Session
from bench.program import PROGRAM, ROOT
from tests.end_to_end.small_models import normal, parse
from tests.end_to_end.test_optimize import optimize, run

X = {"x": normal(1, 64)}
FULL = Path("/dev/full")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def product(seed=0):
    graph = "g (float[1,64] x) => (float[1,64] y) { p = MatMul(x, w) y = Mul(p, s) }"
    return parse(graph, w=normal(64, 64, seed=seed), s=np.float32(3))


def save_product(path, seed=0, data=None):
    onnx.save(product(seed), path, save_as_external_data=data is not None, location=data)


def computes_product(model, seed=0):
    model = onnx.load_from_string(model) if isinstance(model, bytes) else onnx.load(model)
    (y,) = Session(model, "all").run(X)
    return np.allclose(y, X["x"] @ normal(64, 64, seed=seed) * 3, atol=1e-3)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def call(*words, **streams):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    return subprocess.run([PROGRAM, *words], timeout=120, check=False, **streams)


@pytest.fixture
def stdout_link(tmp_path):
    """Stands in for /dev/stdout, which a fault could destroy."""
    (tmp_path / "descriptors").symlink_to("/proc/self/fd")
    (tmp_path / "stdout").symlink_to("descriptors/1")
    save_product("a.onnx")
    yield "stdout"
    assert (tmp_path / "stdout").is_symlink()


def test_a_backup_survives_optimizing_in_place_and_its_data_is_named(tmp_path):
    save_product("source.onnx", data="weights")
    optimize("source.onnx", "model.onnx", "--disable", "all")
    shutil.copy("model.onnx", "backup.onnx")
    (old_data,) = tmp_path.glob("model.onnx.*.data")
    done = run("optimize", "model.onnx", "model.onnx")
    assert f"{old_data.name} is no longer used by model.onnx" in done.stderr
    assert computes_product("backup.onnx") and computes_product("model.onnx")
    assert "no longer used" not in run("optimize", "source.onnx", "model.onnx").stderr


def test_runs_at_once_leave_a_whole_output(tmp_path):
    for seed in (0, 1):
        save_product(f"{seed}.onnx", seed, data=f"{seed}.data")

    def write(seed):
        return run("optimize", f"{seed}.onnx", "out.onnx", "--no-check").returncode

    with ThreadPoolExecutor(4) as executor:
        assert list(executor.map(write, [0, 1] * 4)) == [0] * 8
    assert computes_product("out.onnx", 0) or computes_product("out.onnx", 1)
    assert len(list(tmp_path.glob("out.onnx.*.data"))) == 2
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize(
    "words",
    [
        "optimize a.onnx w.json",
        "optimize a.onnx link",
        "optimize a.onnx out.onnx --json w.json",
        "optimize a.onnx out.onnx --report w.json",
        "optimize a.onnx out.onnx --dump-egraph w.json",
        "optimize a.onnx x.npz --inputs x.npz",
        "optimize a.onnx profile --target profile",
        "check a.onnx a.onnx --json w.json",
        "cost a.onnx --json w.json",
        "compare a.onnx --report w.json",
        "prove a.onnx a.onnx --smtlib w.json",
    ],
)
def test_no_output_replaces_a_file_that_the_run_reads(words, tmp_path):
    save_product("a.onnx", data="w.json")
    Path("link").symlink_to("w.json")
    np.savez("x.npz", **X)
    shutil.copy(ROOT / "cost" / "profiles" / "generic.json", "profile")
    before = contents(tmp_path)
    done = run(*words.split())
    assert done.returncode == 2
    assert "this run reads it" in done.stderr
    assert contents(tmp_path) == before


def test_a_variant_does_not_replace_the_input():
    shutil.copy(ROOT / "examples" / "branches.onnxtxt", "m.1.onnxtxt")
    done = run("optimize", "m.1.onnxtxt", "m.onnxtxt", "--variants=1", "--no-check")
    assert done.returncode == 2
    assert "m.1.onnxtxt: cannot write it: this run reads it" in done.stderr


def test_an_ordinary_link_is_replaced_and_its_target_left():
    save_product("a.onnx")
    save_product("blob", seed=1)
    Path("out.onnx").symlink_to("blob")
    optimize("a.onnx", "out.onnx")
    assert computes_product("out.onnx") and computes_product("blob", seed=1)


def test_a_piped_model_is_not_mixed_with_the_summary(stdout_link):
    done = call("optimize", "a.onnx", stdout_link)
    assert computes_product(done.stdout)
    assert b"check" in done.stderr
    assert call("optimize", "a.onnx", stdout_link, stderr=subprocess.STDOUT).stdout == done.stdout


def test_a_redirected_model_holds_its_weights_and_goes_where_the_stream_stands(stdout_link):
    save_product("b.onnx", seed=1, data="weights")
    with Path("redirected").open("w+b", buffering=0) as file:
        file.write(b"head")
        assert call("optimize", "b.onnx", stdout_link, stdout=file).returncode == 0
        file.seek(0)
        assert file.read(4) == b"head"
        assert computes_product(file.read(), seed=1)


def test_piped_json_is_not_mixed_with_the_table(stdout_link):
    assert json.loads(call("cost", "a.onnx", "--json", stdout_link).stdout)["version"] == 1


@pytest.mark.parametrize("option", ["--json=-", "--json=descriptors/1", "--variants=1"])
def test_two_results_do_not_share_standard_output(stdout_link, option):
    done = call("optimize", "a.onnx", stdout_link, option)
    assert (done.returncode, done.stdout) == (2, b"")


def test_a_named_pipe_gets_the_model_and_stays_one(tmp_path):
    save_product("a.onnx", data="weights")
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with ThreadPoolExecutor(1) as executor, pipe.open("r+b", buffering=0) as held_open:
        received = executor.submit(pipe.read_bytes)
        optimize("a.onnx", pipe)
        held_open.close()
        assert computes_product(received.result())
    assert pipe.is_fifo()


@pytest.mark.parametrize(
    "words",
    [
        "optimize a.onnx out.onnx --json -",
        "optimize a.onnx out.onnx",
        "optimize a.onnx stdout",
        "check a.onnx a.onnx",
        "cost a.onnx",
        "rules",
        "rules --help",
        "--version",
    ],
)
def test_a_full_or_closed_standard_output_is_an_error(stdout_link, words):
    reading, writing = os.pipe()
    os.close(reading)
    with FULL.open("wb") as full, os.fdopen(writing, "wb") as unread:
        for streams in ({"stdout": full}, {"stdout": unread}, {"preexec_fn": lambda: os.close(1)}):
            done = call(*words.split(), **streams)
            assert done.returncode == 2, streams
            assert b"cannot write it" in done.stderr


def test_a_full_standard_error_leaves_the_exit_code():
    with FULL.open("wb") as full:
        assert call("cost", "missing.onnx", stderr=full).returncode == 2


@pytest.mark.parametrize("output", ["m.onnx", "out.onnx"])
def test_a_model_with_training_info_is_refused(output, tmp_path):
    model = product()
    model.training_info.add().algorithm.name = "step"
    onnx.save(model, "m.onnx")
    before = contents(tmp_path)
    done = run("optimize", "m.onnx", output)
    assert done.returncode == 2
    assert "m.onnx: its training_info" in done.stderr
    assert contents(tmp_path) == before
    assert run("cost", "m.onnx").returncode == 0


def shard(model):
    model.configuration.add(name="pair", num_devices=2)
    model.graph.node[0].device_configurations.add(configuration_id="pair")


def add_future_field(model):
    model.graph.node[0].MergeFromString(b"\xa0\x06\x01")


@pytest.mark.parametrize(
    ("change", "part"), [(shard, "device_configurations"), (add_future_field, "does not know")]
)
def test_what_cannot_be_kept_is_named_and_never_overwritten(change, part):
    model = product()
    change(model)
    onnx.save(model, "m.onnx")
    refused = run("optimize", "m.onnx", "./m.onnx", "--no-check")
    assert refused.returncode == 2 and part in refused.stderr
    assert onnx.load("m.onnx") == model
    copied = run("optimize", "m.onnx", "out.onnx", "--no-check")
    assert copied.returncode == 0 and part in copied.stderr


def test_notes_and_idle_functions_survive_in_place():
    model = parse(
        """g (float[2] x, float[2] state) => (float[2] y) {
          k = Constant<value = float[2] {2, 3}>() a = Mul(x, k) b = Elu<alpha = 2.0>(a)
          y = Max(b, state) }
        <domain: "local", opset_import: ["": 17]> Idle (p) => (q) { q = Neg(p) }"""
    )
    model.opset_import.add(domain="local", version=1)
    model.configuration.add(name="note: devices", num_devices=2)
    model.graph.initializer.append(numpy_helper.from_array(np.zeros(2, np.float32), "state"))
    constant, _, elu, _ = model.graph.node
    parts = [constant, constant.attribute[0].t, elu, elu.attribute[0], model.graph.initializer[0]]
    for number, part in enumerate(parts):
        part.doc_string = f"note: {number}"
    onnx.save(model, "m.onnx")
    assert optimize("m.onnx", "m.onnx")["check"]["status"] == "passed"
    result = onnx.load("m.onnx")
    onnx.checker.check_model(result)
    assert result.functions == model.functions
    for note in ["devices", *range(len(parts))]:
        assert f"note: {note}" in str(result)
    assert "is written without the doc strings" in run("optimize", "m.onnx", "m.onnxtxt").stderr
