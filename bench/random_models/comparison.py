"""Whether a result computes what the original does, as accurately.

Most outputs agree to a few roundings, and pass at once. In the others, each element's error against
float64 must be within a multiple of the original's, or of what rounding could have done to it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import onnx

from bench.inference import Array, Feeds
from bench.judge import Failure
from bench.random_models.reference import NOISE, Health, Reference

MARGIN = 4
# A noisy run tips a step that rounding could tip nearly half the time.
NOISY_RUNS = 24


def distance(a: Array, b: Array) -> Array:
    """By element. A NaN is at 0 from another, and infinitely far from a number."""
    with np.errstate(all="ignore"):
        gap = abs(a.astype(np.float64) - b)
    return np.where((a == b) | ((a != a) & (b != b)), 0, np.where(gap > 0, gap, np.inf))


def plainly_agree(want: Array, got: Array) -> bool:
    if want.shape != got.shape:
        return False
    if want.tobytes() == got.tobytes():
        return True
    if want.dtype.kind != "f":
        return False
    sizes = np.where(np.isfinite(want), abs(want), 0).astype(np.float64)
    # Among values of both signs, one near 0 has cancelled, and errs as its smaller neighbours do.
    nonzero = np.sort(sizes[sizes > 0])
    small = nonzero[nonzero.size // 4] if nonzero.size and want.min() < 0 < want.max() else 0
    return bool((distance(want, got) <= MARGIN * NOISE[want.dtype.name] * (sizes + small)).all())


@dataclass
class Doubt:
    """An output that does not plainly agree."""

    name: str
    want: Array
    got: Array
    exact: Array
    tolerance: Array

    def wrong(self) -> Array:
        if self.got.shape != self.want.shape:
            return np.ones((), bool)
        return np.asarray(distance(self.got, self.exact) > self.tolerance)

    def allow_for(self, rounded: Array) -> bool:
        """Tolerate errors like those of this run. Returns whether the doubt is settled."""
        if rounded.shape != self.exact.shape:
            return True  # A shape that rounding can change is not promised.
        self.tolerance = np.maximum(self.tolerance, MARGIN * distance(rounded, self.exact))
        return not self.wrong().any()

    def explanation(self) -> str:
        if self.got.shape != self.want.shape:
            return f"output {self.name} has shape {self.got.shape}, not {self.want.shape}"
        wrong = self.wrong()
        at = np.argmax(np.where(wrong, distance(self.got, self.exact), 0))
        return (
            f"output {self.name} differs in {wrong.sum()} of {wrong.size} elements: "
            f"{self.got.flat[at]!s} for {self.want.flat[at]!s} ({self.want.dtype}), where float64 "
            f"gives {self.exact.flat[at]:.9g} and {self.tolerance.flat[at]:.2g} is tolerated"
        )


class Comparison:
    def __init__(self, original: onnx.ModelProto) -> None:
        self.original = original

    @cached_property
    def reference(self) -> Reference:
        return Reference(self.original)

    def require_agreement(
        self, feeds: Feeds, wanted: Sequence[Array], got: Sequence[Array]
    ) -> None:
        unlike = [i for i, want in enumerate(wanted) if not plainly_agree(want, got[i])]
        exact = self.reference.exact(feeds) if unlike else []
        doubts = {}
        for i in unlike:
            name, value = self.original.graph.output[i].name, exact[i]
            doubt = Doubt(name, wanted[i], got[i], value.data, np.zeros(value.data.shape))
            promised = value.health == Health.SOUND or value.clipped
            if (promised or got[i].shape != wanted[i].shape) and not doubt.allow_for(wanted[i]):
                doubts[i] = doubt
        for seed in range(NOISY_RUNS):
            if not doubts:
                return
            noisy = self.reference.noisy(feeds, seed)
            doubts = {i: doubt for i, doubt in doubts.items() if not doubt.allow_for(noisy[i].data)}
        if doubts:
            raise Failure(doubts[min(doubts)].explanation())
