"""Seeded random models keep their results on every target. bench.random_models runs any number."""

import os

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from bench.judge import Failure, all_nodes
from bench.program import ROOT
from bench.random_models.campaign import (
    RESULT,
    Verdict,
    judge_check,
    judge_result,
    original_outputs,
    run_campaign,
    summary,
)
from bench.random_models.comparison import distance
from bench.random_models.generate import Case, generate
from bench.random_models.reference import Health, Reference
from bench.random_models.worker import Crash, Worker


@pytest.mark.parametrize(
    ("seeds", "check"),
    [
        pytest.param(range(160), False, id="slice"),
        pytest.param(range(160, 460), True, id="more_with_the_check", marks=pytest.mark.slow),
    ],
)
def test_results_are_kept(seeds, check):
    jobs = len(os.sched_getaffinity(0))
    verdicts = list(run_campaign(seeds, ROOT / "build" / "random_models", jobs, check=check))
    if failures := [v.explanation for v in verdicts if v.status == "failed"]:
        pytest.fail("\n".join(failures), pytrace=False)
    assert sum(v.status == "passed" for v in verdicts) >= 0.9 * len(seeds)
    assert "Winograd fired in 0" not in summary(verdicts)


def test_the_generator_is_valid_repeatable_and_varied():
    cases = [generate(seed) for seed in range(300)]
    models = [case.model for case in cases]
    for model in models:
        onnx.checker.check_model(model, full_check=True)
    assert generate(17).model == models[17]
    np.testing.assert_equal(generate(17).trials, cases[17].trials)
    assert {model.opset_import[0].version for model in models} == set(range(7, 24))
    assert len({model.graph.input[0].type.tensor_type.elem_type for model in models}) == 5
    operators = {node.op_type for model in models for node in all_nodes(model)}
    assert operators >= {"If", "Loop", "Conv", "Gemm", "Split", "Shape", "Pad", "Erf", "Resize"}
    assert operators >= {"Floor", "Range", "OneHot", "IsNaN", "IsInf", "Einsum", "STFT", "LpPool"}
    assert any(model.functions for model in models)
    assert any("--opset" in case.flags for case in cases)
    fed = [x for case in cases for feeds in case.trials.values() for x in feeds.values()]
    assert any(x.size == 0 for x in fed)
    assert any(np.isnan(x).any() for x in fed)


def test_the_reference_computes_what_the_runtime_does():
    """Otherwise the original would seem inaccurate, and any result would pass."""
    far = []
    for seed in range(150):
        case = generate(seed)
        for name, outputs in list(original_outputs(case).items())[:1]:
            exact = Reference(case.model).exact(case.trials[name])
            for value, output in zip(exact, outputs, strict=True):
                if value.health == Health.SOUND and output.dtype == np.float32:
                    far.append((distance(output, value.data) > 1e-4 * (1 + abs(output))).any())
    assert len(far) > 150
    assert np.mean(far) < 0.03


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def judge(folder, before, after, x, dtype="float32", **weights):
    """Judge two bodies that compute y from x. A weight whose name starts with i is an int64."""
    x = np.asarray(x, dtype)
    kind = {"float32": "float", "float64": "double"}[dtype]
    tensor = f"{kind}[{','.join('?' * x.ndim)}]"
    models = []
    for body in (before, after):
        text = f'<ir_version: 8, opset_import: ["": 17]> g ({tensor} x) => ({tensor} y) {{{body}}}'
        models.append(onnx.parser.parse_model(text))
        for name, values in weights.items():
            array = np.asarray(values, "int64" if name.startswith("i") else dtype)
            models[-1].graph.initializer.append(numpy_helper.from_array(array, name))
    onnx.save(models[1], folder / RESULT)
    case = Case(models[0], {"given": {"x": x}}, [])
    judge_result(case, original_outputs(case), folder)


W, V = normal(16, 16, seed=1) / 4, normal(16, 16, seed=2) / 4
MEAN = normal(16, seed=3)
FLAT = np.where(np.arange(16) == 0, 1e-8, 0.7)
SCALER = "c = Sub(x, m) s = Div(c, d) y = MatMul(s, w)", "p = MatMul(x, u) y = Sub(p, b)"
NORMALIZATION = (
    """m = ReduceMean<axes = [-1]>(x) c = Sub(x, m) q = Mul(c, c) v = ReduceMean<axes = [-1]>(q)
    p = Add(v, e) s = Sqrt(p) y = Div(c, s)""",
    "y = LayerNormalization(x, ones)",
)
NORMALIZATION_WEIGHTS = {"e": 1e-5, "ones": np.ones(16)}


def scaler_weights(deviation):
    return {"m": MEAN, "d": deviation, "w": W, "u": (W.T / deviation).T, "b": MEAN / deviation @ W}


