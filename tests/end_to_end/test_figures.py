"""The sizes at which a model is priced, and what the summary says of them."""

import json

import numpy as np
import onnx
import pytest

from bench.judge import Failure
from bench.program import ROOT, onnxsat, run_program
from tests.end_to_end.small_models import normal, operators, optimize, parse

WINOGRAD = """g (float[N,128,H,W] x) => (float[N,128,H,W] y) {
  t = Tanh(x) y = Conv<pads = [1, 1, 1, 1]>(t, w, b) }"""


def convolution():
    return parse(WINOGRAD, w=normal(128, 128, 3, 3) / 30, b=normal(128))


def samples(tmp_path, *sides):
    for side in sides:
        np.savez(tmp_path / f"{side}.npz", x=normal(1, 128, side, side))
    return [f"--inputs={tmp_path / f'{side}.npz'}" for side in sides]


def says(model, tmp_path, *flags):
    onnx.save(model, tmp_path / "in.onnx")
    done = run_program("optimize", tmp_path / "in.onnx", tmp_path / "out.onnx", *flags)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def test_a_guessed_length_is_one_that_the_model_can_run(tmp_path):
    model = parse(
        "g (float[N,1,T] x) => (float[N,4,?] y) { y = Conv<strides = [160]>(x, w) }",
        w=normal(4, 1, 400),
    )
    assert optimize(model, tmp_path)[1]["sizes"] == {"N": 1, "T": 16000}
    assert optimize(model, tmp_path, "--dim=T=500")[1]["sizes"]["T"] == 500


def test_sizes_that_depend_on_data_are_observed_without_inputs(tmp_path):
    onnx.save(
        parse("""g (float[5000] x) => (float[?] y) {
          keep = Equal(x, x) kept = Compress(x, keep) y = Log(kept) }"""),
        tmp_path / "in.onnx",
    )
    np.savez(tmp_path / "x.npz", x=normal(5000))
    guessed, given = (
        json.loads(onnxsat("cost", tmp_path / "in.onnx", *flags, "--json", "-"))["cost"]
        for flags in ([], ["--inputs", tmp_path / "x.npz"])
    )
    assert guessed == given


def test_a_result_pays_on_every_sample(tmp_path):
    _, alone = optimize(convolution(), tmp_path, "--max-growth=3", *samples(tmp_path, 28))
    assert any(rule.startswith("winograd") for rule in alone["rules_used"])
    _, both = optimize(convolution(), tmp_path, "--max-growth=3", *samples(tmp_path, 28, 1))
    assert not any(rule.startswith("winograd") for rule in both["rules_used"])
    (further,) = both["further_costs"]
    assert further["after"] <= further["before"] < both["cost"]["before"]


def test_the_check_tries_every_sample(tmp_path):
    for name, body in {"a": "y = Relu(x)", "b": "y = Abs(x)"}.items():
        onnx.save(parse(f"g (float[2] x) => (float[2] y) {{ {body} }}"), tmp_path / f"{name}.onnx")
    for name, values in {"plus": [1, 2], "minus": [1, -2]}.items():
        np.save(tmp_path / f"{name}.npy", np.float32(values))
    check = ["check", tmp_path / "a.onnx", tmp_path / "b.onnx", "--only-inputs"]
    check += ["--inputs", tmp_path / "plus.npy"]
    assert run_program(*check).returncode == 0
    second = run_program(*check, "--inputs", tmp_path / "minus.npy")
    assert second.returncode == 1 and "--inputs number 2" in second.stdout + second.stderr


@pytest.mark.parametrize("kept", ["N", "-1"])
def test_an_input_shape_may_leave_an_axis_dynamic(kept, tmp_path):
    result, _ = optimize(convolution(), tmp_path, f"--input-shape=x:{kept},128,6,7")
    dims = result.graph.input[0].type.tensor_type.shape.dim
    assert [dim.dim_param or dim.dim_value for dim in dims] == ["N", 128, 6, 7]


@pytest.mark.parametrize("sizes", ["-2,128,6,7", "1,128,l6,7", "1,128,W,H", "1,C,6,7"])
def test_a_mistyped_input_shape_is_an_error(sizes, tmp_path):
    with pytest.raises(Failure, match="its own name"):
        optimize(convolution(), tmp_path, f"--input-shape=x:{sizes}")


def test_a_resize_that_loses_on_large_images_is_noted_and_can_be_kept_out(tmp_path):
    model = parse(
        """g (float[1,16,H,W] x) => (float[1,16,?,?] y) {
          t = Conv<strides = [4, 4]>(x, w)
          sides = Shape(x) y = Resize<mode = "linear">(t, , , sides) }""",
        w=normal(16, 16, 2, 2),
    )
    inputs = []
    for side in (128, 1024):
        np.savez(tmp_path / f"{side}.npz", x=normal(1, 16, side, side))
        inputs.append(f"--inputs={tmp_path / f'{side}.npz'}")
    assert "times these sizes" in says(model, tmp_path, inputs[0], "--no-check")
    assert "times these sizes" not in says(model, tmp_path, *inputs, "--no-check")


def test_fixing_the_axes_that_pay_is_advised(tmp_path):
    model = parse("""g (float[N,T] x) => (float[N,T] y) {
      s = Shape(x) one = Constant<value = int64 {1}>() zero = Constant<value = int64 {0}>()
      n = Gather(s, one) r = Range(zero, n, one) f = Cast<to = 1>(r) w = Sin(f) y = Add(x, w) }""")
    assert "--input-shape x:-1,90000 " in says(model, tmp_path, "--dim=T=90000")
    assert "--input-shape" not in says(convolution(), tmp_path, "--dim=H=8", "--dim=W=8")


def test_the_summary_names_dear_operators_that_are_not_modelled(tmp_path):
    model = parse("g (float[9000] x) => (float[9000] y) { a = Selu(x) y = Neg(a) }")
    assert "modelled time: Selu" in says(model, tmp_path)
    assert list(optimize(model, tmp_path)[1]["unmodelled"]) == ["Selu"]


def test_a_model_that_gains_nothing_does_not_grow(tmp_path):
    model = parse("""g (float[A,B,C] x, float[D,E,F] z) => (float[?,?,?] y) {
      s = Shape(z) e = Expand(x, s) y = Exp(e) }""")
    assert operators(optimize(model, tmp_path)[0]) == operators(model)


def test_a_comparison_concludes_from_its_measurements():
    example = ROOT / "examples" / "ordering" / "last_token.onnxtxt"
    assert "Measured, saturation" in onnxsat("compare", example, "--measure", seconds=120)
