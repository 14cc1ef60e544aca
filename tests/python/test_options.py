"""The package's options keep up with the program's, and reach it as they were meant."""

import inspect
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import onnxsat
from bench.program import ROOT
from bench.program import onnxsat as program
from onnxsat._options import to_arguments

RENAMED = {"dim": "dims", "input_shape": "input_shapes", "no_check": "check", "with": "with_"}
# The package passes these itself, or has other means.
NOT_OPTIONS = {"help", "json", "quiet"}
FOR_FOLDERS = {"jobs", "models", "list_models", "ignore_missing_dims"}


@pytest.mark.parametrize(
    ("command", "names"),
    [
        ("optimize", {*onnxsat.OptimizeOptions.__annotations__, *FOR_FOLDERS}),
        ("compare", onnxsat.CompareOptions.__annotations__),
        ("cost", onnxsat.EstimateOptions.__annotations__),
        ("calibrate", onnxsat.CalibrateOptions.__annotations__),
        ("discover", onnxsat.DiscoverOptions.__annotations__),
        ("export", inspect.signature(onnxsat.export).parameters),
        ("audit", inspect.signature(onnxsat.audit).parameters),
    ],
)
def test_each_option_of_a_command_is_one_of_its_function(command, names):
    flags = re.findall(r"(?m)^ {10}--([a-z-]+)", program(command, "--help"))
    options = {flag.replace("-", "_") for flag in flags} - NOT_OPTIONS
    assert options
    assert not {RENAMED.get(option, option) for option in options} - set(names)


def spelled(folder, **options):
    return to_arguments(options, onnxsat.OptimizeOptions, folder)


def test_a_runner_is_a_name_or_a_command(tmp_path):
    provider = "onnxruntime:CUDAExecutionProvider"
    assert spelled(tmp_path, runner=provider) == [f"--runner={provider}"]
    (flag,) = spelled(tmp_path, runner=["python", Path("my board.py"), "it's"])
    assert shlex.split(flag.removeprefix("--runner=")) == ["python", "my board.py", "it's"]


def test_operators_are_a_file_or_names(tmp_path):
    assert spelled(tmp_path, operators="npu.txt", max_rank=4) == [
        "--operators=npu.txt",
        "--max-rank=4",
    ]
    (flag,) = spelled(tmp_path, operators=["Conv", "Relu"])
    assert Path(flag.removeprefix("--operators=")).read_text() == "Conv\nRelu\n"


@pytest.mark.parametrize("options", [{"runner": ["a", 1]}, {"operators": {"Conv"}}])
def test_a_runner_or_operators_of_another_form_are_refused(options, tmp_path):
    with pytest.raises(TypeError, match="must be of the form"):
        spelled(tmp_path, **options)


@pytest.mark.parametrize("json", ["", """echo '{"version": 1}' >"$5";"""])
def test_limits_that_cannot_be_met_raise(json, wasteful, fake_program):
    fake_program(f"{json} echo \"the node 'n' is an Erf\" >&2; exit 3")
    with pytest.raises(onnxsat.OnnxsatError, match="the node 'n' is an Erf") as caught:
        onnxsat.optimize(wasteful)
    assert caught.value.exit_status == 3


@pytest.mark.parametrize("chosen", [None, "/my/python"])
def test_runners_get_this_interpreter_unless_one_is_chosen(chosen, fake_program, monkeypatch):
    fake_program('echo "$ONNXSAT_PYTHON"; exit 2')
    monkeypatch.delenv("ONNXSAT_PYTHON", raising=False)
    if chosen:
        monkeypatch.setenv("ONNXSAT_PYTHON", chosen)
    with pytest.raises(onnxsat.OnnxsatError) as caught:
        onnxsat.verify()
    script = subprocess.run(
        [sys.executable, "-m", "onnxsat"],
        env=os.environ | {"PYTHONPATH": str(ROOT / "python")},
        capture_output=True,
        text=True,
    )
    assert str(caught.value) == script.stdout.strip() == (chosen or sys.executable)


@pytest.mark.slow
def test_compare_measures_its_rows(wasteful):
    rows = onnxsat.compare(wasteful, orders=1, measure=True).rows
    assert any(row.measured_ratio is not None and row.measured_ratio > 0 for row in rows)


def test_a_built_in_runner_needs_no_python_on_the_path(make_model, tmp_path, monkeypatch):
    monkeypatch.delenv("ONNXSAT_PYTHON", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("ONNXSAT_CACHE", str(tmp_path / "cache"))
    model = make_model("y = Exp(x)")
    assert onnxsat.cost(model, dims={"N": 50_000}, cost="measured", runner="onnxruntime").cost > 0
    assert any((tmp_path / "cache").iterdir())
    with pytest.raises(onnxsat.OnnxsatError, match="no such runner"):
        onnxsat.cost(model, cost="measured", runner=[tmp_path / "no such runner", "--flag"])


def test_a_result_keeps_to_the_operators_or_names_the_node(make_model, tmp_path):
    result = onnxsat.optimize(make_model("y = Relu(x)"), operators=["Max"], max_rank=2)
    assert [node.op_type for node in result.model.graph.node] == ["Max"]
    with pytest.raises(onnxsat.OnnxsatError, match="wave") as caught:
        onnxsat.optimize(make_model("[wave] y = Sin(x)"), tmp_path / "out.onnx", operators=["Add"])
    assert caught.value.exit_status == 3
    assert not (tmp_path / "out.onnx").exists()
