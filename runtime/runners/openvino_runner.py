"""Times models in OpenVINO, in float32, on the device that the argument names."""

from __future__ import annotations

import sys
from typing import Any

from protocol import Run, serve


class OpenVino:
    def __init__(self, device: str) -> None:
        # OpenVINO reports each import unless this module is missing.
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
        import openvino

        self.core = openvino.Core()
        self.device = device.upper() or "CPU"
        # AUTO and the like would not say where the model runs.
        known = self.core.available_devices
        if not any(self.device in (name, name.partition(".")[0]) for name in known):
            raise LookupError(f"OpenVINO has no device '{device}' here, only {', '.join(known)}")
        hardware = self.core.get_property(self.device, "FULL_DEVICE_NAME").strip()
        self.greeting = {
            "runtime": "openvino" if self.device == "CPU" else f"openvino:{self.device}",
            "device": self.device.partition(".")[0].lower(),
            "setting": f"{openvino.get_version().partition('-')[0]} on {hardware}",
        }

    def load(self, model: str, inputs: dict[str, Any], threads: int) -> Run:
        settings = {
            "INFERENCE_NUM_THREADS": threads,
            "INFERENCE_PRECISION_HINT": "f32",
            "ENABLE_CPU_PINNING": False,
        }
        compiled = self.core.compile_model(
            self.core.read_model(model), self.device, settings if self.device == "CPU" else {}
        )
        # It drops the inputs that nothing reads, and those with a default.
        names = {name for port in compiled.inputs for name in port.get_names()}
        request = compiled.create_infer_request()
        request.infer({name: array for name, array in inputs.items() if name in names})
        return lambda: request.infer(share_outputs=True)


if __name__ == "__main__":
    serve(OpenVino, "openvino")
