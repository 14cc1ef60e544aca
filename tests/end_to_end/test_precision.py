"""Quantized and half-precision models stay in their precision, and keep their integer kernels."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16

from tests.end_to_end.small_models import (
    FEATURES,
    TOKENS,
    attention,
    difference,
    normal,
    operators,
    optimize,
    parse,
)


def convolutional():
    return parse(
        """g (float[1,8,16,16] x) => (float[1,10] y) {
          a = Conv<pads=[1,1,1,1]>(x, wa, bias) r = Relu(a)
          b = Conv(r, wb, bias) c = Conv(r, wc, bias) s = Add(b, c) t = Relu(s)
          p = GlobalAveragePool(t) f = Flatten(p) y = Gemm(f, wd)
        }""",
        wa=normal(16, 8, 3, 3) / 8,
        wb=normal(16, 16, 1, 1) / 4,
        wc=normal(16, 16, 1, 1, seed=1) / 4,
        wd=normal(16, 10) / 4,
        bias=normal(16),
    )


MODELS = {
    "convolutional": (convolutional, {"x": normal(1, 8, 16, 16)}),
    "attention": (attention, {"x": normal(2, TOKENS, FEATURES)}),
}


class OneSample(quantization.CalibrationDataReader):
    def __init__(self, feeds):
        self.samples = iter([feeds])

    def get_next(self):
        return next(self.samples, None)


def quantized(model, feeds, kind, folder):
    source, result = folder / "float.onnx", folder / "quantized.onnx"
    onnx.save(model, source)
    if kind == "dynamic":
        quantization.quantize_dynamic(source, result, weight_type=quantization.QuantType.QUInt8)
    else:
        quantization.quantize_static(
            source, result, OneSample(feeds), per_channel=kind == "channels"
        )
    return onnx.load(result)


def heavy_kernels(model, folder):
    """The products and convolutions that ONNX Runtime runs, after its own fusions."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(folder / "fused.onnx")
    ort.InferenceSession(model.SerializeToString(), options)
    kernels = operators(onnx.load(folder / "fused.onnx")).elements()
    return Counter(name for name in kernels if any(w in name for w in ["Conv", "MatMul", "Gemm"]))


def integer_kernels(model, folder):
    kernels = heavy_kernels(model, folder).items()
    return {name: n for name, n in kernels if "Q" in name or "Integer" in name}


@pytest.mark.parametrize("flags", [[], ["--runtime-ops"]], ids=["standard", "runtime_ops"])
@pytest.mark.parametrize("kind", ["tensors", "channels", "dynamic"])
@pytest.mark.parametrize("name", MODELS)
def test_a_quantized_model_keeps_its_integer_kernels(name, kind, flags, tmp_path):
    make, feeds = MODELS[name]
    model = quantized(make(), feeds, kind, tmp_path)
    result, report = optimize(model, tmp_path, *flags)
    assert integer_kernels(model, tmp_path)
    assert integer_kernels(result, tmp_path) == integer_kernels(model, tmp_path)
    assert report["cost"]["after"] <= report["cost"]["before"]
    assert difference(model, result, feeds) < 2e-2


@pytest.mark.parametrize("name", MODELS)
def test_a_half_precision_model_stays_so(name, tmp_path):
    make, feeds = MODELS[name]
    model = convert_float_to_float16(make())
    result, report = optimize(model, tmp_path, "--runtime-ops")
    assert onnx.TensorProto.FLOAT not in {each.data_type for each in result.graph.initializer}
    assert "Cast" not in operators(result)
    assert report["cost"]["after"] <= report["cost"]["before"]
    assert difference(model, result, {"x": feeds["x"].astype(np.float16)}) < 5e-3


@pytest.mark.parametrize(("scale", "pairs"), [(0.1, 1), (0.15, 2)])
def test_a_second_pair_goes_only_if_it_has_the_same_grid(scale, pairs, tmp_path):
    model = parse(
        """g (float[64] x) => (float[64] y) <float s = {0.1}, uint8 z = {128}> {
          a = QuantizeLinear(x, s, z) b = DequantizeLinear(a, s, z)
          c = QuantizeLinear(b, t, z) y = DequantizeLinear(c, t, z)
        }""",
        t=np.float32(scale),
    )
    result, _ = optimize(model, tmp_path)
    assert operators(result) == {"QuantizeLinear": pairs, "DequantizeLinear": pairs}
    assert difference(model, result, {"x": 8 * normal(64)}, "none") == 0


def test_constant_weights_are_stored_quantized(tmp_path):
    model = parse(
        """g (float[2,64] x) => (float[2,64] y) <float s = {0.05}, int8 z = {0}> {
          q = QuantizeLinear(w, s, z) d = DequantizeLinear(q, s, z) y = MatMul(x, d)
        }""",
        w=normal(64, 64),
    )
    result, report = optimize(model, tmp_path)
    assert operators(result) == {"DequantizeLinear": 1, "MatMul": 1}
    assert report["bytes"]["after"] < report["bytes"]["before"] / 3


@pytest.mark.parametrize(("outer", "inner", "casts"), [("float16", 1, 0), ("float", 10, 2)])
def test_a_pair_of_casts_goes_only_if_it_loses_nothing(outer, inner, casts, tmp_path):
    model = parse(
        f"""g ({outer}[64] x) => ({outer}[64] y)
        {{ a = Cast<to={inner}>(x) b = Cast<to={11 - inner}>(a) y = Neg(b) }}"""
    )
    assert operators(optimize(model, tmp_path)[0])["Cast"] == casts
