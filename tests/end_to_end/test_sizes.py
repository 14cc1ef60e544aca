"""Names of dimensions are hints, defaults stay inputs, and --assume makes a hint a fact."""

import json

import numpy as np
import onnx
import pytest

from bench.judge import Failure
from bench.program import onnxsat
from tests.end_to_end.small_models import difference, normal, operators, optimize, parse

# The Expand does nothing if both inputs have as many rows.
STRETCH = """g (float[rows,64] a, float[rows,64] b) => (float[rows,64] y) {
  s = Shape(b) e = Expand(a, s) y = Neg(e) }"""


def test_equal_names_may_have_unequal_sizes(tmp_path):
    model = parse(STRETCH)
    feeds = {"a": normal(1, 64), "b": normal(5, 64)}
    result, _ = optimize(model, tmp_path)
    assert difference(model, result, feeds) == 0
    assert list(result.graph.input) == list(model.graph.input)


def test_costs_take_each_axis_from_the_name_or_from_the_given_inputs(tmp_path):
    onnx.save(parse(STRETCH), tmp_path / "in.onnx")
    np.savez(tmp_path / "in.npz", a=normal(1, 64), b=normal(900, 64))

    def peak(*flags):
        return json.loads(onnxsat("cost", tmp_path / "in.onnx", *flags, "--json", "-"))[
            "peak_memory"
        ]

    assert peak("--dim", "rows=900") > 100 * peak("--dim", "rows=1")
    assert peak("--inputs", tmp_path / "in.npz") > 100 * peak("--dim", "rows=1")


@pytest.mark.parametrize("condition", ["rows", "a.0 == b.0", "rows >= 1"])
def test_an_assumed_equality_is_used(condition, tmp_path):
    result, _ = optimize(parse(STRETCH), tmp_path, "--assume", condition)
    assert operators(result) == {"Neg": 1}


@pytest.mark.parametrize("condition", ["N == M", "N == 2 * M + 1"])
def test_the_check_draws_only_sizes_that_meet_the_assumption(condition, tmp_path):
    model = parse("""g (float[N,4] a, float[M,4] b) => (int64[2] y) {
      n = Shape(a) m = Shape(b) d = Sub(n, m) e = Add(d, m) f = Neg(m) y = Add(e, f) }""")
    result, report = optimize(model, tmp_path, "--assume", condition)
    assert report["check"]["trials"] > 1
    assert operators(result)["Shape"] < 2


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--assume", "rowz"], "no input has a dimension named 'rowz'.*'rows'"),
        (["--assume", "rows +"], "expected a dimension or a number"),
        (["--assume", "rows < 0"], "never true"),
        (["--assume", "all(a >= 0)"], "only facts about sizes"),
        (["--assume", "rows > 4", "--dim", "rows=3"], "'rows > 4' is false for the sizes of --dim"),
        (["--assume", "rows", "--inputs", "in.npz"], "'rows' is false for the sizes of --inputs"),
    ],
)
def test_a_wrong_assumption_is_an_error(flags, complaint, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("in.npz", a=normal(1, 64), b=normal(5, 64))
    with pytest.raises(Failure, match=f"(?s)status 2.*{complaint}"):
        optimize(parse(STRETCH), tmp_path, *flags)


def test_explain_names_the_assumption_that_pays_and_what_it_saves(tmp_path):
    flags = ("--explain", "--dim", "rows=512")
    _, plain = optimize(parse(STRETCH), tmp_path, *flags)
    advice = plain["explanation"]["assume"]
    assert advice["conditions"] == ["rows"]
    _, vouched = optimize(parse(STRETCH), tmp_path, *flags, "--assume", "rows")
    assert plain["cost"]["after"] - vouched["cost"]["after"] == pytest.approx(advice["saving"])
    assert "assume" not in vouched["explanation"]


@pytest.mark.parametrize("flag", ["--opset=23", "--runtime-ops"])
def test_fused_attention_takes_a_mask_of_one_row_whatever_its_name(flag, tmp_path):
    model = parse("""g (float[1,L,2,16] q0, float[1,48,2,16] k0, float[1,1,L,48] m)
        => (float[1,L,2,16] y) {
      q = Transpose<perm=[0,2,1,3]>(q0) k = Transpose<perm=[0,2,3,1]>(k0)
      v = Transpose<perm=[0,2,1,3]>(k0) s = MatMul(q, k) w = Add(s, m) p = Softmax(w)
      o = MatMul(p, v) y = Transpose<perm=[0,2,1,3]>(o) }""")
    result, _ = optimize(model, tmp_path, flag, "--target=gpu", "--assume", "q0.1 >= 2")
    assert "Softmax" not in operators(result)
    feeds = {"q0": normal(1, 5, 2, 16), "k0": normal(1, 48, 2, 16), "m": normal(1, 1, 1, 48)}
    assert difference(model, result, feeds) < 1e-5


def test_a_guard_holds_by_an_assumption_that_is_no_equality(tmp_path):
    model = parse("""g (float[N,64] x) => (float[N,64] y)
      <int64[1] zero = {0}, int64[1] most = {512}> { s = Slice(x, zero, most) y = Neg(s) }""")
    assert "Slice" in operators(optimize(model, tmp_path)[0])
    assert operators(optimize(model, tmp_path, "--assume", "N <= 500")[0]) == {"Neg": 1}


def test_states_with_defaults_stay_inputs_beside_listed_weights(tmp_path):
    weights = {f"w{i}": normal(4, 4, seed=i) for i in range(8)}
    layers = " ".join(f"h{i + 1} = MatMul(h{i}, w{i})" for i in range(8))
    listed = ", ".join(f"float[4,4] {name}" for name in weights)
    model = parse(
        f"""g (float[1,4] h0, float[1,4] state, {listed}) => (float[1,4] y) {{
          {layers} y = Add(h8, state) }}""",
        state=normal(1, 4),
        **weights,
    )
    result, _ = optimize(model, tmp_path)
    assert [value.name for value in result.graph.input] == ["h0", "state"]
