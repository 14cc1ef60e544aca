"""Fused operators come out where the dialect has them, and go again where it does not."""

import numpy as np
import pytest

from bench.judge import Failure
from tests.end_to_end.small_models import (
    FEATURES,
    SCALINGS,
    TOKENS,
    attention,
    difference,
    normal,
    operators,
    optimize,
    parse,
)

ROWS = {"x": normal(2, TOKENS, FEATURES)}
GENERIC = ["--target", "generic"]

SPELLED_OUT = {
    "LayerNormalization": (
        17,
        """m = ReduceMean<axes=[-1]>(x) c = Sub(x, m) s = Pow(c, two) v = ReduceMean<axes=[-1]>(s)
        e = Add(v, tiny) d = Sqrt(e) n = Div(c, d) t = Mul(n, gain) y = Add(t, gain)""",
    ),
    "RMSNormalization": (
        23,
        """s = Pow(x, two) v = ReduceMean<axes=[-1]>(s) e = Add(v, tiny) d = Sqrt(e)
        r = Reciprocal(d) n = Mul(x, r) y = Mul(gain, n)""",
    ),
    "Gelu": (20, "d = Div(x, root) e = Erf(d) a = Add(e, one) m = Mul(x, a) y = Mul(m, half)"),
    "HardSwish": (14, "a = Add(x, three) c = Clip(a, zero, six) m = Mul(x, c) y = Div(m, six)"),
}


def rowwise(body):
    return parse(
        f"""g (float[2,{TOKENS},{FEATURES}] x) => (float[2,{TOKENS},{FEATURES}] y)
        <float zero = {{0}}, float half = {{0.5}}, float one = {{1}}, float two = {{2}},
         float three = {{3}}, float six = {{6}}, float root = {{1.4142135}}, float tiny = {{1e-5}}>
        {{ {body} }}""",
        opset=13,
        gain=normal(FEATURES),
    )


@pytest.mark.parametrize("name", SPELLED_OUT)
def test_an_operator_appears_with_its_opset_and_goes_without_it(name, tmp_path):
    opset, body = SPELLED_OUT[name]
    model = rowwise(body)
    fused, _ = optimize(model, tmp_path, "--opset", str(opset), *GENERIC)
    # LayerNormalization gets centred data, since its kernel may cancel under a large mean.
    centring = {"ReduceMean": 1, "Sub": 1} if name == "LayerNormalization" else {}
    assert operators(fused) == {name: 1} | centring
    older, _ = optimize(fused, tmp_path, "--opset", str(opset - 1), *GENERIC)
    assert name not in operators(older)
    assert older.opset_import[0].version == opset - 1
    assert max(difference(model, each, ROWS) for each in [fused, older]) < 1e-5


def test_runtime_ops_allow_gelu_in_an_old_opset(tmp_path):
    result, _ = optimize(rowwise(SPELLED_OUT["Gelu"][1]), tmp_path, "--runtime-ops", *GENERIC)
    assert [(node.domain, node.op_type) for node in result.graph.node] == [
        ("com.microsoft", "Gelu")
    ]


def test_going_down_names_the_operator_that_prevents_it(tmp_path):
    model = parse("g (float[4,4] x) => (float[4,4] y) { y = Trilu(x) }")
    with pytest.raises(Failure, match="Trilu cannot be written in opset 13"):
        optimize(model, tmp_path, "--opset", "13")


@pytest.mark.parametrize("scaling", SCALINGS)
@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize(
    ("flag", "name"), [("--opset=23", "Attention"), ("--runtime-ops", "MultiHeadAttention")]
)
def test_attention_is_recognized_however_it_is_scaled(flag, name, dynamic, scaling, tmp_path):
    model = attention(scaling, guard=True, dynamic=dynamic)
    # The fused kernels refuse empty operands.
    never_empty = ["--assume", "batch >= 1, tokens >= 1"] if dynamic else []
    result, _ = optimize(model, tmp_path, flag, *never_empty)
    assert operators(result)[name] == 1
    assert not {"Softmax", "Transpose", "Mul", "Div"} & set(operators(result))
    assert difference(model, result, ROWS) < 1e-5


