"""What a user of `optimize`, `check` and `rules` may rely on."""

import json
import subprocess

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from bench.inference import Session
from bench.program import PROGRAM, ROOT

EXAMPLE = ROOT / "examples" / "branches.onnxtxt"


def run(*arguments):
    command = [PROGRAM, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)


def optimize(source, target, *options):
    done = run("optimize", source, target, "--json", "-", *options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def save(path, text, opset=17, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> m {text}')
    random = np.random.default_rng(0)
    for name, shape in weights.items():
        data = np.asarray(random.standard_normal(shape) / 16, np.float32)
        model.graph.initializer.append(numpy_helper.from_array(data, name))
    onnx.save(model, path)
    return path


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.onnx"


def test_the_example_is_folded_merged_and_checked(out):
    result = optimize(EXAMPLE, out)
    wanted = {"Conv": 1, "Relu": 1, "GlobalAveragePool": 1, "Flatten": 1, "Gemm": 1}
    assert result["operators"]["after"] == wanted
    assert result["check"]["status"] == "passed"
    assert result["fallbacks"] == []
    assert result["saturation"]["stop_reason"] == "saturated"
    assert {"batchnorm_into_conv", "transpose_twice"} <= set(result["rules_used"])
    assert onnx.load(out).graph.input[0].type.tensor_type.shape.dim[0].dim_param == "batch"


def test_a_value_with_too_many_forms_has_its_own_stop_reason(tmp_path, out):
    rules = tmp_path / "endless.rules"
    rules.write_text(
        "rule grow match Y = LeakyRelu<alpha=$a>(Abs(X)) build Y = LeakyRelu<alpha=$a + 1>(Abs(X))"
    )
    text = "(float[8] x) => (float[8] y) { a = Abs(x) y = LeakyRelu<alpha=0.5>(a) }"
    result = optimize(save(tmp_path / "in.onnx", text), out, "--rules", rules, "--iter-limit=999")
    assert result["saturation"]["stop_reason"] == "form_limit"


def test_a_profiles_missing_kernel_is_not_brought_in(tmp_path, out):
    profile = json.loads((ROOT / "cost" / "profiles" / "generic.json").read_text())
    profile["missing_kernels"] = [{"operators": ["Gemm"], "types": ["float"]}]
    (tmp_path / "mine.json").write_text(json.dumps(profile))
    text = "(float[64,32] x) => (float[64,32] y) { p = MatMul(x, w) y = Add(p, b) }"
    source = save(tmp_path / "in.onnx", text, w=(32, 32), b=(32,))
    assert optimize(source, out, "--target", "generic")["operators"]["after"] == {"Gemm": 1}
    assert (
        "Gemm"
        not in optimize(source, out, "--target", tmp_path / "mine.json")["operators"]["after"]
    )


def test_two_runs_give_the_same_bytes(tmp_path):
    for name in "ab":
        optimize(EXAMPLE, tmp_path / f"{name}.onnx")
    assert (tmp_path / "a.onnx").read_bytes() == (tmp_path / "b.onnx").read_bytes()


@pytest.mark.parametrize(
    ("option", "reason"),
    [
        ("--iter-limit=1", "iteration_limit"),
        ("--node-limit=5", "node_limit"),
        ("--time-limit=0", "time_limit"),
    ],
)
def test_a_limit_still_gives_a_model(out, option, reason):
    result = optimize(EXAMPLE, out, option)
    assert result["saturation"]["stop_reason"] == reason
    assert result["check"]["status"] == "passed"
    assert result["cost"]["after"] <= result["cost"]["before"] * (1 + 1e-9)


def test_groups_switch_on_and_off(out):
    assert optimize(EXAMPLE, out, "--disable", "all")["rules_used"] == {}
    only = optimize(EXAMPLE, out, "--disable", "all", "--enable", "conv")
    assert only["rules_used"] == {"batchnorm_into_conv": 1}


def test_a_rule_that_hides_a_nan_needs_fast_math(tmp_path, out):
    model = save(tmp_path / "m.onnx", "(float[4] x) => (float[4] y) { y = Sub(x, x) }")
    assert optimize(model, out)["operators"]["after"] == {"Sub": 1}
    assert "subtract_self" in optimize(model, out, "--fast-math")["rules_used"]


def test_weights_that_would_overflow_stay_apart(tmp_path, out):
    model = onnx.load(
        save(
            tmp_path / "m.onnx",
            "(float[2,64] x) => (float[2,64] y) { t = Mul(x, a) y = Mul(t, b) }",
        )
    )
    for name, value in (("a", 1e25), ("b", 2e25)):
        data = np.linspace(value, 2 * value, 64, dtype=np.float32)
        model.graph.initializer.append(numpy_helper.from_array(data, name))
    onnx.save(model, tmp_path / "m.onnx")
    assert optimize(tmp_path / "m.onnx", out, "--no-check")["operators"]["after"] == {"Mul": 2}


def test_winograd_is_used_only_where_the_file_may_grow(tmp_path, out):
    model = save(
        tmp_path / "m.onnx",
        """(float[1,128,30,31] x) => (float[1,128,30,31] y) {
            bounded = Tanh(x) y = Conv<pads=[1,1,1,1]>(bounded, w, b) }""",
        w=(128, 128, 3, 3),
        b=(128,),
    )
    assert optimize(model, out)["operators"]["after"] == {"Conv": 1, "Tanh": 1}
    for growth, rule in ((1.5, "winograd_two_rows"), (2.5, "winograd_four_rows")):
        result = optimize(model, out, "--max-growth", str(growth))
        assert rule in result["rules_used"]
        assert result["check"]["status"] == "passed"
        assert out.stat().st_size <= growth * model.stat().st_size


def test_a_one_token_head_computes_one_row(tmp_path, out):
    model = save(
        tmp_path / "m.onnx",
        """(float[B,S,64] x) => (float[B,64] y) <int64 last = {-1}> {
             n = LayerNormalization(x, g) h = MatMul(n, v) a = Tanh(h) p = MatMul(a, w)
             r = Add(p, x) y = Gather<axis=1>(r, last) }""",
        g=(64,),
        v=(64, 256),
        w=(256, 64),
    )
    result = optimize(model, out, "--dim", "S=128")
    assert result["cost"]["after"] < result["cost"]["before"] / 10
    assert result["check"]["status"] == "passed"


def test_a_model_converted_from_channels_last_loses_its_transposes(tmp_path, out):
    model = save(
        tmp_path / "m.onnx",
        """(float[1,16,8,8] x) => (float[1,16,8,8] y) {
             a = Conv(x, v) b = Transpose<perm=[0,2,3,1]>(a) c = Add(b, bias) d = Relu(c)
             e = Transpose<perm=[0,3,1,2]>(d) f = Conv(e, w) g = Transpose<perm=[0,2,3,1]>(f)
             h = Add(g, d) y = Transpose<perm=[0,3,1,2]>(h) }""",
        v=(16, 16, 1, 1),
        w=(16, 16, 1, 1),
        bias=(16,),
    )
    assert optimize(model, out)["operators"]["after"] == {"Conv": 2, "Relu": 1, "Add": 1}


GEMMS = "a = Gemm(x, v, c) b = Gemm(x, w, d) y = Concat<axis=1>(a, b)"


@pytest.mark.parametrize("first", [(), (1,), (5,), (1, 5), (3, 1), (3, 5)])
@pytest.mark.parametrize("second", [(1,), (5,), (3, 1)])
def test_gemms_with_constant_biases_of_any_shape_become_one(tmp_path, out, first, second):
    text = f"(float[3,8] x) => (float[3,10] y) {{ {GEMMS} }}"
    model = save(tmp_path / "m.onnx", text, v=(8, 5), w=(8, 5), c=first, d=second)
    result = optimize(model, out)
    assert result["operators"]["after"] == {"Gemm": 1}
    assert result["check"]["status"] == "passed"


@pytest.mark.parametrize("target", ["ort-cpu", "gpu"])
@pytest.mark.parametrize("declared", [("1", "5"), ("1", "1"), ("?", "?")])
def test_gemms_with_run_time_biases_stay_right_at_every_size(tmp_path, out, target, declared):
    inputs = f"float[M,8] x, float[{declared[0]}] c, float[{declared[1]}] d"
    model = save(
        tmp_path / "m.onnx", f"({inputs}) => (float[M,10] y) {{ {GEMMS} }}", v=(8, 5), w=(8, 5)
    )
    optimize(model, out, "--no-check", "--target", target)
    random = np.random.default_rng(1)
    firsts, seconds = ([1, 5] if size == "?" else [int(size)] for size in declared)
    for shapes in [{"x": (m, 8), "c": c, "d": d} for m in (1, 4) for c in firsts for d in seconds]:
        feeds = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
        np.testing.assert_allclose(Session(out).run(feeds), Session(model).run(feeds), atol=1e-5)


@pytest.mark.parametrize(
    ("other", "merged"), [("z = Concat<axis=1>(x, c)", True), ("z = Neg(c)", False)]
)
def test_a_merge_can_rest_on_sizes_that_z3_shows_equal(tmp_path, out, other, merged):
    """Only the Concat says that R is M, and so that `c` cannot widen the product's one row."""
    text = f"""(float[M,8] x, float[R,5] c) => (float[?,5] y, float[?,?] z) {{
                 t = MatMul(x, w) y = Add(t, c) {other} }}"""
    result = optimize(save(tmp_path / "m.onnx", text, w=(8, 5)), out, "--target", "generic")
    assert ("Gemm" in result["operators"]["after"]) == merged


CYCLE = """<ir_version: 8, opset_import: ["": 17]>
           m (float[1] x) => (float[1] y) { a = Add(x, y) y = Neg(a) }"""


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("missing.onnx", None),
        ("empty.onnx", b""),
        ("words.onnx", b"hello"),
        ("cycle.onnxtxt", CYCLE.encode()),
    ],
)
def test_a_bad_model_gets_one_message_and_no_output(tmp_path, out, name, content):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    done = run("optimize", tmp_path / name, out)
    assert (done.returncode, done.stdout, done.stderr.count("error:")) == (2, "", 1)
    assert name in done.stderr
    assert {path.name for path in tmp_path.iterdir()} <= {name}


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (["--disable", "paralel"], "did you mean 'parallel'"),
        (["--dim", "bacth=2"], "did you mean 'batch'"),
        (["--no-chek"], "did you mean '--no-check'"),
        (["--max-growth", "0.5"], "at least 1"),
    ],
)
def test_a_mistyped_option_is_explained(out, arguments, hint):
    done = run("optimize", EXAMPLE, out, *arguments)
    assert done.returncode == 2
    assert hint in done.stderr


