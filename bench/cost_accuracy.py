"""How well `onnxsat cost` predicts each model's latency in ONNX Runtime or OpenVINO, on one thread.

Calibrates a profile first, unless one is given. Writes cost_accuracy.md.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from bench.corpus import selection
from bench.inference import inputs_path, load_feeds
from bench.paired import MIN_SAMPLE_SECONDS, OPENVINO, Method, sample
from bench.program import ROOT, onnxsat
from bench.report import Table

CLOSE = 0.35
SAMPLES = 5


def calibrated_profile(folder: Path, method: Method) -> Path:
    profile = folder / "calibrated.json"
    runner = ["--runner", OPENVINO] if method.level == OPENVINO else []
    onnxsat("calibrate", profile, *runner, seconds=300)
    return profile


def modelled_microseconds(model: Path, target: str | Path, *options: str | Path) -> float:
    report = onnxsat("cost", model, "--target", target, "--json", "-", *options, seconds=120)
    return float(json.loads(report)["cost"])


def measured_microseconds(model: Path, method: Method) -> float:
    feeds = load_feeds(inputs_path(model))
    session = method.open(model)
    for _ in range(2):  # The memory plan is only in place from the second run on.
        once = sample(session, feeds, 1, time.perf_counter)
    repeats = int(MIN_SAMPLE_SECONDS / once) + 1
    return 1e6 * median(sample(session, feeds, repeats, method.clock) for _ in range(SAMPLES))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    selection.add_arguments(parser)
    parser.add_argument("--target", metavar="NAME|FILE", help="default: a fresh calibration")
    parser.add_argument("--level", choices=["all", OPENVINO], default="all", help="as in latency")
    parser.add_argument("--rounds", type=int, default=3, help="passes over the models")
    parser.add_argument("--out", type=Path, default=ROOT / "build" / "results", metavar="FOLDER")
    args = parser.parse_args()
    method = Method(args.level)
    models = selection.chosen_models(args)

    # Whole passes, since a disturbance lasts longer than one model.
    rounds = [
        [measured_microseconds(model, method) for model in models] for _ in range(args.rounds)
    ]
    errors = []
    with tempfile.TemporaryDirectory() as folder:
        target = args.target or calibrated_profile(Path(folder), method)
        table = Table(
            f"Modelled with {args.target or 'a calibrated profile'}, and measured as CPU "
            f"time: the least of {args.rounds} sessions' medians of {SAMPLES}.",
            ["model", "measured, ms", "modelled, ms", "error"],
        )
        for model, *times in zip(models, *rounds, strict=True):
            modelled = modelled_microseconds(model, target, "--inputs", inputs_path(model))
            error = modelled / min(times) - 1
            errors.append(abs(error))
            cells = [f"{min(times) / 1e3:.3g}", f"{modelled / 1e3:.3g}", f"{error:+.0%}"]
            table.add_row([model.stem, *cells])

    args.out.mkdir(parents=True, exist_ok=True)
    table.save(args.out / "cost_accuracy.md")
    close = sum(error <= CLOSE for error in errors)
    print(
        f"\ncost_accuracy: {median(errors):.1%} from the measured latency at the median; "
        f"{close} of {len(errors)} within {CLOSE:.0%}"
    )
    return 0


if __name__ == "__main__":
    sys.exit(main())
