import onnx.parser
import pytest

from bench.program import PROGRAM


@pytest.fixture(autouse=True)
def built_program(monkeypatch):
    monkeypatch.setenv("ONNXSAT_PROGRAM", str(PROGRAM))


@pytest.fixture
def make_model():
    def make(body):
        return onnx.parser.parse_model(
            '<ir_version: 8, opset_import: ["": 17]>'
            f"model (float[N,4] x) => (float[N,4] y) {{ {body} }}"
        )

    return make


@pytest.fixture
def wasteful(make_model):
    """A Relu between two Transposes that cancel."""
    return make_model("a = Transpose(x) b = Transpose(a) c = Identity(b) y = Relu(c)")


@pytest.fixture
def fake_program(tmp_path, monkeypatch):
    """Puts a shell script in the program's place, for failures that the real one does not have."""

    def install(script):
        path = tmp_path / "fake"
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        monkeypatch.setenv("ONNXSAT_PROGRAM", str(path))

    return install
