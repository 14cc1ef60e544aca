"""`--target portable` cleans up and keeps what later tools look for; other results say so."""

import json

import numpy as np
import onnx
import pytest

from bench.inference import inputs_path
from bench.program import ROOT, onnxsat
from tests.end_to_end.small_models import attention, normal, operators, optimize, parse
from tests.end_to_end.test_benchmarks import last_line

PORTABLE = ("--target", "portable")
SPELLINGS = json.loads((ROOT / "cost" / "target" / "defaults.json").read_text())["spellings"]


def wide_conv():
    return parse(
        """g (float[1,128,28,28] x) => (float[1,128,28,28] y) {
          t = Tanh(x) c = Conv<pads=[1,1,1,1]>(t, w) y = Relu(c)
        }""",
        w=normal(128, 128, 3, 3) / 32,
    )


def conv_and_norm():
    return parse(
        """g (float[1,4,8,8] x) => (float[1,8,4,4] y) {
          c = Conv(x, w) n = BatchNormalization(c, s, b, m, v) i = Identity(n) r = Relu(i)
          y = MaxPool<kernel_shape=[2,2], strides=[2,2]>(r)
        }""",
        w=normal(8, 4, 1, 1),
        **{name: 1 + np.abs(normal(8, seed=ord(name))) for name in "sbmv"},
    )


def summary(model, folder, *flags):
    onnx.save(model, folder / "in.onnx")
    return onnxsat("optimize", folder / "in.onnx", folder / "out.onnx", *flags)


def test_a_norm_is_folded_and_the_activation_stays_with_its_layer(tmp_path):
    result, _ = optimize(conv_and_norm(), tmp_path, *PORTABLE)
    assert [node.op_type for node in result.graph.node] == ["Conv", "Relu", "MaxPool"]


def test_layers_merge_into_a_concat(tmp_path):
    model = parse(
        """g (float[8,32] x) => (float[8,32] y) {
          a = Gemm(x, v, c) b = Gemm(x, w, c) y = Concat<axis=1>(a, b)
        }""",
        v=normal(32, 16),
        w=normal(32, 16, seed=1),
        c=normal(16),
    )
    assert operators(optimize(model, tmp_path, *PORTABLE)[0]) == {"Gemm": 1}


def test_attention_keeps_its_pattern(tmp_path):
    model = attention("divided", fill=-1e9, guard=True, dynamic=True)
    result, report = optimize(model, tmp_path, *PORTABLE, "--opset=23")
    assert operators(result) == operators(model)
    assert report["spelled_for"] is None


@pytest.mark.parametrize(
    "nodes", ["a = Mul(x, s) y = MatMul(a, w)", "a = MatMul(x, w) y = Mul(a, s)"]
)
def test_uneven_scales_stay_out_of_a_matrix(nodes, tmp_path):
    model = parse(
        f"g (float[2,8,16] x) => (float[2,8,16] y) {{ {nodes} }}",
        w=normal(16, 16),
        s=np.logspace(-2, 2, 16, dtype=np.float32),
    )
    assert operators(optimize(model, tmp_path, *PORTABLE)[0]) == {"Mul": 1, "MatMul": 1}
    assert operators(optimize(model, tmp_path, "--target", "generic")[0]) == {"MatMul": 1}


def test_the_cost_alone_refuses_long_spellings(tmp_path):
    enabled = [f"--enable={name}" for name in SPELLINGS]
    result, _ = optimize(wide_conv(), tmp_path, *PORTABLE, "--max-growth=5", *enabled)
    assert operators(result) == {"Tanh": 1, "Conv": 1, "Relu": 1}


def test_the_cost_is_marked_as_modelled(tmp_path):
    assert "modelled" in summary(conv_and_norm(), tmp_path, *PORTABLE)


@pytest.mark.parametrize(
    ("target", "runtime"), [("ort-cpu", "onnxruntime"), ("openvino", "openvino"), ("generic", None)]
)
def test_a_respelled_result_says_so(target, runtime, tmp_path):
    flags = ("--target", target, "--max-growth=5")
    spelling = optimize(wide_conv(), tmp_path, *flags)[1]["spelled_for"]
    assert spelling["runtime"] == runtime
    assert any(rule.startswith("winograd") for rule in spelling["rules"])
    (line,) = [s for s in summary(wide_conv(), tmp_path, *flags).splitlines() if "portable" in s]
    assert f"for {runtime or 'this target'} in float32" in line


def test_a_runtimes_own_operators_tie_a_result_to_it(tmp_path):
    flags = ("--target", "generic", "--runtime-ops")
    spelling = optimize(conv_and_norm(), tmp_path, *flags)[1]["spelled_for"]
    assert spelling["runtime"] == "onnxruntime"
    assert spelling["operators"] == ["com.microsoft.FusedConv"]
    assert "--target portable without --runtime-ops" in summary(conv_and_norm(), tmp_path, *flags)


def test_plain_clean_up_needs_no_warning(tmp_path):
    assert optimize(conv_and_norm(), tmp_path)[1]["spelled_for"] is None
    assert "portable" not in summary(conv_and_norm(), tmp_path)


def test_the_benchmark_converts_both_models(tmp_path):
    model = tmp_path / "block.onnx"
    onnx.save(conv_and_norm(), model)
    np.savez(inputs_path(model), x=normal(1, 4, 8, 8))
    flags = ["--corpus", tmp_path, "--peers", "--seconds=0.1", "--rounds=1"]
    assert last_line("bench.portable", *flags).startswith("worse with --target portable: ")
