"""Models of the kinds that other optimizers have miscompiled, optimized without the data check."""

from functools import partial
from pathlib import Path

import onnx
import pytest

from bench.isolation import failure_of
from bench.judge import Failure
from bench.program import onnxsat
from tests.end_to_end.hazard_case import load_case, with_raw_data
from tests.end_to_end.hazard_judge import check_output

FOLDER = Path(__file__).parent / "hazards"


@pytest.mark.parametrize("encoding", ["typed_fields", "raw_data"])
@pytest.mark.parametrize("name", sorted(path.stem for path in FOLDER.glob("*.onnxtxt")))
def test_the_meaning_is_kept(name, encoding, tmp_path):
    case = load_case(FOLDER / f"{name}.onnxtxt")
    source, result = tmp_path / "in.onnx", tmp_path / "out" / "out.onnx"
    result.parent.mkdir()
    onnx.save(with_raw_data(case.model) if encoding == "raw_data" else case.model, source)
    onnxsat("optimize", source, result, "--no-check")
    if failure := failure_of(partial(check_output, case, result)):
        raise failure


@pytest.mark.parametrize(
    ("name", "right", "wrong", "complaint"),
    [
        ("near_zero_constant", "Add(power, epsilon)", "Identity(power)", "differs"),
        ("random_not_shared", "Sub(first, second)", "Sub(first, first)", "no longer random"),
        ("overridable_initializer", "float gain, ", "", "no longer overridable"),
        ("names_and_metadata", '"revision": "7"', '"revision": "8"', "metadata_props"),
        ("dropout_mask", "float[N,3] x", "float[1,3] x", "was declared"),
        ("custom_domain", "acme.Identity(table)", "Identity(table)", "custom nodes"),
    ],
)
def test_the_judge_catches_a_miscompilation(name, right, wrong, complaint, tmp_path):
    path, result = FOLDER / f"{name}.onnxtxt", tmp_path / "out.onnx"
    onnx.save(onnx.parser.parse_model(path.read_text().replace(right, wrong)), result)
    with pytest.raises(Failure, match=complaint):
        check_output(load_case(path), result)
