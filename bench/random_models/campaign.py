"""Optimizing random models, and holding each result to what a user may rely on."""

import json
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Literal

import numpy as np
import onnx

from bench.inference import Array, Session, inputs_path, worst_error
from bench.judge import Failure, check_interface, declared_dims, load_valid, one_line, require
from bench.program import run_program
from bench.random_models.comparison import Comparison
from bench.random_models.generate import Case, generate
from bench.random_models.worker import Crash, Worker

SOURCE, RESULT = "in.onnx", "out.onnx"
INTACT = 1e-4


@dataclass
class Verdict:
    # Refused: `--opset` named what prevents it. Skipped: the runtime cannot run the original.
    status: Literal["passed", "failed", "refused", "skipped"] = "passed"
    explanation: str = ""
    rules: tuple[str, ...] = ()
    check: str = ""
    fallbacks: int = 0
    tripped: bool = False  # A right rule was left out, for a fault of the runtime's own.


def as_written(model: onnx.ModelProto) -> Session:
    # The runtime shares buffers by names and inferred sizes. Where those are wrong, it is luck in
    # the order of the nodes whether a model runs.
    return Session(model, reuse_buffers=False)


def original_outputs(case: Case) -> dict[str, list[Array]]:
    """For each trial on which the original runs; there must be one."""
    session, outputs, refusal = as_written(case.model), {}, Failure()
    for name, feeds in case.trials.items():
        try:
            outputs[name] = session.run(feeds)
        except Failure as failure:
            refusal = failure
    if not outputs:
        raise refusal
    return outputs


def loads_by_default(model: onnx.ModelProto) -> bool:
    with suppress(Failure):
        return bool(Session(model, "all"))
    return False


def check_new_sizes(before: onnx.ModelProto, after: onnx.ModelProto, outputs: list[Array]) -> None:
    """An output's dimension may gain a size, but only its true one."""
    for old, new, array in zip(before.graph.output, after.graph.output, outputs, strict=True):
        dims = zip(declared_dims(old), declared_dims(new), array.shape, strict=False)
        true = all(b in (a, size) or not isinstance(b, int) for a, b, size in dims)
        require(true, f"output {new.name} is declared {declared_dims(new)}, but is {array.shape}")


def intact_when_optimized(case: Case, wanted: dict[str, list[Array]]) -> list[str]:
    """The trials on which the runtime's own optimizations do the original no harm."""
    if not loads_by_default(case.model):
        return []
    session, intact = Session(case.model, "all", reuse_buffers=False), []
    for name, want in wanted.items():
        with suppress(Failure):
            if worst_error(want, session.run(case.trials[name])) <= INTACT:
                intact.append(name)
    return intact


def judge_optimized(case: Case, wanted: dict[str, list[Array]], folder: Path) -> None:
    session = Session(folder / RESULT, "all", reuse_buffers=False)
    for name, want in wanted.items():
        try:
            shapes = [output.shape for output in session.run(case.trials[name])]
            require(shapes == [output.shape for output in want], f"the shapes are {shapes}")
        except Failure as failure:
            raise Failure(f"in the trial '{name}', optimized, {failure}") from failure


def judge_result(case: Case, wanted: dict[str, list[Array]], folder: Path) -> None:
    """Raise a Failure if the result is wrong, and leave the inputs that show it in the folder."""
    after = load_valid(folder / RESULT)
    check_interface(case.model, after, {info.name for info in case.model.graph.input})
    session, comparison = as_written(after), Comparison(case.model)
    for name, want in wanted.items():
        feeds = case.trials[name]
        try:
            comparison.require_agreement(feeds, want, session.run(feeds))
        except Failure as failure:
            np.savez(inputs_path(folder / SOURCE), allow_pickle=False, **feeds)
            raise Failure(f"in the trial '{name}', {failure}") from failure
        check_new_sizes(case.model, after, want)
    try:
        Session(after, "all")
    except Failure as failure:
        require(not loads_by_default(case.model), f"in a default session, {failure}")