WRONG = {
    "a_small_error": ("y = Mul(x, a)", "y = Mul(x, b)", normal(8), {"a": 3, "b": 3.0003}),
    "a_one_pass_variance": (*NORMALIZATION, normal(4, 16) + 1013, NORMALIZATION_WEIGHTS),
    "a_folded_flat_column": (*SCALER, MEAN + normal(4, 16) * (FLAT > 0.1), scaler_weights(FLAT)),
    "a_lost_epsilon": (
        "a = Sub(x, one) b = Add(a, e) y = Div(x, b)",
        "a = Sub(x, one) y = Div(x, a)",
        [1, 4],
        {"one": 1, "e": 1e-8},
    ),
    "a_lost_rounding": (
        "a = Add(x, k) y = Sub(a, k)",
        "y = Identity(x)",
        normal(8),
        {"k": 12582912},
    ),
    "a_coarse_tail": (
        "y = Softmax(x)",
        "d = MatMul(x, w) y = Sigmoid(d)",
        [[0, 20], [1, 2]],
        {"w": [[1, -1], [-1, 1]]},
    ),
    "a_whole_number_missed": (
        "q = Div(x, d) y = Floor(q)",
        "q = Mul(x, r) y = Floor(q)",
        [41, 82, 50],
        {"d": 41, "r": 1 / 41},
    ),
    "a_dropped_guard": (
        "p = Softmax(x) bad = IsNaN(p) y = Where(bad, zero, p)",
        "y = Softmax(x)",
        [[1, 2], [np.nan, 0]],
        {"zero": 0},
    ),
    "a_dropped_infinite_bound": (
        "y = Clip(x, low, high)",
        "y = Clip(x, , high)",
        [-np.inf, 7],
        {"low": -np.inf, "high": 5},
    ),
}


@pytest.mark.parametrize("name", WRONG)
def test_the_judge_catches(name, tmp_path):
    before, after, x, weights = WRONG[name]
    judge(tmp_path, before, before, x, **weights)
    with pytest.raises(Failure, match="output y differs"):
        judge(tmp_path, before, after, x, **weights)
    np.testing.assert_equal(np.load(tmp_path / "in.inputs.npz")["x"], np.float32(x))


def test_the_judge_catches_another_shape(tmp_path):
    with pytest.raises(Failure, match=r"has shape \(7,\), not \(6,\)"):
        judge(tmp_path, "y = Slice(x, i0, i6)", "y = Identity(x)", normal(7), i0=[0], i6=[6])


def test_the_judge_catches_a_result_that_only_a_default_session_refuses(tmp_path):
    gate = "s = Sigmoid(b) y = Mul(x, s)"
    before, after = f"a = Mul(x, k) b = Div(a, h) {gate}", f"b = Mul(x, h) {gate}"
    with pytest.raises(Failure, match="in a default session"):
        judge(tmp_path, before, after, normal(8), "float64", k=4, h=2)


RIGHT = {
    "a_folded_scaler": (*SCALER, normal(500, 16), scaler_weights(np.full(16, 0.7))),
    "a_fused_normalization": (*NORMALIZATION, normal(500, 16), NORMALIZATION_WEIGHTS),
    # Sums near 1e5 are within rounding of a whole number about one time in a hundred.
    "a_step_after_a_reordered_sum": (
        "a = MatMul(x, w) b = MatMul(a, v) y = Floor(b)",
        "b = MatMul(x, u) y = Floor(b)",
        normal(500, 16) * 1e5,
        {"w": W, "v": V, "u": W @ V},
    ),
    "anything_after_an_unguarded_nan": (
        "a = Mul(x, zero) y = Relu(a)",
        "y = Mul(zeros, zero)",
        [np.nan, 1],
        {"zero": 0, "zeros": [0, 0]},
    ),
}


@pytest.mark.parametrize("name", RIGHT)
def test_the_judge_accepts(name, tmp_path):
    before, after, x, weights = RIGHT[name]
    judge(tmp_path, before, after, x, **weights)
    with pytest.raises(Failure):
        judge(tmp_path, before, "y = Concat<axis = 0>(x, x)", x, **weights)


def test_a_fall_back_or_a_failed_check_fails_the_seed():
    verdict = Verdict()
    judge_check({"check": {"status": "skipped", "notes": []}, "fallbacks": []}, verdict)
    with pytest.raises(Failure, match="the check failed: y differs"):
        judge_check({"check": {"status": "failed", "message": "y differs"}}, Verdict())
    fallen = Verdict("failed", rules=("winograd",))
    with pytest.raises(Failure, match="fell back"):
        judge_check({"check": {"status": "passed", "notes": []}, "fallbacks": [{}]}, fallen)
    assert summary([verdict, fallen]) == [
        "1 passed, 1 failed, 0 skipped, 0 refused by --opset",
        "Winograd fired in 1",
        "the check: 0 failed, 1 passed, 1 skipped",
        "1 fall-backs; 0 results went round a fault of the runtime",
    ]


def test_rounding_is_excused_where_nodes_of_noise_would_not_run(tmp_path):
    """Both hold an Einsum whose size ONNX infers wrongly."""
    verdicts = run_campaign([5082, 6465], tmp_path, jobs=1, check=True)
    assert [(verdict.status, verdict.check) for verdict in verdicts] == [("passed", "passed")] * 2


def test_a_worker_is_kept_until_it_crashes():
    worker = Worker()
    first = worker.call(os.getpid)
    assert worker.call(os.getpid) == first
    with pytest.raises(Crash, match="crashed"):
        worker.call(os.abort)
    assert worker.call(os.getpid) != first
    worker.close()
