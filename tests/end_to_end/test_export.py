"""Exported rules, under the real onnxscript."""

import importlib.util
import json
import re
import subprocess
import sys
import unittest

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from onnxscript.rewriter import RewriteRuleSet

from bench.inference import Session
from bench.judge import load_valid
from tests.end_to_end.small_models import difference, normal, operators, parse
from tests.end_to_end.test_optimize import run

# Between them: commuted operands, biases, numbers, `for`, groups, `either`, tables and `safe`.
RULES = [
    "activation_behind_identity_conv",
    "batchnorm_into_conv",
    "collect_scales",
    "conv_of_shift",
    "expand_into_right_operand",
    "fuse_gelu",
    "idempotent",
    "pad_into_conv",
    "reshape_twice",
    "slice_of_concat",
    "sum_of_matmuls",
    "transpose_after_concat",
]


def export(folder, *rules):
    done = run("export", *rules, "--to", "onnxscript", folder, "--json", "-")
    assert done.returncode in (0, 1, 3), done.stderr
    return {rule["name"]: rule for rule in json.loads(done.stdout)["rules"]}


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    assert {rule["status"] for rule in export(folder, *RULES).values()} == {"exported"}
    return folder


def load(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def rewritten(path, model):
    """The result, or None if the rule does not fire."""
    model = ir.serde.deserialize_model(onnx.shape_inference.infer_shapes(model))
    return ir.serde.serialize_model(model) if load(path).rules.apply_to_model(model) else None


def own_rule(folder, text):
    (folder / "own.rules").write_text(text)
    return export(folder, folder / "own.rules")


def test_the_written_tests_pass(exported):
    command = [sys.executable, "-m", "unittest", "discover", "-p", "*_test.py"]
    done = subprocess.run(command, cwd=exported, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert int(re.search(r"Ran (\d+) tests", done.stderr)[1]) > 5 * len(RULES)


def passes_with(exported, tmp_path, monkeypatch, name, pattern, replacement):
    """Whether a rule's tests still pass after an edit of its code."""
    code, edits = re.subn(pattern, replacement, (exported / f"{name}.py").read_text(), count=1)
    assert edits == 1
    (tmp_path / "edited.py").write_text(code)
    monkeypatch.setitem(sys.modules, name, load(tmp_path / "edited.py"))
    tests = unittest.defaultTestLoader.loadTestsFromModule(load(exported / f"{name}_test.py"))
    return tests.run(unittest.TestResult()).wasSuccessful()


@pytest.mark.parametrize(
    ("name", "guard"),
    [
        ("pad_into_conv", "$p >= 0"),
        ("pad_into_conv", "$p[0:2] == 0"),
        ("pad_into_conv", "value has its default"),
        ("conv_of_shift", "pads has its default"),
        ("batchnorm_into_conv", "const(Mean)"),
        ("sum_of_matmuls", "finite(X)"),
    ],
)
def test_the_written_tests_notice_a_lost_guard(name, guard, exported, tmp_path, monkeypatch):
    line = rf'_require\(.*, "{re.escape(guard)}"\)'
    assert not passes_with(exported, tmp_path, monkeypatch, name, line, "pass")


def test_the_written_tests_notice_an_error_of_a_thousandth(exported, tmp_path, monkeypatch):
    edit = r"op.Gelu\(x\), 2\)"
    assert passes_with(exported, tmp_path, monkeypatch, "fuse_gelu", edit, "op.Gelu(x), 2.0)")
    assert not passes_with(exported, tmp_path, monkeypatch, "fuse_gelu", edit, "op.Gelu(x), 2.002)")


def test_the_pairs_are_valid_models_that_load(exported, tmp_path):
    pairs = sorted(exported.glob("*_cases/fires*.before.onnxtxt"))
    assert len(pairs) >= 2 * len(RULES)
    for before in pairs:
        for path in (before, before.with_name(before.name.replace(".before.", ".after."))):
            onnx.save(onnx.parser.parse_model(path.read_text()), tmp_path / "side.onnx")
            Session(load_valid(tmp_path / "side.onnx"))


def padded_conv(attributes):
    return parse(
        f"""g (float[N,2,5] x) => (float[N,3,L] y) <int64[6] pads = {{0,0,1,0,0,2}}> {{
          p = Pad(x, pads) y = Conv{attributes}(p, w) }}""",
        w=normal(3, 2, 3),
    )


def test_a_rule_fires_at_a_dynamic_batch_and_without_a_bias(exported):
    model = padded_conv("<strides=[2]>")
    result = rewritten(exported / "pad_into_conv.py", model)
    assert "Pad" not in operators(result)
    assert difference(model, result, {"x": normal(4, 2, 5)}, "none") < 1e-6


def test_an_attribute_that_the_rule_does_not_mention_stops_it(exported):
    assert rewritten(exported / "pad_into_conv.py", padded_conv('<auto_pad="SAME_UPPER">')) is None


@pytest.mark.parametrize(("other", "fires"), [("1,3", True), ("N,3", False), ("M,3", False)])
def test_sizes_are_not_equal_by_their_names(other, fires, exported):
    model = parse(
        f"""g (float[N,3] a, float[{other}] b) => (float[K,3] y) <int64[2] shape = {{1,3}}> {{
          e = Expand(b, shape) y = Add(a, e) }}"""
    )
    assert (rewritten(exported / "expand_into_right_operand.py", model) is not None) == fires


@pytest.mark.parametrize(("declared", "width"), [("N,4", 4), ("1,8", 8)])
def test_an_outputs_declared_sizes_are_not_believed(declared, width, exported):
    model = parse(
        f"""g (float[N,8] x) => (float[{declared}] y)
          <int64[3] r = {{-1,2,4}}, int64[2] s = {{-1,{width}}}> {{
          t = Reshape(x, r) y = Reshape(t, s) }}"""
    )
    result = rewritten(exported / "reshape_twice.py", model)
    assert difference(model, result, {"x": normal(3, 8)}, "none") == 0


def test_sizes_in_a_branch_are_not_equal_by_their_names(tmp_path):
    export(tmp_path, "expand_nothing")
    model = parse(
        """g (float[N] x, float[N] z, bool c) => (float[M] y) {
          y = If(c) <then_branch = a () => (float[K] p) <float[N] e> {
                       t = Relu(x) s = Shape(z) e = Expand(t, s) p = Relu(e) },
                     else_branch = b () => (float[J] q) { q = Relu(z) }> }"""
    )
    assert rewritten(tmp_path / "expand_nothing.py", model) is None


def test_shapes_are_derived_through_a_deep_model_and_anew_in_each_pass(exported):
    chain = " ".join(f"t{i + 1} = Neg(t{i})" for i in range(1200))
    text = f"""g (float[N,3] a, float[N,3] t0) => (float[N,3] y) <int64[2] shape = {{1,3}}> {{
      {chain} e = Expand(t1200, shape) y = Add(a, e) }}"""
    model = ir.serde.deserialize_model(parse(text))
    rules = load(exported / "expand_into_right_operand.py").rules
    assert rules.apply_to_model(model) == 0
    model.graph.inputs[1].shape = ir.Shape([1, 3])
    assert rules.apply_to_model(model) == 1


SLICED = """(float[4] x) => (float[M] y)
  <int64[1] s = {{-1}}, int64[1] e = {{{}}}, int64[1] a = {{0}}, int64[1] k = {{{}}}> {{
  t = Neg(x) y = Slice(t, s, e, a, k) }}"""
REDUCED = """(float[N,4,3] x) => (float[A,B,C] y)
  <int64[1] a = {{{}}}, int64[1] one = {{1}}, int64[1] e = {{3}}> {{
  t = ReduceSum(x, a) y = Slice(t, one, e, one) }}"""
OWN_RULES = """
rule pad scope rank <= 1 match Y = Neg(Neg(Pad<pads=$p>(X))) build Y = Pad<pads=$p>(X)
rule concat scope rank <= 2 match Y = Neg(Neg(Concat<axis=0>(A, B))) build Y = Concat<axis=0>(A, B)
rule prelu scope rank <= 1 match Y = Neg(Neg(PRelu(A, B))) build Y = PRelu(A, B)
"""
NEGATED = "u = Neg(t) y = Neg(u) }}"
PADDED = "(float[2] x) => (float[M] y) <int64[2] p = {{{}, 4}}> {{ t = Pad(x, p) " + NEGATED
JOINED = "(float[{},3] a, float[2,{}] b) => (float[M,K] y) {{ t = Concat<axis=0>(a, b) " + NEGATED
SLOPED = "(float[N] x, float[{}] s) => (float[M] y) {{ t = PRelu(x, s) " + NEGATED


@pytest.mark.parametrize(
    ("name", "text", "plain", "odd"),
    [
        ("slice_before_unary", SLICED, (1, -1), (2**63 - 1, -1)),
        ("slice_before_unary", SLICED, (1, -1), (2**31 - 1, -1)),
        ("slice_before_unary", SLICED, (1, -1), (1, -(2**40))),
        ("slice_before_reduction", REDUCED, (2,), (-1,)),
        ("pad", PADDED, (-2,), (-3,)),
        ("concat", JOINED, (1, 3), ("N", "B")),
        ("prelu", SLOPED, (1,), (3,)),
    ],
    ids=lambda given: given if isinstance(given, str) and given.isidentifier() else "",
)
def test_it_stays_where_the_runtime_departs_from_the_standard(name, text, plain, odd, tmp_path):
    own = [line for line in OWN_RULES.splitlines() if line.startswith(f"rule {name} ")]
    assert own_rule(tmp_path, own[0]) if own else export(tmp_path, name)
    assert rewritten(tmp_path / f"{name}.py", parse("g " + text.format(*plain))) is not None
    assert rewritten(tmp_path / f"{name}.py", parse("g " + text.format(*odd))) is None


def test_a_variable_may_be_an_inner_value_too(tmp_path):
    export(tmp_path, "add_negation")
    model = parse("g (float[2] x) => (float[2] y) { t = Neg(x) y = Add(t, t) }")
    assert rewritten(tmp_path / "add_negation.py", model) is None


@pytest.mark.parametrize(("factor", "fires"), [(3, True), (1e30, False), (1e-30, False)])
def test_new_constants_may_not_overflow_or_underflow(factor, fires, exported):
    text = "g (float[2] x) => (float[2] y) { t = Mul(a, x) y = Mul(t, a) }"
    model = parse(text, a=np.float32(factor))
    assert (rewritten(exported / "collect_scales.py", model) is not None) == fires


def test_a_rule_does_not_go_on_matching_its_own_result(exported):
    model = parse("g (float[1,2,3,3] x) => (float[1,2,3,3] y) { y = LeakyRelu(x) }")
    result = rewritten(exported / "activation_behind_identity_conv.py", model)
    assert operators(result)["Conv"] == 1


def test_no_operator_is_brought_in_that_the_runtime_lacks_for_the_type(tmp_path):
    model = parse("g (double[2] x) => (double[2] y) { y = HardSwish(x) }")
    export(tmp_path, "hardswish_as_gate")
    assert rewritten(tmp_path / "hardswish_as_gate.py", model) is None


def test_a_rule_and_its_inverse_end_in_one_set(tmp_path):
    names = ["relu_after_maxpool", "relu_before_maxpool"]
    export(tmp_path, *names)
    rules = RewriteRuleSet([rule for name in names for rule in load(tmp_path / f"{name}.py").rules])
    text = """g (float[1,1,4] x) => (float[1,1,3] y) {
      t = Relu(x) y = MaxPool<kernel_shape=[2]>(t) }"""
    assert rules.apply_to_model(ir.serde.deserialize_model(parse(text))) == 2


def test_a_rule_fires_within_a_branch(exported):
    model = parse(
        """g (bool c, float[2] x) => (float[2] y) {
          y = If(c) <then_branch = a () => (float[2] u) { t = Relu(x) u = Relu(t) },
                     else_branch = b () => (float[2] v) { s = Abs(x) v = Abs(s) }> }"""
    )
    result = rewritten(exported / "idempotent.py", model)
    branches = [[node.op_type for node in a.g.node] for a in result.graph.node[0].attribute]
    assert sorted(branches) == [["Abs", "Identity"], ["Relu", "Identity"]]


def test_an_inner_value_that_is_an_output_survives(exported):
    model = parse("g (float[2] x) => (float[2] t, float[2] y) { t = Relu(x) y = Relu(t) }")
    result = rewritten(exported / "idempotent.py", model)
    assert [output.name for output in result.graph.output] == ["t", "y"]
    assert operators(result)["Relu"] == 1
    assert difference(model, result, {"x": normal(2)}, "none") == 0


def test_a_users_words_stay_text(tmp_path):
    words = '""" \\N{x} \'\'\' """"; raise SystemExit # \\'
    rule = f"# {words}\nrule mine scope rank <= 2 match If = Neg(Neg(op)) build If = op # \\"
    assert own_rule(tmp_path, rule)["mine"]["status"] == "exported"
    assert load(tmp_path / "mine.py").__doc__.splitlines()[0] == words
    model = parse("g (float[2] x) => (float[2] y) { t = Neg(x) y = Neg(t) }")
    assert operators(rewritten(tmp_path / "mine.py", model)) == {"Identity": 1}


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("rule wrong match Y = Relu(X) build Y = X", "verify"),
        ("rule numpy scope rank <= 1 match Y = Neg(Neg(X)) build Y = X", "would hide"),
        ("rule inspect scope rank <= 1 match Y = Neg(Neg(X)) build Y = X", "would hide"),
        ("rule a.b scope rank <= 1 match Y = Neg(Neg(X)) build Y = X", "Python module"),
    ],
)
def test_a_refused_rule_has_a_reason_and_no_files(text, reason, tmp_path):
    [rule] = own_rule(tmp_path, text).values()
    assert rule["status"] == "refused"
    assert reason in rule["reason"]
    assert [path.name for path in tmp_path.iterdir()] == ["own.rules"]