def test_attention_goes_down_again(tmp_path):
    model = attention(fill="given")
    fused, _ = optimize(model, tmp_path, "--opset", "23")
    assert "Attention" in operators(fused)
    older, _ = optimize(fused, tmp_path, "--opset", "17")
    assert "Attention" not in operators(older)
    assert difference(model, older, ROWS | {"bias": normal(2, 1, 1, TOKENS)}) < 1e-5


def rotary(angles):
    return parse(
        """g (float[2,48,64] x) => (float[2,48,64] y)
        <int64[4] split = {2,48,4,16}, int64[3] join = {2,48,64}, int64[2] halves = {8,8}> {
          r = Reshape(x, split) h = Transpose<perm=[0,2,1,3]>(r)
          first, second = Split<axis=-1>(h, halves) n = Neg(second) t = Concat<axis=-1>(n, first)
          a = Mul(h, cos) b = Mul(t, sin) s = Add(a, b)
          u = Transpose<perm=[0,2,1,3]>(s) y = Reshape(u, join)
        }""",
        cos=np.cos(angles),
        sin=np.sin(angles),
    )


@pytest.mark.parametrize("flag", ["--opset=23", "--runtime-ops"])
@pytest.mark.parametrize("paired", [True, False], ids=["paired", "unpaired"])
def test_rotary_embedding_needs_one_angle_for_each_pair(paired, flag, tmp_path):
    model = rotary(np.tile(normal(1, 1, 48, 8), 2) if paired else normal(1, 1, 48, 16))
    result, _ = optimize(model, tmp_path, flag, "--max-growth", "3")
    assert ("RotaryEmbedding" in operators(result)) == paired
    assert difference(model, result, ROWS) < 1e-5


def activated(activation, opset=17):
    return parse(
        f"""g (float[1,16,32,32] x) => (float[1,16,32,32] y) <float lo = {{0}}, float hi = {{6}}>
        {{ c = Conv<pads=[1,1,1,1]>(x, w) y = {activation} }}""",
        opset,
        w=normal(16, 16, 3, 3),
    )


@pytest.mark.parametrize(
    "activation", ["Relu(c)", "LeakyRelu<alpha=0.3>(c)", "Clip(c, lo, hi)", "HardSigmoid(c)"]
)
def test_conv_takes_in_an_activation_where_the_target_does_not(activation, tmp_path):
    model = activated(activation)
    result, _ = optimize(model, tmp_path, "--runtime-ops", *GENERIC)
    assert operators(result) == {"FusedConv": 1}
    assert difference(model, result, {"x": normal(1, 16, 32, 32)}) < 1e-5


def test_gemm_takes_in_an_activation_only_with_runtime_ops(tmp_path):
    text = "g (float[8,16] x) => (float[8,4] y) { t = Gemm(x, w) y = LeakyRelu<alpha=0.3>(t) }"
    model = parse(text, w=normal(16, 4))
    assert operators(optimize(model, tmp_path, "--runtime-ops", *GENERIC)[0]) == {"FusedGemm": 1}
    assert "FusedGemm" not in operators(optimize(model, tmp_path, *GENERIC)[0])


@pytest.mark.parametrize(("opset", "fused"), [(17, False), (22, True)])
def test_onnx_runtime_gets_a_fused_conv_only_where_it_makes_none(opset, fused, tmp_path):
    result, _ = optimize(activated("Relu(c)", opset), tmp_path, "--runtime-ops")
    assert ("FusedConv" in operators(result)) == fused


@pytest.mark.parametrize("rows", [[], [3], [5, -1, 0]])
def test_a_scatter_of_whole_rows_becomes_scatter_nd(rows, tmp_path):
    model = parse(
        """g (float[8,32,4] x, int64[n] i, float[n,32,4] u) => (float[8,32,4] y)
        <int64[2] axes = {1,2}> {
          r = Unsqueeze(i, axes) s = Shape(u) e = Expand(r, s) y = ScatterElements(x, e, u)
        }"""
    )
    result, _ = optimize(model, tmp_path, "--assume", "n")
    assert "ScatterND" in operators(result)
    feeds = {"x": normal(8, 32, 4), "i": np.array(rows, np.int64), "u": normal(len(rows), 32, 4)}
    assert difference(model, result, feeds) == 0
