"""Seeded random models keep their results on every target. bench.random_models runs any number."""

import os

import numpy as np
import onnx
import pytest

from bench.judge import Failure, all_nodes
from bench.program import ROOT
from bench.random_models.campaign import compare, run_campaign
from bench.random_models.generate import generate


@pytest.mark.parametrize(
    "seeds",
    [
        pytest.param(range(200), id="slice"),
        pytest.param(range(524, 525), id="rules_that_feed_each_other"),
        pytest.param(range(13525, 13526), id="an_original_that_rounds_badly"),
        pytest.param(range(14030, 14031), id="a_dynamic_slice_in_opset_10"),
        pytest.param(range(200, 1500), id="more", marks=pytest.mark.slow),
    ],
)
def test_results_are_kept(seeds):
    jobs = len(os.sched_getaffinity(0))
    verdicts = list(run_campaign(seeds, ROOT / "build" / "random_models", jobs))
    if failures := [v.explanation for v in verdicts if v.status == "failed"]:
        pytest.fail("\n".join(failures), pytrace=False)
    assert sum(v.status == "passed" for v in verdicts) >= 0.99 * len(seeds)


def test_the_generator_is_valid_repeatable_and_varied():
    models = [generate(seed) for seed in range(300)]
    for model in models:
        onnx.checker.check_model(model, full_check=True)
    assert generate(17) == models[17]
    assert {model.opset_import[0].version for model in models} == set(range(7, 24))
    assert len({model.graph.input[0].type.tensor_type.elem_type for model in models}) == 5
    operators = {node.op_type for model in models for node in all_nodes(model)}
    assert operators >= {"If", "Loop", "Conv", "Gemm", "Split", "Shape", "Pad", "Erf", "Resize"}


def test_the_judge_catches_a_small_error(tmp_path):
    template = """<ir_version: 8, opset_import: ["": 17]>
        scale (float[N,8] x) => (float[N,8] y) <float k = {%s}> { y = Mul(x, k) }"""
    right, wrong = (onnx.parser.parse_model(template % factor) for factor in ("3.0", "3.003"))
    feeds_file = tmp_path / "inputs.npz"
    compare(right, right, 0, feeds_file)
    with pytest.raises(Failure, match="output y differs"):
        compare(right, wrong, 0, feeds_file)
    assert np.load(feeds_file)["x"].shape == (1, 8)