def judge_check(report: dict[str, Any], verdict: Verdict) -> None:
    """The program's own check must have had nothing to object to."""
    verdict.check = report["check"]["status"]
    if verdict.check == "failed":
        raise Failure(f"the check failed: {report['check']['message']}")
    verdict.tripped = any("since it fails the check" in note for note in report["check"]["notes"])
    verdict.fallbacks = len(report["fallbacks"])
    require(not verdict.fallbacks, f"it fell back: {report['fallbacks']}")


def judge_seed(seed: int, folder: Path, check: bool) -> Verdict:
    case = generate(seed)
    try:
        wanted = original_outputs(case)
    except Failure as failure:
        return Verdict("skipped", one_line(failure))
    intact = {name: wanted[name] for name in intact_when_optimized(case, wanted)}
    onnx.save(case.model, folder / SOURCE)
    flags, verdict = case.flags + ["--no-check"] * (not check), Verdict()
    try:
        done = run_program("optimize", folder / SOURCE, folder / RESULT, "--json", "-", *flags)
        if done.returncode == 2 and "--opset" in flags and "opset" in done.stderr:
            return Verdict("refused")
        if done.returncode in (0, 1) and done.stdout:
            report = json.loads(done.stdout)
            verdict.rules = tuple(report["rules_used"])
            if check:
                judge_check(report, verdict)
        require(
            done.returncode == 0, f"onnxsat exited with status {done.returncode}: {done.stderr}"
        )
        judge_result(case, wanted, folder)
        if intact:
            judge_optimized(case, intact, folder)
    except Failure as failure:
        verdict.status = "failed"
        verdict.explanation = f"{one_line(failure)} [{' '.join(flags)}; {' '.join(verdict.rules)}]"
    return verdict


def try_seed(seed: int, worker: Worker, failures: Path, check: bool) -> Verdict:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        try:
            verdict = worker.call(partial(judge_seed, seed, folder, check))
        except Failure as failure:
            # The original is saved once it has run.
            blameless = isinstance(failure, Crash) and not (folder / SOURCE).exists()
            verdict = Verdict("skipped" if blameless else "failed", one_line(failure))
        if verdict.status == "failed":
            kept = failures / f"seed_{seed}"
            shutil.rmtree(kept, ignore_errors=True)
            shutil.copytree(folder, kept)
            verdict.explanation = f"seed {seed} failed, kept in {kept}: {verdict.explanation}"
        elif verdict.status == "skipped":
            verdict.explanation = f"seed {seed} skipped: {verdict.explanation}"
    return verdict


def run_campaign(
    seeds: Sequence[int], failures: Path, jobs: int, *, check: bool = False
) -> Iterator[Verdict]:
    """Judge the seeds. The files of each that fails are kept in a folder under `failures`."""
    idle: SimpleQueue[Worker] = SimpleQueue()
    for _ in range(jobs):
        idle.put(Worker())

    def on_idle_worker(seed: int) -> Verdict:
        worker = idle.get()
        try:
            return try_seed(seed, worker, failures, check)
        finally:
            idle.put(worker)

    pool = ThreadPoolExecutor(jobs)
    try:
        yield from pool.map(on_idle_worker, seeds)
    finally:
        pool.shutdown(cancel_futures=True)
        while not idle.empty():
            idle.get().close()


def summary(verdicts: Sequence[Verdict]) -> list[str]:
    def tally(found: list[str], kinds: Sequence[str]) -> str:
        return ", ".join(f"{found.count(kind)} {kind}" for kind in kinds)

    statuses = tally([v.status for v in verdicts], ["passed", "failed", "skipped", "refused"])
    fired = sum(any(rule.startswith("winograd") for rule in v.rules) for v in verdicts)
    lines = [f"{statuses} by --opset", f"Winograd fired in {fired}"]
    if checks := [v.check for v in verdicts if v.check]:
        fallbacks = sum(v.fallbacks for v in verdicts)
        lines.append(f"the check: {tally(checks, sorted({'passed', 'failed', *checks}))}")
        tripped = sum(v.tripped for v in verdicts)
        lines.append(f"{fallbacks} fall-backs; {tripped} results went round a fault of the runtime")
    return lines