def test_an_output_that_cannot_be_written_is_refused(tmp_path):
    done = run("optimize", EXAMPLE, tmp_path / "nowhere" / "out.onnx")
    assert done.returncode == 2
    assert "nowhere" in done.stderr


def test_check_tells_equal_from_different(tmp_path):
    first = save(tmp_path / "a.onnx", "(float[N] x) => (float[N] y) { y = Relu(x) }")
    second = save(tmp_path / "b.onnx", "(float[N] x) => (float[N] y) { y = Abs(x) }")
    assert run("check", first, first).returncode == 0
    assert run("check", first, second).returncode == 1


def test_rules_are_listed_with_their_groups():
    listed = json.loads(run("rules", "--json", "-").stdout)["rules"]
    assert ("merge_gemms", "parallel") in [(rule["name"], rule["group"]) for rule in listed]


@pytest.mark.parametrize(("opset", "advised"), [(17, False), (22, True)])
def test_a_clearly_faster_opset_is_pointed_out(tmp_path, out, opset, advised):
    """ONNX Runtime gives Conv its blocked layout only up to opset 21."""
    text = """(float[1,32,56,56] x) => (float[1,32,56,56] y)
              { y = Conv<group=32, pads=[1,1,1,1]>(x, w) }"""
    done = run("optimize", save(tmp_path / "m.onnx", text, opset, w=(32, 1, 3, 3)), out)
    assert ("with --opset" in done.stderr) == advised


