"""The registry of patterns. A pattern extends a graph from one tensor, and returns its result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bench.random_models.builder import Builder, Tensor

Extend = Callable[[Builder, Tensor], Tensor]

# ONNX Runtime lacks many kernels for float64.
NARROW_FLOATS = ("float16", "float32")
NUMBERS = ("float16", "float32", "float64", "int32", "int64")


@dataclass(frozen=True)
class Pattern:
    extend: Extend
    applies: Callable[[Builder, Tensor], bool]
    weight: float


PATTERNS: list[Pattern] = []


def pattern(
    dtypes: Sequence[str] = NARROW_FLOATS,
    ranks: Sequence[int] = range(1, 6),
    *,
    static: Sequence[int] = (),
    opset: int = 7,
    when: Callable[[Builder, Tensor], object] = lambda b, x: True,
    weight: float = 1,
) -> Callable[[Extend], Extend]:
    """Register a pattern for tensors of these types and ranks, whose `static` axes have sizes."""

    def applies(b: Builder, x: Tensor) -> bool:
        fits = x.dtype in dtypes and x.rank in ranks and b.opset >= opset
        return fits and all(isinstance(x.shape[a], int) for a in static) and bool(when(b, x))

    def register(extend: Extend) -> Extend:
        PATTERNS.append(Pattern(extend, applies, weight))
        return extend

    return register


def extend_randomly(b: Builder, x: Tensor) -> Tensor:
    options = [option for option in PATTERNS if option.applies(b, x)]
    (chosen,) = b.structure.choices(options, [option.weight for option in options])
    return chosen.extend(b, x)