def test_a_refuted_rule_fails_the_export(tmp_path):
    (tmp_path / "own.rules").write_text("rule wrong match Y = Relu(X) build Y = X")
    done = run("export", "square", tmp_path / "own.rules", "--to=onnxscript", tmp_path)
    assert done.returncode == 1
    assert "wrong: 'onnxsat verify' refutes it:\n    case" in done.stdout


def test_a_file_without_rules_is_bad_input(tmp_path):
    (tmp_path / "own.rules").write_text("version 2")
    done = run("export", tmp_path / "own.rules", "--to=onnxscript", tmp_path)
    assert (done.returncode, "has no rules" in done.stderr) == (2, True)


def test_fast_math_must_be_asked_for(tmp_path):
    assert "--fast-math" in export(tmp_path, "multiply_by_zero")["multiply_by_zero"]["reason"]
    export(tmp_path, "multiply_by_zero", "--fast-math")
    assert "a NaN" in load(tmp_path / "multiply_by_zero.py").__doc__


@pytest.mark.parametrize("name", ["square.py", "square_test.py"])
def test_a_users_file_is_not_overwritten(name, tmp_path):
    (tmp_path / name).write_text("mine = 1")
    done = run("export", "square", "--to=onnxscript", tmp_path)
    assert (done.returncode, "did not write" in done.stderr) == (2, True)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "mine = 1")]