@pytest.mark.parametrize("option", ["--json", "--report"])
def test_a_report_never_replaces_a_model(tmp_path, out, option):
    model = save(tmp_path / "m.onnx", "(float[2] x) => (float[2] y) { y = Relu(x) }")
    before = model.read_bytes()
    for path in (model, tmp_path / "." / out.name):
        assert run("optimize", model, out, option, path).returncode == 2
    assert model.read_bytes() == before


def test_a_skipped_check_is_told_even_when_quiet(tmp_path, out):
    header = '<ir_version: 8, opset_import: ["": 17, "acme": 1]>'
    (tmp_path / "m.onnxtxt").write_text(
        f"{header} m (float[2] x) => (float[2] y) {{ y = acme.Op(x) }}"
    )
    done = run("optimize", tmp_path / "m.onnxtxt", out, "--quiet")
    assert (done.returncode, out.exists()) == (0, True)
    assert "not checked" in done.stderr


def test_a_rule_that_drops_a_nan_guard_is_refused(tmp_path, out):
    rules = tmp_path / "my.rules"
    rules.write_text("rule drop match Y = Where(Equal(X, X), X, 0) build Y = X")
    done = run("optimize", EXAMPLE, out, "--rules", rules)
    assert done.returncode == 2
    assert "fast_math" in done.stderr


