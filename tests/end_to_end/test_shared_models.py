"""Trained models that other projects published."""

import json

import onnx
import pytest

from bench.inference import Session, inputs_path, load_feeds, worst_error
from bench.judge import check_interface, load_valid
from bench.paired import Method
from bench.program import SHARED, onnxsat

MODELS = sorted(SHARED.glob("models/*.onnx"))

pytestmark = [
    pytest.mark.slow,
    pytest.mark.parametrize("model", MODELS, ids=[model.stem for model in MODELS]),
]


@pytest.mark.parametrize("real_inputs", [True, False], ids=["real_inputs", "guessed_inputs"])
def test_the_result_is_checked_equal_and_no_dearer(model, real_inputs, tmp_path):
    result = tmp_path / "out.onnx"
    flags = ["--inputs", inputs_path(model)] if real_inputs else []
    report = json.loads(onnxsat("optimize", model, result, *flags, "--json", "-", seconds=120))
    assert report["check"]["status"] == "passed"
    assert report["cost"]["after"] <= report["cost"]["before"]
    check_interface(onnx.load(model), load_valid(result))
    feeds = load_feeds(inputs_path(model))
    assert worst_error(Session(model).run(feeds), Session(result).run(feeds)) <= Method.tolerance


def test_two_runs_give_the_same_bytes(model, tmp_path):
    results = [tmp_path / "first.onnx", tmp_path / "second.onnx"]
    for result in results:
        onnxsat("optimize", model, result, "--no-check", seconds=120)
    assert results[0].read_bytes() == results[1].read_bytes()
