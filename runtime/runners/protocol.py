"""The runner's end of the protocol in docs/runners.md, for the built-in runners."""

from __future__ import annotations

import functools
import json
import os
import sys
import time
from collections.abc import Callable
from typing import Any, Protocol

Run = Callable[[], object]


class Runtime(Protocol):
    greeting: dict[str, Any]

    def load(self, model: str, inputs: dict[str, Any], threads: int) -> Run: ...


def serve(open_runtime: Callable[[str], Runtime], package: str) -> None:
    # Runtimes print to standard output, which the protocol needs for itself.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    def say(message: dict[str, Any]) -> None:
        print(json.dumps(message), file=answers, flush=True)

    try:
        runtime = open_runtime(sys.argv[1] if len(sys.argv) > 1 else "")
    except ImportError as error:
        advice = f"install {package} there, or set ONNXSAT_PYTHON to a Python that has it"
        say({"error": f"{sys.executable}: {error}; {advice}"})
        return
    except LookupError as error:
        say({"error": str(error)})
        return
    say({"version": 1, **runtime.greeting})

    @functools.lru_cache(2)
    def load(model: str, inputs: str, threads: int) -> Run:
        import numpy as np

        with np.load(inputs) as arrays:
            feeds = {
                name: np.char.decode(array, "utf-8") if array.dtype.kind == "S" else array
                for name, array in arrays.items()
            }
        return runtime.load(model, feeds, threads)

    def answer(request: dict[str, Any]) -> dict[str, Any]:
        if "write_graph" in request:
            runtime.write_graph(request["model"], request["write_graph"])  # type: ignore[attr-defined]
            return {}
        run = load(request["model"], request["inputs"], request["threads"])
        # Other processes disturb CPU time less, but it is the latency only on one thread.
        is_serial = runtime.greeting["device"] == "cpu" and request["threads"] == 1
        clock = time.process_time if is_serial else time.perf_counter
        start = clock()
        for _ in range(request["runs"]):
            run()
        return {"seconds": max(clock() - start, 1e-9) / request["runs"]}

    for line in sys.stdin:
        try:
            say(answer(json.loads(line)))
        except Exception as error:  # The runtimes' errors share no narrower base class.
            say({"error": " ".join(str(error).split())[:1000]})
