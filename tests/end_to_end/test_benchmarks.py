"""The benchmarks' instruments, and each benchmark at a toy size. No figure here is timed."""

import math
import re
import subprocess
import sys

import numpy as np
import onnx
import pytest

from bench import large_models
from bench.inference import Session, inputs_path, relative_error
from bench.program import ROOT
from bench.usage import measure


def last_line(*arguments):
    command = [sys.executable, "-m", *arguments]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.stdout, done.stderr
    return done.stdout.splitlines()[-1]


def test_peak_memory_is_the_commands_own():
    ballast = np.ones(300_000_000, np.uint8)
    idle = measure(["true"])
    busy = measure([sys.executable, "-c", "b'x' * 100_000_000"])
    assert idle.peak_bytes < 50_000_000
    assert 100_000_000 < busy.peak_bytes < ballast.nbytes


def test_a_failed_command_is_not_measured():
    with pytest.raises(subprocess.CalledProcessError):
        measure(["false"])


@pytest.mark.parametrize(
    ("want", "got", "error"),
    [
        ([1.0, 4.0], [2.0, 4.0], 0.25),
        ([math.nan, -math.inf, 1.0], [math.nan, -math.inf, 1.0], 0),
        ([1.0], [math.nan], math.inf),
        ([math.inf], [-math.inf], math.inf),
        ([1000], [1001], math.inf),
        ([1.0], [[1.0]], math.inf),
    ],
)
def test_relative_error(want, got, error):
    assert relative_error(np.array(want), np.array(got)) == error


@pytest.mark.parametrize(
    "write", [large_models.write_deep, large_models.write_wide, large_models.write_heavy]
)
def test_large_models_are_valid_and_finite(write, tmp_path):
    path = tmp_path / "large.onnx"
    write(path, 600)
    onnx.checker.check_model(path, full_check=True)
    width = onnx.load(path).graph.input[0].type.tensor_type.shape.dim[1].dim_value
    assert np.isfinite(Session(path).run({"x": np.ones((1, width), np.float32)})[0]).all()


def test_latency_writes_its_table_and_ends_on_its_headline(tmp_path):
    model = tmp_path / "deep.onnx"
    large_models.write_deep(model, 30)
    np.savez(inputs_path(model), x=np.ones((1, large_models.WIDTH), np.float32))
    flags = ["--corpus", tmp_path, "--out", tmp_path, "--seconds=0.01", "--rounds=1", "--peers"]
    assert re.fullmatch(r"latency: [\d.]+ .* 0 failed", last_line("bench.latency", *flags))
    assert "| deep |" in (tmp_path / "latency.md").read_text()


def test_scale_ends_on_its_headline():
    line = last_line("bench.scale", "--nodes=300", "--gigabytes=0.01")
    assert re.fullmatch(r"scale: 10x the nodes take .* its size", line)
