import copy
import json
import pickle
from pathlib import Path

import numpy as np
import onnx
import pytest

import onnxsat
from onnxsat._options import to_arguments


def test_optimize_takes_a_model_and_leaves_it_alone(wasteful):
    original = copy.deepcopy(wasteful)
    result = onnxsat.optimize(wasteful, dims={"N": 16})
    assert wasteful == original
    assert [node.op_type for node in result.model.graph.node] == ["Relu"]
    assert (result.nodes_before, result.nodes_after, result.path) == (4, 1, None)
    assert result.cost_after <= result.cost_before
    assert result.check_status == "passed"


@pytest.mark.parametrize("output", ["out.onnx", "out.onnxtxt", "-ä b.onnx"])
def test_optimize_takes_and_writes_paths(wasteful, output, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(wasteful, "-in.onnx")
    result = onnxsat.optimize("-in.onnx", output, check=False)
    assert result.path == tmp_path / output
    assert len(result.model.graph.node) == 1
    assert result.check_status == "skipped"


def test_options_reach_the_program(wasteful):
    inputs = {"x": np.ones((4, 3), np.float32).T}
    result = onnxsat.optimize(wasteful, inputs=inputs, input_shapes={"x": (3, 4)}, target="generic")
    assert result.model.graph.input[0].type.tensor_type.shape.dim[0].dim_value == 3
    assert result.check_status == "passed"


def test_options_are_spelled_as_flags(tmp_path):
    options = {
        "fast_math": True,
        "tune": False,
        "opset": None,
        "max_growth": 1.5,
        "disable": ["a", "b"],
        "rules": Path("my.rules"),
        "assume": ["a == b", "c > 0"],
        "tolerance": 1e-3,
        "only_inputs": True,
        "extra_arguments": ["--quiet"],
    }
    assert to_arguments(options, onnxsat.OptimizeOptions, tmp_path) == [
        "--fast-math",
        "--max-growth=1.5",
        "--disable=a",
        "--disable=b",
        "--rules=my.rules",
        "--assume=a == b",
        "--assume=c > 0",
        "--tolerance=0.001",
        "--only-inputs",
        "--quiet",
    ]


def test_a_wrong_argument_is_a_type_error(wasteful):
    with pytest.raises(TypeError, match="no option 'fastmath'"):
        onnxsat.optimize(wasteful, fastmath=True)
    with pytest.raises(TypeError, match="not GraphProto"):
        onnxsat.optimize(wasteful.graph)


def test_bad_input_raises_the_commands_message(tmp_path):
    with pytest.raises(onnxsat.OnnxsatError, match=r"missing\.onnx") as caught:
        onnxsat.optimize(tmp_path / "missing.onnx")
    assert caught.value.exit_status == 2


def test_a_fallback_is_in_the_result_and_is_a_warning(wasteful, fake_program, tmp_path):
    document = onnxsat.optimize(wasteful).json
    assert document["fallbacks"] == []
    document["fallbacks"] = [{"rule": "r", "node": "n", "message": "r made y differ"}]
    fake_program(f"cat >\"$5\" <<'END'\n{json.dumps(document)}\nEND")
    with pytest.warns(UserWarning, match="r made y differ"):
        result = onnxsat.optimize(wasteful, tmp_path / "out.onnx")
    assert result.fallbacks == [onnxsat.Fallback("r", "n", "r made y differ")]


def test_an_error_survives_the_way_from_a_worker():
    sent = pickle.loads(pickle.dumps(onnxsat.OnnxsatError("killed", -9)))
    assert (str(sent), sent.exit_status) == ("killed", -9)


def test_a_killed_program_raises(wasteful, fake_program):
    fake_program("kill -KILL $$")
    with pytest.raises(onnxsat.OnnxsatError, match="stopped") as caught:
        onnxsat.optimize(wasteful)
    assert caught.value.exit_status == -9


def test_a_missing_program_says_what_to_do(monkeypatch, tmp_path):
    monkeypatch.setenv("ONNXSAT_PROGRAM", str(tmp_path / "nothing"))
    with pytest.raises(onnxsat.OnnxsatError, match="install the wheel"):
        onnxsat.verify()


def test_check_tells_equal_from_different(wasteful, make_model):
    same = onnxsat.check(wasteful, make_model("y = Relu(x)"))
    assert same and same.max_abs_error == 0
    different = onnxsat.check(wasteful, make_model("y = Abs(x)"))
    assert not different and different.status == "failed"


def test_prove_gives_a_verdict_or_a_counterexample(wasteful, make_model):
    assert onnxsat.prove(wasteful, make_model("y = Relu(x)")).verdict == "proved"
    refuted = onnxsat.prove(wasteful, make_model("y = Identity(x)"))
    assert not refuted and refuted.verdict == "refuted"
    assert refuted.counterexample_dims["N"] >= 1


@pytest.mark.parametrize(
    ("verdict", "status", "holds"),
    [("tested", 0, True), ("refuted", 1, False), ("unknown", 3, False)],
)
def test_verify_returns_verdicts_rather_than_raising(verdict, status, holds, fake_program):
    document = f'{{"version": 1, "rules": [{{"name": "r", "verdict": "{verdict}", "seconds": 2}}]}}'
    fake_program(f"echo '{document}' >\"$4\"; exit {status}")
    result = onnxsat.verify("my.rules")
    assert result.rules == [onnxsat.RuleVerdict("r", verdict, 2)]
    assert bool(result) == holds


def test_verify_names_the_place_of_a_mistake(tmp_path):
    rules = tmp_path / "my.rules"
    rules.write_text(")\n")
    with pytest.raises(onnxsat.OnnxsatError, match=r"my\.rules:1:1"):
        onnxsat.verify(rules)


def test_compare_lists_orders_that_saturation_is_no_dearer_than(wasteful):
    result = onnxsat.compare(wasteful, target="generic")
    assert result.saturation < result.original
    assert result.saturation <= min(order.cost for order in result.orders)


@pytest.mark.parametrize(
    "options",
    [
        {"fast_math": "false"},
        {"dims": "batch=8"},
        {"input_shapes": {"x": "1,4"}},
        {"inputs": np.ones(3)},
        {"extra_arguments": "--explain"},
    ],
)
def test_an_option_of_the_wrong_form_is_named(wasteful, options):
    with pytest.raises(TypeError, match=f"{next(iter(options))} must be of the form"):
        onnxsat.optimize(wasteful, **options)


def test_an_unchecked_result_comes_with_a_warning(make_model):
    model = make_model("y = mine.Custom(x)")
    model.opset_import.add(domain="mine", version=1)
    with pytest.warns(UserWarning, match="not checked"):
        onnxsat.optimize(model)
