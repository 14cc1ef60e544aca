"""ONNX Runtime's own tools for int8 and float16, with their default of one scale a tensor."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

import onnx
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16

from bench.inference import Feeds

# The tools advise on every model, through the root logger.
logging.disable(logging.WARNING)


class _Calibration:
    def __init__(self, samples: Sequence[Feeds]) -> None:
        self._rest = iter(samples)

    def get_next(self) -> Feeds | None:
        return next(self._rest, None)


def static_int8(source: Path, result: Path, samples: Sequence[Feeds]) -> None:
    """QDQ. Without Convs only the products are quantized: a mask's fill would swamp the scores."""
    nodes = onnx.load(source, load_external_data=False).graph.node
    kinds = None if any(node.op_type == "Conv" for node in nodes) else ["MatMul", "Gemm"]
    quantization.quantize_static(source, result, _Calibration(samples), op_types_to_quantize=kinds)


def dynamic_int8(source: Path, result: Path, samples: Sequence[Feeds]) -> None:
    quantization.quantize_dynamic(source, result)


def float16(source: Path, result: Path, samples: Sequence[Feeds]) -> None:
    onnx.save(convert_float_to_float16(onnx.load(source), keep_io_types=True), result)


CONVERSIONS: dict[str, Callable[[Path, Path, Sequence[Feeds]], None]] = {
    "static-int8": static_int8,
    "dynamic-int8": dynamic_int8,
    "float16": float16,
}
