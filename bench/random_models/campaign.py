"""Optimizing random models without the program's own check, and comparing them in ONNX Runtime."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import onnx
from onnx import numpy_helper

from bench.inference import Array, Feeds, Session, inputs_path, relative_error
from bench.isolation import failure_of
from bench.judge import Failure, check_interface, load_valid, one_line, require
from bench.program import onnxsat
from bench.random_models.generate import generate, trials

SETTINGS = (
    ["--target", "ort-cpu"],
    ["--target", "generic"],
    ["--target", "gpu"],
    ["--target", "npu"],
    ["--target", "ort-cpu", "--runtime-ops"],
)
# Relative to an output's largest value, or to 1.
FLOORS = {"float16": 2e-2, "float32": 1e-4, "float64": 1e-9}
NOISE_RUNS = 4
NOISE_MARGIN = 32


Run = tuple[Feeds, list[Array]]


class NoReference(Failure):
    """There is nothing to compare with: ONNX Runtime trips over a few valid chains of Casts."""


class Verdict(NamedTuple):
    status: Literal["passed", "failed", "skipped"]
    explanation: str = ""


def flags_for(seed: int) -> list[str]:
    return SETTINGS[seed % len(SETTINGS)]


def rounding_spread(model: onnx.ModelProto, feeds: Feeds, index: int) -> float:
    """How far an output moves when the inputs and weights change in their last bits."""
    rng = np.random.default_rng(0)

    def disturb(x: Array) -> Array:
        if x.dtype.kind != "f":
            return x
        return np.asarray(x + np.spacing(x) * rng.integers(-2, 3, x.shape), x.dtype)

    def disturbed_run() -> list[Array]:
        # Noise in the inputs alone is lost where a large shift is added to them.
        copy = onnx.ModelProto.FromString(model.SerializeToString())
        for weight in copy.graph.initializer:
            values = numpy_helper.to_array(weight)
            if np.any(values != np.round(values)):  # Whole numbers may be exponents or scales.
                weight.CopyFrom(numpy_helper.from_array(disturb(values), weight.name))
        return Session(copy).run({name: disturb(x) for name, x in feeds.items()})

    want = Session(model).run(feeds)[index]
    errors = [relative_error(want, disturbed_run()[index], 1) for _ in range(NOISE_RUNS)]
    return max((error for error in errors if np.isfinite(error)), default=0.0)


def reference_runs(model: onnx.ModelProto, seed: int) -> list[Run]:
    try:
        original = Session(model)
        runs = [(feeds, original.run(feeds)) for feeds in trials(model, seed)]
    except Failure as failure:
        raise NoReference(failure) from failure
    finite = [run for run in runs if all(np.isfinite(output).all() for output in run[1])]
    if not finite:
        raise NoReference("the model overflows on every trial")
    return finite


def compare(before: onnx.ModelProto, after: onnx.ModelProto, seed: int, feeds_file: Path) -> None:
    """Raise a Failure if the results differ, leaving the inputs that show it in `feeds_file`."""
    runs = reference_runs(before, seed)
    optimized = Session(after)
    for feeds, wanted in runs:
        np.savez(feeds_file, allow_pickle=False, **feeds)
        for index, (want, got) in enumerate(zip(wanted, optimized.run(feeds), strict=True)):
            error = relative_error(want, got, 1)
            require(
                error <= FLOORS.get(want.dtype.name, 0)
                or error <= NOISE_MARGIN * rounding_spread(before, feeds, index),
                f"output {before.graph.output[index].name} differs by {error:.2g} of its scale; "
                f"{want.dtype}{list(want.shape)} before, {got.dtype}{list(got.shape)} after",
            )


def judge_seed(seed: int, folder: Path) -> None:
    source, result = folder / "in.onnx", folder / "out.onnx"
    before = generate(seed)
    onnx.save(before, source)
    onnxsat("optimize", source, result, "--no-check", *flags_for(seed))
    after = load_valid(result)
    check_interface(before, after)
    compare(before, after, seed, inputs_path(source))


def try_seed(seed: int, failures: Path) -> Verdict:
    with tempfile.TemporaryDirectory() as folder:
        failure = failure_of(partial(judge_seed, seed, Path(folder)))
        if failure is None:
            return Verdict("passed")
        if isinstance(failure, NoReference):
            return Verdict("skipped", f"seed {seed} skipped: {one_line(failure)}")
        kept = failures / f"seed_{seed}"
        shutil.rmtree(kept, ignore_errors=True)
        shutil.copytree(folder, kept)
    flags = " ".join(flags_for(seed))
    return Verdict("failed", f"seed {seed} failed ({flags}), kept in {kept}: {one_line(failure)}")


def run_campaign(seeds: Sequence[int], failures: Path, jobs: int) -> Iterator[Verdict]:
    """Judge the seeds. The files of each that fails are kept in a folder under `failures`."""
    pool = ThreadPoolExecutor(jobs)
    try:
        yield from pool.map(partial(try_seed, failures=failures), seeds)
    finally:
        pool.shutdown(cancel_futures=True)