TWO_HEADS = """(float[n,4] x, float[m] z) => (float[n,4] y, float[m] other) {
    hidden = MatMul(x, w)
    found = NonZero(hidden)
    y = Relu(hidden)
    other = Neg(z)
}"""


def test_chosen_outputs_are_kept_in_their_order_with_what_they_need(tmp_path, out):
    source = save(tmp_path / "in.onnx", TWO_HEADS, w=(4, 4))
    result = optimize(source, out, "--outputs", "found,y", "--outputs=hidden", "--dim=m=3")
    assert result["check"]["status"] == "passed"
    model = onnx.load(out)
    onnx.checker.check_model(model, full_check=True)
    assert [value.name for value in model.graph.input] == ["x"]
    assert [onnx.helper.printable_value_info(value) for value in model.graph.output] == [
        "%found[INT64, 2x?]",
        "%y[FLOAT, nx4]",
        "%hidden[FLOAT, nx4]",
    ]
    optimize(source, out, "--outputs=other")
    assert not onnx.load(out).graph.initializer


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--outputs=hiden"], "did you mean 'hidden'"),
        (["--outputs=y,y"], "twice"),
        (["--outputs", ""], "at least one name"),
        (["--outputs=logits"], "its outputs are y, other"),
        (["--outputs=y", "--dim=k=1"], "no dynamic dimension 'k'"),
    ],
)
def test_a_wrong_choice_of_outputs_is_named(tmp_path, out, options, words):
    done = run("optimize", save(tmp_path / "in.onnx", TWO_HEADS, w=(4, 4)), out, *options)
    assert done.returncode == 2
    assert words in done.stderr


def test_a_cut_needs_a_rank_and_keeps_the_choice_of_initializers(tmp_path, out):
    weights = {f"w{n}": (4,) for n in range(9)}
    steps = " ".join(f"t{n + 1} = PRelu(t{n}, w{n})" for n in range(9))
    listed = "".join(f", float[4] {name}" for name in weights)
    text = f"(float[4] t0, int64[r] s{listed}) => (float[4] y) {{ {steps} u = Reshape(t9, s)"
    source = save(tmp_path / "in.onnx", text + " y = Neg(u) }", **weights)
    assert (
        "the rank of 'u' cannot be inferred" in run("optimize", source, out, "--outputs=u").stderr
    )
    optimize(source, out, "--outputs=t4")
    assert [value.name for value in onnx.load(out).graph.input] == ["t0"]


def test_a_crash_of_the_runtime_does_not_end_the_program(tmp_path, out):
    source = save(
        tmp_path / "in.onnx",
        "(int64[4] a, int64[4] b) => (int64[1,n] y) { q = Div(a, b) y = NonZero(q) }",
    )
    np.savez(tmp_path / "zero.npz", a=np.ones(4, np.int64), b=np.zeros(4, np.int64))
    optimize(source, out, "--inputs", tmp_path / "zero.npz", "--no-check")
    assert "tuning" in optimize(source, out, "--inputs", tmp_path / "zero.npz", "--tune")


def test_half_precision_is_never_squared_for_lrn(tmp_path, out):
    text = "(float16[1,16,32,32] x) => (float16[1,16,32,32] y) { y = LRN<size=5>(x) }"
    assert optimize(save(tmp_path / "in.onnx", text), out)["operators"]["after"] == {"LRN": 1}


def test_a_users_rule_runs_whatever_its_file_is_called(tmp_path, out):
    rules = tmp_path / "attention.rules"
    rules.write_text("rule mine match Y = Abs(Neg(X)) build Y = Abs(X)")
    source = save(tmp_path / "in.onnx", "(float[8] x) => (float[8] y) { n = Neg(x) y = Abs(n) }")
    assert optimize(source, out, "--rules", rules, "--disable=identities")["rules_used"] == {
        "mine": 1
    }


def test_a_group_that_the_target_skips_runs_on_request(tmp_path, out):
    text = "(float[64,128] x) => (float[64,128] y) { y = MatMul(x, w) }"
    source = save(tmp_path / "in.onnx", text, w=(128, 128))
    usual, asked = (
        optimize(source, out, "--target=generic", *flag)
        for flag in ([], ["--enable=matmul_as_conv"])
    )
    assert asked["saturation"]["enodes"] > usual["saturation"]["enodes"]


