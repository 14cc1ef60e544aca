"""Running models in OpenVINO, on the CPU and in float32."""

import sys
from pathlib import Path

import onnx

from bench.inference import Array, Feeds
from bench.judge import Failure

IDLE_KERNELS = ("Const", "Input", "Output", "Reshape")


class OpenVinoSession:
    def __init__(self, model: Path | onnx.ModelProto, threads: int = 1):
        # OpenVINO reports each import unless this module is missing.
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
        import openvino

        settings = {
            "INFERENCE_NUM_THREADS": threads,
            "INFERENCE_PRECISION_HINT": "f32",
            "ENABLE_CPU_PINNING": False,
        }
        core = openvino.Core()
        source = model if isinstance(model, Path) else model.SerializeToString()
        try:
            self._compiled = core.compile_model(core.read_model(source), "CPU", settings)
        except RuntimeError as error:
            raise Failure(f"the model does not load: {error}") from error
        self._request = self._compiled.create_infer_request()

    def run(self, feeds: Feeds) -> list[Array]:
        try:
            return list(self._request.infer(feeds).values())
        except RuntimeError as error:
            raise Failure(f"the model does not run: {error}") from error

    def kernels(self) -> list[str]:
        """What it made of the model, in the order in which it runs."""
        nodes = self._compiled.get_runtime_model().get_ordered_ops()
        names = [node.get_rt_info()["layerType"].astype(str) for node in nodes]
        return [name for name in names if name not in IDLE_KERNELS]
