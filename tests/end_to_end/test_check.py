"""What `onnxsat check` tells apart, what it owns up to, and the forms of --inputs."""

import json
import subprocess

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from bench.program import PROGRAM
from tests.end_to_end.small_models import normal, parse

F32 = np.float32


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(a, b, *flags):
        onnx.save(a, "a.onnx")
        onnx.save(b, "b.onnx")
        command = [PROGRAM, "check", "a.onnx", "b.onnx", *flags, "--json", "-"]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    return run


@pytest.fixture
def check(run):
    return lambda *arguments: json.loads(run(*arguments).stdout)


def test_new_nans_on_the_given_inputs_count(check):
    head = "g (float[B, 96] x) => (float[B, 96] y)"
    start = "{ m = ReduceMean<axes = [-1]>(x) c = Sub(x, m) "
    end = " p = Add(v, e) s = Sqrt(p) y = Div(c, s) }"
    two_passes = "q = Mul(c, c) v = ReduceMean<axes = [-1]>(q)"
    one_pass = "q = Mul(x, x) r = ReduceMean<axes = [-1]>(q) n = Mul(m, m) v = Sub(r, n)"
    a, b = (parse(head + start + way + end, e=F32(1e-5)) for way in (two_passes, one_pass))
    np.savez("flat.npz", x=np.repeat(50 * normal(32, 1), 96, axis=1))
    assert "nan rather than" in check(a, b, "--inputs", "flat.npz", "--only-inputs")["message"]


def test_a_mean_that_the_given_inputs_lose_exactly_may_not_be_folded(check):
    head = "g (float[16, 4] x) => (float[16, 4] y)"
    mean, scale = F32([1e6] * 4), F32(1.7)
    exact = parse(head + "{ c = Sub(x, m) y = Mul(c, s) }", m=mean, s=scale)
    folded = parse(head + "{ c = Mul(x, s) y = Sub(c, m) }", m=mean * scale, s=scale)
    np.savez("near.npz", x=mean + normal(16, 4))
    assert check(exact, folded)["status"] == "passed"
    assert check(exact, folded, "--inputs", "near.npz")["status"] == "failed"


def test_inner_tensors_stand_in_for_an_output_that_is_always_empty(check):
    graph = """g (float[50, 8] x) => (float[?, 4] y) {
        s = MatMul(x, v) found = Greater(s, least)
        b = MatMul(x, w) y = Compress<axis = 0>(b, found) }"""
    a, b = (parse(graph, v=normal(8), least=F32(1e9), w=normal(8, 4, seed=s)) for s in (1, 2))
    assert check(a, a)["notes"] == ["outputs that were empty in every trial: 'y'"]
    result = check(a, b)
    assert (result["status"], result["first_difference"]) == ("failed", "b")


def test_scores_beside_boxes_have_their_own_scale(check):
    graph = """g (float[100, 8] x) => (float[100, 5] y) {
        b = MatMul(x, w) boxes = Mul(b, side)
        c = MatMul(x, v) d = Add(c, prior) scores = Sigmoid(d)
        y = Concat<axis = 1>(boxes, scores) }"""
    shared = {"w": normal(8, 4), "v": normal(8, 1) / 5, "side": F32(640)}
    a, b = (parse(graph, prior=F32(prior), **shared) for prior in (-5, -5.01))
    np.savez("plain.npz", x=normal(100, 8))
    assert check(a, b, "--inputs", "plain.npz", "--only-inputs")["status"] == "failed"


def test_float16_may_overflow_otherwise_on_guessed_inputs_only(check):
    head = "g (float16[64] x) => (float16[64] y)"
    a, b = (parse(head + f"{{ r = Relu(x) y = {way} }}") for way in ("Sqrt(x)", "Sqrt(r)"))
    assert check(a, b)["status"] == "passed"
    np.savez("given.npz", x=normal(64).astype(np.float16))
    assert check(a, b, "--inputs", "given.npz")["status"] == "failed"


def test_relu_is_not_relu6(check):
    head = "g (float[1, 64] x) => (float[1, 64] y)"
    relu6 = parse(head + "{ y = Clip(x, low, high) }", low=F32(0), high=F32(6))
    assert "large values" in check(parse(head + "{ y = Relu(x) }"), relu6)["message"]