@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [("y.strides", "y.stride", "did you mean 'strides'"), ("'float'", "'float32'", "no type")],
)
def test_a_mistyped_word_in_a_profiles_formula_is_named(tmp_path, right, wrong, words):
    profile = """{"version": 1, "name": "p",
        "devices": [{"name": "cpu", "launch": 1, "gigaflops": 1, "gigabytes_per_second": 1}],
        "kernels": [{"operators": ["Conv"], "when": "y.strides[0] == 1 and type(y) == 'float'"}]}"""
    (tmp_path / "p.json").write_text(profile)
    assert run("cost", EXAMPLE, "--target", tmp_path / "p.json").returncode == 0
    (tmp_path / "p.json").write_text(profile.replace(right, wrong))
    assert words in run("cost", EXAMPLE, "--target", tmp_path / "p.json").stderr


def test_likely_first_mistakes_get_the_right_hint(out):
    assert "did you mean 'ort-cpu'" in run("optimize", EXAMPLE, out, "--target=cpu").stderr
    assert "onnxsat optimize IN OUT" in run(EXAMPLE, out).stderr


def test_a_functions_opset_must_be_a_version_too(tmp_path, out):
    (tmp_path / "in.onnxtxt").write_text("""<ir_version: 8, opset_import: ["": 17, "mine": 1]>
        g (float[2] x) => (float[2] y) { y = mine.F(x) }
        <domain: "mine", opset_import: ["other": -17]> F (a) => (b) { b = other.G(a) }""")
    done = run("optimize", tmp_path / "in.onnxtxt", out)
    assert done.returncode == 2
    assert "-17 is not an opset version" in done.stderr


@pytest.mark.parametrize("suffix", ["onnx", "onnxtxt"])
def test_a_dynamic_slice_of_opset_10_does_not_share_its_operands_buffer(suffix, tmp_path):
    source, result = tmp_path / "in.onnxtxt", tmp_path / f"out.{suffix}"
    source.write_text("""<ir_version: 7, opset_import: ["": 10]>
        tail (float[N,8] x) => (float[?,8] y, float[N,8] z)
        <int64[1] start = {-2}, int64[1] end = {100}, int64[1] axis = {0}> {
          a = Sin(x)  b = Slice(a, start, end, axis)  c = Softmax(b)  d = Softmax(c)  y = Cos(d)
          e = ReduceSum<axes = [0]>(y)  f = Add(a, e)  g = Softmax(f)  h = Softmax(g)  z = Tanh(h)
        }""")
    assert run("optimize", source, result, "--no-check").returncode == 0
    text = suffix == "onnxtxt"
    model = onnx.parser.parse_model(result.read_text()) if text else onnx.load(result)
    sliced = next(node.output[0] for node in model.graph.node if node.op_type == "Slice")
    inferred = onnx.shape_inference.infer_shapes(model).graph.value_info
    rows = next(info for info in inferred if info.name == sliced).type.tensor_type.shape.dim[0]
    assert rows.dim_param != "N"
    y, z = Session(model).run({"x": np.ones((5, 8), np.float32)})
    assert (y.shape, z.shape) == ((2, 8), (5, 8))
    checked = run("check", result, result, "--dim", "N=5")
    assert checked.stdout.startswith("passed")
    assert "one size" not in checked.stdout + checked.stderr


def test_a_rule_that_fails_the_check_is_left_out_with_a_warning(tmp_path, out):
    # No rule that can be proved is wrong, so a tolerance of 0 makes its rounding count as a fault.
    source = save(
        tmp_path / "in.onnx",
        """(float[64,32] x) => (float[64,32] y) {
            there = Transpose<perm=[1,0]>(x)
            back = Transpose<perm=[1,0]>(there)
            product = MatMul(back, w)
            [scale] y = Mul(product, k) }""",
        w=(32, 32),
        k=(32,),
    )
    done = run("optimize", source, out, "--tolerance", "0", "--json", "-", "--quiet")
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert result["check"]["status"] == "passed"
    assert result["operators"]["after"] == {"MatMul": 1, "Mul": 1}
    assert result["fallbacks"][0]["node"] == "scale"
    for fallback in result["fallbacks"]:
        assert fallback["rule"] not in result["rules_used"]
        assert fallback["message"] in done.stderr
