"""Running models in ONNX Runtime, and comparing what they compute."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from numpy.typing import NDArray

from bench.judge import Failure

Array = NDArray[Any]
Feeds = dict[str, Array]

LEVELS = {
    "all": ort.GraphOptimizationLevel.ORT_ENABLE_ALL,
    "extended": ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED,
    "basic": ort.GraphOptimizationLevel.ORT_ENABLE_BASIC,
    "none": ort.GraphOptimizationLevel.ORT_DISABLE_ALL,
}

ort.set_default_logger_severity(4)


class Session:
    """A loaded model. By default the runtime's own rewrites are off, so it runs as written."""

    def __init__(
        self,
        model: Path | onnx.ModelProto,
        level: str = "none",
        threads: int = 1,
        *,
        reuse_buffers: bool = True,
    ):
        options = ort.SessionOptions()
        options.graph_optimization_level = LEVELS[level]
        options.intra_op_num_threads = threads
        options.enable_mem_reuse = reuse_buffers
        options.log_severity_level = 4
        # An idle session's spinning workers would steal cores from the one being timed.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        source = model if isinstance(model, Path) else model.SerializeToString()
        try:
            self._runtime = ort.InferenceSession(source, options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no narrower base class.
            raise Failure(f"the model does not load: {error}") from error

    def run(self, feeds: Feeds) -> list[Array]:
        try:
            outputs: list[Array] = self._runtime.run(None, feeds)
        except Exception as error:
            raise Failure(f"the model does not run: {error}") from error
        return outputs


def relative_error(want: Array, got: Array, least_scale: float = 1e-30) -> float:
    """The largest difference as a fraction of the largest value wanted.

    Infinite if the shapes, the types, integers or non-finite values differ.
    """
    if (want.shape, want.dtype) != (got.shape, got.dtype):
        return math.inf
    if want.dtype.kind != "f":
        return 0.0 if np.array_equal(want, got) else math.inf
    finite = np.isfinite(want) & np.isfinite(got)
    if not np.array_equal(want[~finite], got[~finite], equal_nan=True):
        return math.inf
    wanted = want[finite].astype(np.float64)
    difference = np.abs(wanted - got[finite]).max(initial=0.0)
    return float(difference / np.abs(wanted).max(initial=least_scale))


def worst_error(wanted: Sequence[Array], got: Sequence[Array]) -> float:
    if len(wanted) != len(got):
        return math.inf
    return max(map(relative_error, wanted, got), default=0.0)


def inputs_path(model: Path) -> Path:
    return model.with_suffix(".inputs.npz")


def load_feeds(path: Path) -> Feeds:
    with np.load(path) as archive:
        return dict(archive)
