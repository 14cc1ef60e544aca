"""Choices follow the target and the objective, and the cost commands say what they found."""

import json

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from bench.program import onnxsat


def save(path, signature, nodes, **weights):
    header = '<ir_version: 8, opset_import: ["": 17]>'
    model = onnx.parser.parse_model(f"{header} model {signature} {{ {nodes} }}")
    random = np.random.default_rng(0)
    for name, shape in weights.items():
        data = random.standard_normal(shape, dtype=np.float32) / 16
        model.graph.initializer.append(numpy_helper.from_array(data, name))
    onnx.save(model, path)
    return path


def report(*arguments):
    return json.loads(onnxsat(*arguments, "--json", "-", seconds=200))


@pytest.fixture
def three_products(tmp_path):
    return save(
        tmp_path / "three.onnx",
        "(float[128,256] x) => (float[128,256] p, float[128,256] q, float[128,256] r)",
        """a = MatMul(x, w1) b = MatMul(x, w2) c = MatMul(x, w3)
           p = Relu(a) q = Tanh(b) r = Sigmoid(c)""",
        **{f"w{n}": (256, 256) for n in (1, 2, 3)},
    )


@pytest.mark.parametrize(("target", "products"), [("gpu", 1), ("npu", 3), ("ort-cpu", 3)])
def test_parallel_products_merge_only_where_it_pays(three_products, tmp_path, target, products):
    out = tmp_path / "out.onnx"
    result = report("optimize", three_products, out, "--target", target)
    operators = result["operators"]["after"]
    assert operators.get("MatMul", 0) + operators.get("Gemm", 0) == products
    assert result["cost"]["after"] == report("cost", out, "--target", target)["cost"]


def test_a_kernel_is_not_enlarged_to_merge_on_the_cpu(tmp_path):
    model = save(
        tmp_path / "fire.onnx",
        "(float[1,16,55,55] x) => (float[1,128,55,55] y)",
        "a = Conv(x, w1) b = Conv<pads=[1,1,1,1]>(x, w3) y = Concat<axis=1>(a, b)",
        w1=(64, 16, 1, 1),
        w3=(64, 16, 3, 3),
    )
    result = report("optimize", model, tmp_path / "out.onnx", "--max-growth", "3")
    assert result["operators"]["after"]["Conv"] == 2


def test_the_result_says_where_each_node_runs(tmp_path):
    model = save(
        tmp_path / "mixed.onnx",
        "(float[1,8,16,16] x) => (float[1,8,16,16] y)",
        "a = Conv(x, w) y = Erf(a)",
        w=(8, 8, 1, 1),
    )
    placement = report("optimize", model, tmp_path / "out.onnx", "--target", "npu")["placement"]
    assert {n["operator"]: n["device"] for n in placement["nodes"]} == {"Conv": "npu", "Erf": "cpu"}
    assert [(t["from"], t["to"]) for t in placement["transfers"]] == [
        ("cpu", "npu"),
        ("npu", "cpu"),
    ]
    assert "2 transfers" in onnxsat("cost", model, "--target", "npu")


def test_the_memory_objective_lowers_a_branching_models_peak(tmp_path):
    model = save(
        tmp_path / "branches.onnx",
        "(float[512,16] x) => (float[512,1] y)",
        """a = MatMul(x, w1) b = MatMul(x, w2) c = MatMul(x, w3)
           p = ReduceMax<axes=[1]>(a) q = ReduceMax<axes=[1]>(b) r = ReduceMax<axes=[1]>(c)
           y = Sum(p, q, r)""",
        **{f"w{n}": (16, 1024) for n in (1, 2, 3)},
    )
    out = tmp_path / "out.onnx"
    peak = report("optimize", model, out, "--objective", "memory")["peak_memory"]
    assert peak["after"] < 0.4 * peak["before"]
    assert report("cost", out)["peak_memory"] == peak["after"]


def test_tuning_keeps_a_candidate_only_if_it_measured_faster(three_products, tmp_path):
    result = report("optimize", three_products, tmp_path / "out.onnx", "--tune")
    ratios, kept = result["tuning"]["ratios"], result["tuning"]["kept"]
    assert result["check"]["status"] == "passed"
    assert min(ratios) >= 0.99 if kept is None else ratios[kept] < 0.99


def test_measured_costs_repeat_from_their_cache(three_products, tmp_path, monkeypatch):
    monkeypatch.setenv("ONNXSAT_CACHE", str(tmp_path / "cache"))
    first = report("cost", three_products, "--cost", "measured")
    assert "MatMul" in next((tmp_path / "cache").iterdir()).read_text()
    assert report("cost", three_products, "--cost", "measured") == first


@pytest.mark.slow
def test_a_calibrated_profile_is_a_target(three_products, tmp_path):
    profile = tmp_path / "mine.json"
    assert report("calibrate", profile, "--time-limit", "0") == json.loads(profile.read_text())
    assert report("cost", three_products, "--target", profile)["target"] == "ort-cpu, calibrated"
