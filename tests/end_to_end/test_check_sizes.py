"""The sizes at which the check runs a model, and what it says when it cannot compare."""

import json
import subprocess

import numpy as np
import onnx
import pytest

from bench.program import PROGRAM
from tests.end_to_end.small_models import parse

# The mask must be as long as the cache and the new tokens together.
NAMED = """g (float[1,seq,8] x, float[1,total] mask, float[1,1,past,8] cache)
  => (float[1,1,?,?] y) <int64[1] one = {1}> {
  q = Unsqueeze(x, one) k = Concat<axis = 2>(cache, q) t = Transpose<perm = [0,1,3,2]>(k)
  s = MatMul(q, t) y = Add(s, mask) }"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(command, graph, *flags, other=None):
        onnx.save(parse(graph), "a.onnx")
        onnx.save(parse(other or graph), "b.onnx")
        line = [PROGRAM, command, "a.onnx", "b.onnx", *flags, "--json", "out.json"]
        done = subprocess.run(line, capture_output=True, text=True, check=False)
        path = tmp_path / "out.json"
        report = json.loads(path.read_text()) if path.exists() else {}
        return done, report.get("check", report)

    return run


def test_a_total_is_the_past_and_the_present(run):
    _, check = run("check", NAMED, other=NAMED.replace("Add", "Sub"))
    assert "seq=128, total=256, past=128" in check["message"]


def test_a_length_of_any_name_may_be_the_sum_of_two(run):
    graph = """g (float[1,a] x, float[1,b] m, float[1,c] z) => (float[1,?] y) {
      k = Concat<axis = 1>(x, z) y = Add(k, m) }"""
    _, check = run("check", graph, other=graph.replace("Add", "Sub"))
    assert "a=32, b=64, c=32" in check["message"]


def test_long_inputs_are_tried_unless_the_work_grows_too_fast(run):
    long = """g (float[1,n] x) => (float[?,?] y) <int64[1] at = {{15000}}> {{
      last = Gather<axis = 1>(x, at) t = Transpose({left}) y = MatMul(t, x) }}"""
    linear = long.format(left="last")
    assert run("check", linear)[1]["status"] == "passed"
    square = long.format(left="x").replace("y = MatMul(t, x)", "p = MatMul(t, x) y = Add(p, last)")
    assert run("check", square)[1]["status"] == "skipped"


def test_a_trial_that_wants_too_much_memory_is_discarded(run):
    if b"__asan_init" in PROGRAM.read_bytes():
        pytest.skip("AddressSanitizer builds have no cap")
    graph = """g (float[1] x) => (float y) <int64[2] shape = {32768, 32768}> {
      e = Expand(x, shape) y = ReduceMax<keepdims = 0>(e) }"""
    _, check = run("check", graph)
    assert check["status"] == "skipped"
    assert "alloc" in check["message"]


def test_an_assumed_sum_leaves_no_size_empty(run):
    graph = """g (float[a] x, float[b] z, float[c] w) => (float[?] y) <int64[1] at = {0}> {
      p = Gather(x, at) q = Gather(z, at) r = Gather(w, at) y = Sum(p, q, r) }"""
    done, check = run("optimize", graph, "--assume", "c == a + b")
    assert check["status"] == "passed"
    assert "=0" not in done.stderr


@pytest.mark.parametrize(
    ("conditions", "complaint"),
    [
        (["seq > 5 and seq < 3"], "'seq > 5 and seq < 3' is never true"),
        (["seq > past", "past > seq"], "'seq > past' and 'past > seq' are never true together"),
        (["seq + past + 3 == total and total < 2"], "is never true"),
        (["x.2 == 7"], "'x.2' is fixed at 8"),
    ],
)
def test_an_impossible_assumption_is_an_error(run, conditions, complaint):
    done, _ = run("optimize", NAMED, *(f"--assume={text}" for text in conditions))
    assert done.returncode == 2
    assert complaint in done.stderr


def test_labels_of_nans_do_not_pass_the_check(run):
    graph = "g (float[2,3] x) => (float[2,3] y, int64[1,3] c) { y = Exp(x) c = ArgMax(y) }"
    np.save("nan.npy", np.full((2, 3), np.nan, np.float32))
    done, check = run("optimize", graph, "--inputs", "nan.npy", "--only-inputs")
    assert check["status"] == "skipped"
    assert "the result is not checked: no float output" in done.stderr
    assert "not checked" not in run("optimize", graph, "--no-check")[0].stderr


def test_given_inputs_are_not_blamed_for_a_guess(run):
    graph = "g (float[a] x, float[b] z) => (float[?] y) { y = Add(x, z) }"
    np.savez("part.npz", x=np.ones(3, np.float32))
    done, _ = run("check", graph, "--inputs", "part.npz")
    assert "rejects the first guess at the missing inputs" in done.stderr
    assert "rejects the given" not in done.stderr


def test_a_lone_tensor_file_points_to_its_folder(run):
    onnx.save_tensor(onnx.numpy_helper.from_array(np.ones(3, np.float32)), "input_0.pb")
    done, _ = run("check", NAMED, "--inputs", "input_0.pb")
    assert (done.returncode, "pass the folder" in done.stderr) == (2, True)
