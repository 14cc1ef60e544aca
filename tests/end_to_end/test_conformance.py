"""The ONNX project's own test models keep their expected outputs, as they are and when folded."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import onnx
import pytest

from bench.isolation import failure_of
from bench.judge import Failure, one_line
from bench.program import onnxsat
from tests.end_to_end.conformance_judge import case_folders, check_outputs, prepare

FOLDED_SHARE = 0.85


def is_folded(path):
    return all(node.op_type in ("Constant", "Identity") for node in onnx.load(path).graph.node)


def outcome(folder, scratch, fold):
    """One of "left out", "kept" and "folded", or a Failure."""
    source, result = scratch / f"{folder.name}.onnx", scratch / f"{folder.name}.out.onnx"
    case = prepare(folder, source, fold=fold)
    if case is None:
        return "left out"
    try:
        onnxsat("optimize", source, result, "--no-check")
    except Failure as failure:
        return failure
    failure = failure_of(partial(check_outputs, case, result))
    return failure or ("folded" if is_folded(result) else "kept")


@pytest.mark.parametrize("fold", [False, True], ids=["as_written", "inputs_as_constants"])
@pytest.mark.parametrize(
    "every", [pytest.param(13, id="slice"), pytest.param(1, id="whole", marks=pytest.mark.slow)]
)
def test_expected_outputs_are_kept(every, fold, tmp_path):
    folders = case_folders()[::every]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        outcomes = list(pool.map(partial(outcome, scratch=tmp_path, fold=fold), folders))
    failures = [
        f"{folder.name}: {one_line(found)}"
        for folder, found in zip(folders, outcomes, strict=True)
        if isinstance(found, Failure)
    ]
    if failures:
        pytest.fail("\n".join(failures), pytrace=False)
    counted = len(outcomes) - outcomes.count("left out")
    assert counted >= 1000 // every
    if fold:
        assert outcomes.count("folded") >= FOLDED_SHARE * counted
