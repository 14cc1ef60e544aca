import pytest

import onnxsat


def test_cost_prices_a_model_by_operator(make_model):
    model = make_model("a = Exp(x) b = Exp(a) y = Relu(b)")
    small = onnxsat.cost(model, dims={"N": 8}, target="generic")
    large = onnxsat.cost(model, dims={"N": 8000}, target="generic", nodes=True)
    assert (large.target, large.sizes, large.guessed_sizes) == ("generic", {"N": 8000}, {})
    assert [(entry.name, entry.kernels) for entry in large.operators] == [("Exp", 2), ("Relu", 1)]
    assert large.cost == pytest.approx(sum(entry.cost for entry in large.operators))
    assert large.cost > small.cost
    assert large.peak_memory == 1000 * small.peak_memory
    assert "layout" in large.text


def test_cost_names_a_target_that_does_not_exist(wasteful):
    with pytest.raises(onnxsat.OnnxsatError, match="nowhere"):
        onnxsat.cost(wasteful, target="nowhere")


def test_calibrate_passes_its_options_and_returns_the_profile(fake_program, tmp_path):
    profile = """'{"version": 2, "name": "board", "source": "'"$3 $4"'"}'"""
    fake_program(f'echo {profile} >"$6"')
    result = onnxsat.calibrate(tmp_path / "board.json", target="generic", runner=["ssh", "board"])
    assert (result.path, result.name) == (tmp_path / "board.json", "board")
    assert result.source == "--target=generic --runner=ssh board"


@pytest.mark.slow
def test_a_calibrated_profile_is_a_target(wasteful, tmp_path):
    profile = onnxsat.calibrate(tmp_path / "mine.json", time_limit=1)
    assert onnxsat.cost(wasteful, target=profile.path).target == profile.name
