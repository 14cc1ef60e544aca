"""Compare the latency of two models on the CPU, under ONNX Runtime or OpenVINO.

The models run in short interleaved pairs of alternating order, and the result is the median of
the pairs' ratios. Sessions are rebuilt between rounds, because where a session's buffers land in
memory biases all of its runs.
"""

import argparse
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.inference import LEVELS, Array, Feeds, Session, load_feeds, worst_error
from bench.openvino_session import OpenVinoSession

MIN_SAMPLE_SECONDS = 0.002
MIN_PAIRS_PER_ROUND = 4
OPENVINO = "openvino"

AnySession = Session | OpenVinoSession


@dataclass(frozen=True)
class Method:
    level: str = "all"
    threads: int = 1
    seconds: float = 4.0
    rounds: int = 8
    tolerance: float = 1e-4

    @staticmethod
    def add_arguments(parser: argparse.ArgumentParser) -> None:
        default = Method()
        add = parser.add_argument
        add(
            "--level",
            choices=[*LEVELS, OPENVINO],
            default=default.level,
            help="ONNX Runtime's own rewrites, or the other runtime",
        )
        add("--threads", type=int, default=default.threads, help="above 1, times the wall clock")
        add("--seconds", type=float, default=default.seconds, help="time spent on each pair")
        add("--rounds", type=int, default=default.rounds, help="how often sessions are rebuilt")
        add(
            "--tolerance",
            type=float,
            default=default.tolerance,
            help="of an output's largest value",
        )

    def open(self, model: Path) -> AnySession:
        if self.level == OPENVINO:
            return OpenVinoSession(model, self.threads)
        return Session(model, self.level, self.threads)

    @property
    def clock(self) -> Callable[[], float]:
        if self.threads > 1:
            return time.perf_counter
        # OpenVINO may compute on a thread of its own.
        return time.process_time if self.level == OPENVINO else time.thread_time

    @staticmethod
    def from_arguments(args: argparse.Namespace) -> "Method":
        return Method(args.level, args.threads, args.seconds, args.rounds, args.tolerance)


@dataclass(frozen=True)
class Comparison:
    a_ms: float
    b_ms: float
    ratio: float  # B's latency as a fraction of A's.
    low: float  # The lowest and highest median of a single round.
    high: float
    error: float  # The largest difference in any output, relative to its largest value.


def sample(session: AnySession, feeds: Feeds, repeats: int, clock: Callable[[], float]) -> float:
    if repeats > 1:  # Short models are timed with warm caches; the other model has just run.
        session.run(feeds)
    start = clock()
    for _ in range(repeats):
        session.run(feeds)
    return (clock() - start) / repeats


def time_round(sessions: list[AnySession], feeds: Feeds, method: Method) -> Array:
    """Seconds for each session, a row for each pair; every other pair ran in reverse order."""
    for _ in range(2):  # The memory plan is only in place from the second run on.
        fastest = min(sample(session, feeds, 1, time.perf_counter) for session in sessions)
    repeats = int(MIN_SAMPLE_SECONDS / fastest) + 1
    pairs: list[list[float]] = []
    deadline = time.monotonic() + method.seconds / method.rounds
    while len(pairs) < MIN_PAIRS_PER_ROUND or time.monotonic() < deadline:
        for step in (1, -1):
            times = [sample(session, feeds, repeats, method.clock) for session in sessions[::step]]
            pairs.append(times[::step])
    return np.array(pairs)


def compare(a: Path, b: Path, feeds: Feeds, method: Method) -> Comparison:
    rounds, error = [], 0.0
    for index in range(method.rounds):
        step = -1 if index % 2 else 1
        sessions = [method.open(model) for model in (a, b)[::step]]
        sessions = sessions[::step]
        error = max(error, worst_error(sessions[0].run(feeds), sessions[1].run(feeds)))
        rounds.append(time_round(sessions, feeds, method))
        del sessions

    # Whichever model runs first in a pair has just run, so its caches are warmer; the geometric
    # mean of two pairs in opposite order cancels that.
    ratios = [np.sqrt((r[:, 1] / r[:, 0]).reshape(-1, 2).prod(axis=1)) for r in rounds]
    medians = [float(np.median(r)) for r in ratios]
    a_ms, b_ms = (float(t) for t in np.median(np.concatenate(rounds), axis=0) * 1e3)
    ratio = float(np.median(np.concatenate(ratios)))
    return Comparison(a_ms, b_ms, ratio, min(medians), max(medians), error)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("a", "b", "inputs"):
        parser.add_argument(name, type=Path)
    Method.add_arguments(parser)
    args = parser.parse_args()
    found = compare(args.a, args.b, load_feeds(args.inputs), Method.from_arguments(args))
    print(f"A {found.a_ms:.4g} ms, B {found.b_ms:.4g} ms, outputs differ by {found.error:.1e}")
    print(f"paired: {found.ratio:.3f} of A's latency (rounds {found.low:.3f} to {found.high:.3f})")
    return 0 if found.error <= args.tolerance else 1


if __name__ == "__main__":
    sys.exit(main())