def test_an_export_replaces_its_own_old_cases(tmp_path):
    rule = "rule mine scope rank <= 1 match Y = Neg(Neg(X)) {} build Y = X"
    own_rule(tmp_path, rule.format("where rank(X) == 1"))
    assert list(tmp_path.glob("mine_cases/*where*"))
    (tmp_path / "mine_cases/fires_mine.before.onnxtxt").touch()
    assert own_rule(tmp_path, rule.format(""))["mine"]["status"] == "exported"
    assert not list(tmp_path.glob("mine_cases/*where*"))
    assert (tmp_path / "mine_cases/fires_mine.before.onnxtxt").exists()


@pytest.mark.parametrize("half", ["lo >= 0", "hi >= 1"])
def test_each_half_of_a_guard_has_a_near_miss(half, tmp_path, monkeypatch):
    own_rule(
        tmp_path,
        """rule mine scope rank <= 1 match Y = Relu(Clip<min=$lo, max=$hi>(X))
           where $lo >= 0 and $hi >= 1 build Y = Clip<min=$lo, max=$hi>(X)""",
    )
    assert not passes_with(tmp_path, tmp_path, monkeypatch, "mine", rf"(?<!\$){half}", "True")


def test_what_onnxscript_cannot_say_is_refused(tmp_path):
    rules = export(tmp_path, "merge_matmuls", "fuse_conv_relu")
    assert "several values" in rules["merge_matmuls"]["reason"]
    assert "FusedConv" in rules["fuse_conv_relu"]["reason"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["sqare", "--to=onnxscript", "out"], "did you mean 'square'"),
        (["square", "--to=onnxscript"], "FOLDER"),
        (["square", "out"], "add --to onnxscript"),
        (["square", "mine.rules", "--to=onnxscript"], "must be the folder"),
        (["square", "--to=onnxscript", "/dev/null/out"], "cannot make the folder"),
    ],
)
def test_bad_arguments_are_named(words, message):
    done = run("export", *words)
    assert done.returncode == 2
    assert message in done.stderr
