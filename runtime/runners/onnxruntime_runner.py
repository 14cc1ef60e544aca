"""Times models in the user's own ONNX Runtime, with the provider that the argument names."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from protocol import Run, serve

CPU = "CPUExecutionProvider"
DEVICES = {
    **dict.fromkeys(["cpu", "acl", "armnn", "azure", "dnnl", "openvino", "xnnpack"], "cpu"),
    **dict.fromkeys(
        ["cuda", "dml", "migraphx", "nvtensorrtrtx", "rocm", "tensorrt", "webgpu"], "gpu"
    ),
}


def graphics_cards() -> list[str]:
    """What tells this machine's choice of card from another's."""
    files = sorted(Path("/proc/driver/nvidia/gpus").glob("*/information"))
    models = [file.read_text().partition("\n")[0].removeprefix("Model:").strip() for file in files]
    choices = [f"{k}={v}" for k, v in sorted(os.environ.items()) if k.endswith("_VISIBLE_DEVICES")]
    return models + choices


def short_name(provider: str) -> str:
    return provider.lower().removesuffix("executionprovider")


class OnnxRuntime:
    def __init__(self, provider: str) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        self.api = onnxruntime
        known = {short_name(name): name for name in onnxruntime.get_available_providers()}
        wanted = short_name(provider or CPU)
        if wanted not in known:
            raise LookupError(
                f"onnxruntime {onnxruntime.__version__} has no provider '{provider}', "
                f"only {', '.join(known.values())}"
            )
        self.provider = known[wanted]
        is_cpu, device = self.provider == CPU, DEVICES.get(wanted, "")
        cards = graphics_cards() if device == "gpu" else []
        self.greeting = {
            "runtime": "onnxruntime" if is_cpu else f"onnxruntime:{self.provider}",
            "device": device,
            "setting": " ".join([onnxruntime.__version__, *cards]),
            "writes_graphs": is_cpu,
        }

    def open(self, model: str, threads: int, graph: str = "") -> Any:
        options = self.api.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        options.optimized_model_filepath = graph
        # An idle session's spinning workers would take cores from the one that is timed.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        session = self.api.InferenceSession(model, options, [self.provider])
        # Where a provider's libraries or its device are missing, it goes on with the CPU.
        if self.provider not in session.get_providers():
            raise SystemExit(f"{self.provider} did not start, so the times would be the CPU's")
        session.disable_fallback()
        return session

    def load(self, model: str, inputs: dict[str, Any], threads: int) -> Run:
        session = self.open(model, threads)
        return lambda: session.run(None, inputs)

    def write_graph(self, model: str, graph: str) -> None:
        self.open(model, 1, graph)


if __name__ == "__main__":
    serve(OnnxRuntime, "onnxruntime")