def test_a_frozen_dimension_is_mentioned(check):
    a, b = (parse(f"g (float[{n}, 4] x) => (float[{n}, 4] y) {{ y = Relu(x) }}") for n in "B1")
    assert check(a, b)["notes"] == ["only the second model fixes B=1"]
    assert check(b, a)["notes"] == ["only the first model fixes B=1"]


def test_the_second_model_must_load_with_optimizations_if_the_first_does(check):
    # The runtime's fusion of Relu and Clip throws on float64.
    graph = "g (double[4] x) => (double[4] y) {{ r = {} y = Clip(r, low, high) }}"
    sound, broken = (parse(graph.format(r), low=0.0, high=6.0) for r in ("Max(x, low)", "Relu(x)"))
    assert "loads only the first model" in check(sound, broken)["message"]
    assert check(broken, broken)["status"] == "passed"


def test_a_kernel_that_spins_on_a_guessed_mask_is_stopped(check):
    past, present = "float16[batch_size, 2, past_seq_len, 16]", "float16[?, 2, ?, 16]"
    graph = f"""g (float16[batch_size, seq_len, 32] x,
        int64[batch_size, total_seq_len] attention_mask, {past} k, {past} v)
        => (float16[?, ?, 32] y, {present} k2, {present} v2) {{
        ones = Cast<to = 6>(attention_mask) count = ReduceSum<keepdims = 0>(ones, second)
        last = Sub(count, one) size = Shape(attention_mask) width = Gather(size, at)
        total = Cast<to = 6>(width)
        y, k2, v2 = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 2>(
            x, x, x, k, v, last, total) }}"""
    model = parse(graph, 21, second=[1], one=np.int32(1), at=1)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    assert check(model, model)["status"] == "passed"


TWO_INPUTS = """g (float[B, 4] x, int64[B] i) => (float[B, 4] y) { y = Gather(x, i) }"""


def save_test_data_set(folder, **arrays):
    folder.mkdir()
    for position, (name, array) in enumerate(arrays.items()):
        onnx.save_tensor(numpy_helper.from_array(array, name), folder / f"input_{position}.pb")


def test_inputs_are_read_as_people_save_them(check, tmp_path):
    x, i = normal(2, 4), np.array([1, 0])
    np.savez("wide.npz", x=x.astype(np.float64), i=i.astype(np.int32))
    np.savez("unnamed.npz", x, i)
    save_test_data_set(tmp_path / "named", i=i, x=x)
    save_test_data_set(tmp_path / "stale", data=x, indices=i)
    model = parse(TWO_INPUTS)
    for sample in ("wide.npz", "unnamed.npz", "named", "stale"):
        assert check(model, model, "--inputs", sample, "--only-inputs")["status"] == "passed"
    np.save("alone.npy", x)
    model = parse("g (float[B, 4] x) => (float[B, 4] y) { y = Relu(x) }")
    assert check(model, model, "--inputs", "alone.npy", "--only-inputs")["status"] == "passed"


def test_inputs_that_cannot_be_matched_are_refused(run, tmp_path):
    np.save("alone.npy", normal(2, 4))
    (tmp_path / "empty").mkdir()
    (tmp_path / "damaged").mkdir()
    (tmp_path / "damaged" / "input_0.pb").write_bytes(b"\xff\xff")
    model = parse(TWO_INPUTS)
    for sample, complaint in [
        ("alone.npy", "alone.npy: it holds 1 unnamed array, but the model takes 2"),
        ("empty", "empty: it is a folder without an input_0.pb"),
        ("damaged", "input_0.pb: it is not an ONNX tensor"),
    ]:
        done = run(model, model, "--inputs", sample)
        assert done.returncode == 2
        assert complaint in done.stderr


@pytest.mark.parametrize("opset", [17, 23])
def test_rounding_inside_a_kernel_is_allowed_for_in_every_opset(opset, run):
    head = "g (float[900] x) => (float[900] y) <float tiny = {1e-6}, float one = {1}>"
    scaled = "a = Abs(x) n = Neg(a) t = Mul(n, tiny)"
    elu = parse(f"{head} {{ {scaled} y = Elu(t) }}", opset)
    nearby = parse(
        f"{head} {{ {scaled} e = Exp(t) h = Sub(e, one) y = Add(h, ulp) }}", opset, ulp=F32(6e-8)
    )
    assert run(elu, nearby).returncode == 0
