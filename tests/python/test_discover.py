import pytest

import onnxsat


def test_discover_writes_rules_that_optimize_takes(make_model, tmp_path):
    model = make_model("n = Neg(x) a = Relu(x) b = Relu(n) y = Add(a, b)")
    found = onnxsat.discover(model, tmp_path / "own.rules", dims={"N": 999}, effort=0.1, seed=1)
    (rule,) = found.rules
    assert found and rule.equation.endswith("= abs(x)") and rule.saves > 0
    assert rule.name in onnxsat.optimize(model, rules=found.path).rules_used


def test_finding_none_is_no_error(make_model, tmp_path):
    models = [make_model("y = Relu(x)"), make_model("y = Neg(x)")]
    found = onnxsat.discover(models, tmp_path / "own.rules", effort=0.05)
    assert not found and len(found.json["models"]) == 2


def test_an_unknown_option_is_named(make_model, tmp_path):
    with pytest.raises(TypeError, match="opset"):
        onnxsat.discover(make_model("y = Relu(x)"), tmp_path / "own.rules", opset=20)
