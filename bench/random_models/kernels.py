"""One node in float64: its results, and the size of the terms that were rounded on the way.

NumPy does the common arithmetic. ONNX Runtime does the rest, so sizes are the runtime's own. Where
it has only a float32 kernel, that kernel's rounding is within what the terms allow for.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from onnx import helper

from bench.inference import Array, Session
from bench.judge import Failure

Operands = Sequence[Array | None]

# On the operands' magnitudes, these give the sum of their terms' magnitudes.
SUMS = {"Add", "Sum", "Mean", "MatMul", "Einsum", "ReduceSum", "ReduceMean", "Conv"}
SUMS |= {"ConvTranspose", "AveragePool", "GlobalAveragePool", "Resize", "Upsample"}
# These round once, or are as accurate as that.
ROUNDED = {"Mul", "Div", "Reciprocal", "Sqrt", "Pow", "Log", "Tanh", "LeakyRelu", "LpPool"}
ROUNDED |= {"Cast", "RMSNormalization", "Softplus"}
# These are accurate only beside 1.
COARSE = {"Sigmoid", "HardSigmoid", "Erf", "Elu"}
# A Conv with this many channels may be tiled, which rounds each pixel with its neighbours.
TILED_CHANNELS = 48

NUMPY: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "MatMul": np.matmul,
    "Pow": np.power,
    "Sqrt": np.sqrt,
    "Log": np.log,
    "Tanh": np.tanh,
    "Floor": np.floor,
    "Ceil": np.ceil,
    "Abs": np.abs,
    "Neg": np.negative,
    "Identity": np.asarray,
    "Relu": lambda x: np.maximum(x, 0),
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Erf": np.vectorize(math.erf, otypes=[float]),
}


@lru_cache(maxsize=1024)
def session_of(node: bytes, opset: int, dtypes: tuple[str, ...]) -> Session | None:
    proto = onnx.NodeProto.FromString(node)
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), None)
        for name, dtype in zip(filter(None, proto.input), dtypes, strict=True)
    ]
    outputs = [helper.make_empty_tensor_value_info(name) for name in proto.output]
    graph = helper.make_graph([proto], "node", inputs, outputs)
    opsets = [helper.make_opsetid("", opset)]
    try:
        return Session(helper.make_model(graph, opset_imports=opsets, ir_version=10))
    except Failure:
        return None


def widen(x: Array) -> Array:
    return x.astype(np.float64, copy=False) if x.dtype.kind == "f" else x


def convolve(x: Array, w: Array, bias: Array | None, attributes: dict[str, Any]) -> Array:
    axes, group = x.ndim - 2, attributes.get("group", 1)
    strides, dilations = (attributes.get(name, [1] * axes) for name in ("strides", "dilations"))
    reach = [d * (k - 1) + 1 for d, k in zip(dilations, w.shape[2:], strict=True)]
    pads = attributes.get("pads", [0] * 2 * axes)
    if (mode := attributes.get("auto_pad")) in (b"SAME_UPPER", b"SAME_LOWER"):
        sides = zip(x.shape[2:], strides, reach, strict=True)
        totals = np.array([max(0, r - (n % s or s)) for n, s, r in sides])
        before = (totals + (mode == b"SAME_LOWER")) // 2
        pads = [*before, *(totals - before)]
    padded = np.pad(x, [(0, 0), (0, 0), *zip(pads[:axes], pads[axes:], strict=True)])
    windows: Any = sliding_window_view(padded, reach, tuple(range(2, x.ndim)))
    windows = windows[(..., *(slice(None, None, step) for step in (*strides, *dilations)))]
    image = windows.shape[2 : x.ndim]
    columns = np.moveaxis(windows, range(2, x.ndim), range(-axes, 0))
    y = w.reshape(group, -1, w[0].size) @ columns.reshape(len(x), group, w[0].size, -1)
    y = y.reshape(len(x), len(w), *image)
    return np.asarray(y if bias is None else y + bias.reshape(-1, *[1] * axes))


class Kernel:
    def __init__(self, node: onnx.NodeProto, opset: int) -> None:
        self.op, self.opset = node.op_type, opset
        self.attributes = {a.name: helper.get_attribute_value(a) for a in node.attribute}
        # Whether a result that float32 holds is exact, and not just a float32 kernel's.
        self.is_accurate = self.op in NUMPY or self.op in ("Conv", "Gemm", "Cast", "ReduceSum")
        self.names = [f"in{i}" if name else "" for i, name in enumerate(node.input)]
        anonymous = helper.make_node(
            self.op, self.names, [f"out{i}" for i in range(len(node.output))]
        )
        anonymous.attribute.extend(node.attribute)
        self.key = anonymous.SerializeToString()

    def in_runtime(self, operands: Operands) -> list[Array]:
        feeds = {name: x for name, x in zip(self.names, operands, strict=True) if x is not None}
        session = session_of(self.key, self.opset, tuple(x.dtype.char for x in feeds.values()))
        if session is None:
            feeds = {n: x.astype("f") if x.dtype.kind == "f" else x for n, x in feeds.items()}
            session = session_of(self.key, self.opset, tuple(x.dtype.char for x in feeds.values()))
        if session is None:
            raise Failure(f"the reference has no kernel for {self.op}")
        return session.run(feeds)

    def results(self, operands: Operands) -> list[Array]:
        x, *rest = (operand for operand in operands if operand is not None)
        if x.dtype.kind == "f" and x.size:
            if self.op in NUMPY:
                return [np.asarray(NUMPY[self.op](x, *rest))]
            if self.op == "Conv":
                return [convolve(x, rest[0], rest[1] if rest[1:] else None, self.attributes)]
            if self.op in ("BatchNormalization", "LayerNormalization"):
                return [self.normalization(x, rest)[0]]
            if self.op == "LRN":
                return [self.local_response(x)[0]]
            if self.op == "Cast" and self.casts_to_float():
                return [x]
        return self.in_runtime(operands)

    def casts_to_float(self) -> bool:
        return helper.tensor_dtype_to_np_dtype(self.attributes["to"]).kind == "f"

    def normalization(self, x: Array, weights: Sequence[Array]) -> tuple[Array, Array]:
        """The result and its terms."""
        epsilon = self.attributes.get("epsilon", float(np.float32(1e-5)))
        if self.op == "BatchNormalization":
            scale, bias, mean, variance = (w.reshape(-1, *[1] * (x.ndim - 2)) for w in weights)
            cancelled = np.zeros(())
        else:
            scale, bias = weights[0], weights[1] if weights[1:] else np.zeros(())
            mean, variance = x.mean(-1, keepdims=True), x.var(-1, keepdims=True)
            # The runtime takes the variance in one pass. Once that cancels whole, anything goes.
            cancelled = mean**2 / (variance + epsilon)
            cancelled = np.where(cancelled > 1e6, 1e300, cancelled)
        gain = scale / np.sqrt(variance + epsilon)
        centred = (x - mean) * gain
        terms = (abs(x) + abs(mean)) * abs(gain) + (abs(centred) + 1e-30) * cancelled + abs(bias)
        return centred + bias, terms

    def local_response(self, x: Array) -> tuple[Array, Array]:
        """The result and its terms. The runtime slides one sum along all the channels."""
        size, alpha, beta, bias = (self.attributes[a] for a in ("size", "alpha", "beta", "bias"))
        channels = np.arange(x.shape[1])
        sums = [(x[:, 2 * abs(channels - c) < size] ** 2).sum(1) for c in channels]
        base = bias + alpha / size * np.stack(sums, 1)
        result = x / base**beta
        return result, abs(result) * base.max(1, keepdims=True) / base

    def terms(self, operands: Operands, result: Array) -> Array | None:
        """What each element's rounding error is proportional to; None if it has no error."""
        if self.op in ROUNDED:
            return abs(result)
        if self.op in COARSE:
            return abs(result) + 1
        x, *rest = (operand for operand in operands if operand is not None)
        if self.op in SUMS:
            sizes = [abs(y) if y is not None and y.dtype.kind == "f" else y for y in operands]
            total = widen(self.results(sizes)[0])
            if self.op == "Conv" and x.shape[1] >= TILED_CHANNELS:
                return np.broadcast_to(np.fmax.reduce(total, None), total.shape)
            return total
        if self.op == "Sub":
            return np.asarray(abs(x) + abs(rest[0]))
        if self.op == "Gemm":
            return self.gemm_terms(x, rest)
        if self.op == "Softmax":  # Subtracting the largest score rounds the exponent.
            return np.asarray(result * (1 - np.log(result + 1e-300)))
        if self.op == "LRN":
            return self.local_response(x)[1]
        if self.op == "STFT":
            return np.full(result.shape, abs(x).sum())
        if self.op in ("BatchNormalization", "LayerNormalization"):
            return self.normalization(x, rest)[1]
        return None

    def gemm_terms(self, x: Array, rest: Sequence[Array]) -> Array:
        get = self.attributes.get
        left, right = x.T if get("transA") else x, rest[0].T if get("transB") else rest[0]
        bias = abs(get("beta", 1) * rest[1]) if rest[1:] else 0
        return np.asarray(abs(get("alpha", 1)) * abs(left) @ abs(right) + bias)
