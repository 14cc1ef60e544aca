"""Operators as each opset spells them, with the shapes of their results."""

from collections.abc import Sequence

from bench.random_models.builder import Builder, Dim, Tensor, broadcast, element_type, total

END = 2**63 - 1


def binary(b: Builder, op: str, x: Tensor, y: Tensor) -> Tensor:
    if op in ("Add", "Mul") and b.chance(0.3):
        x, y = y, x
    return b.op(op, x, y, shape=broadcast(x.shape, y.shape))


def with_number(b: Builder, op: str, x: Tensor, number: float) -> Tensor:
    return binary(b, op, x, b.constant(number, x.dtype))


def cast(b: Builder, x: Tensor, dtype: str) -> Tensor:
    return b.op("Cast", x, dtype=dtype, to=element_type(dtype))


def clip(b: Builder, x: Tensor, low: float, high: float) -> Tensor:
    if b.opset < 11:
        return b.op("Clip", x, min=float(low), max=float(high))
    return b.op("Clip", x, b.constant(low, x.dtype), b.constant(high, x.dtype))


def transpose(b: Builder, x: Tensor, perm: Sequence[int]) -> Tensor:
    is_default = list(perm) == list(reversed(range(x.rank))) and b.chance(0.5)
    shape = [x.shape[axis] for axis in perm]
    return b.op("Transpose", x, shape=shape, perm=None if is_default else perm)


def reshape(b: Builder, x: Tensor, entries: Sequence[int], shape: Sequence[Dim]) -> Tensor:
    return b.op("Reshape", x, b.constant(entries), shape=shape)


def shape_of(b: Builder, x: Tensor) -> Tensor:
    return b.op("Shape", x, shape=[x.rank], dtype="int64")


def concat(b: Builder, parts: Sequence[Tensor], axis: int) -> Tensor:
    shape = parts[0].resized(axis, total([part.shape[axis] for part in parts]))
    return b.op("Concat", *parts, shape=shape, axis=b.spell_axis(axis, len(shape)))


def split(b: Builder, x: Tensor, axis: int, sizes: Sequence[int]) -> list[Tensor]:
    results = [b.fresh(x.dtype, x.resized(axis, size)) for size in sizes]
    axis = b.spell_axis(axis, x.rank)
    if len(set(sizes)) == 1 and b.chance(0.5):
        count = len(sizes) if b.opset >= 18 else None
        return b.node("Split", [x], results, axis=axis, num_outputs=count)
    if b.opset < 13:
        return b.node("Split", [x], results, axis=axis, split=sizes)
    return b.node("Split", [x, b.constant(sizes)], results, axis=axis)


def slice_axis(b: Builder, x: Tensor, axis: int, start: int, end: int, step: int = 1) -> Tensor:
    dim = x.shape[axis]
    size = (
        len(range(dim)[start:end:step]) if isinstance(dim, int) else f"{dim}[{start}:{end}:{step}]"
    )
    shape, axes = x.resized(axis, size), [b.spell_axis(axis, x.rank)]
    if b.opset < 10:
        return b.op("Slice", x, shape=shape, starts=[start], ends=[end], axes=axes)
    operands = [[start], [end], axes] + ([[step]] if step != 1 or b.chance(0.5) else [])
    return b.op("Slice", x, *map(b.constant, operands), shape=shape)


def gather(b: Builder, x: Tensor, axis: int, indices: int | list[int]) -> Tensor:
    chosen = b.constant(indices)
    shape = x.shape[:axis] + chosen.shape + x.shape[axis + 1 :]
    return b.op("Gather", x, chosen, shape=shape, axis=b.spell_axis(axis, x.rank))


def _with_axes(b: Builder, op: str, x: Tensor, axes: list[int], shape: Sequence[Dim]) -> Tensor:
    if b.opset < 13:
        return b.op(op, x, shape=shape, axes=axes)
    return b.op(op, x, b.constant(axes), shape=shape)


def unsqueeze(b: Builder, x: Tensor, axis: int) -> Tensor:
    shape = (*x.shape[:axis], 1, *x.shape[axis:])
    return _with_axes(b, "Unsqueeze", x, [b.spell_axis(axis, x.rank + 1)], shape)


def squeeze(b: Builder, x: Tensor, axis: int) -> Tensor:
    shape = x.shape[:axis] + x.shape[axis + 1 :]
    return _with_axes(b, "Squeeze", x, [b.spell_axis(axis, x.rank)], shape)


def reduce(b: Builder, op: str, x: Tensor, axes: Sequence[int], *, keep: bool = True) -> Tensor:
    shape = [1 if i in axes else dim for i, dim in enumerate(x.shape) if keep or i not in axes]
    spelled = [b.spell_axis(axis, x.rank) for axis in axes]
    if min(spelled) < 0:
        b.takes_empty_inputs = False  # On those, the runtime ignores a negative axis.
    if b.opset < (13 if op == "ReduceSum" else 18):
        return b.op(op, x, shape=shape, axes=spelled, keepdims=int(keep))
    return b.op(op, x, b.constant(spelled), shape=shape, keepdims=int(keep))


def pad(b: Builder, x: Tensor, pads: Sequence[int], mode: str, value: float) -> Tensor:
    shape = [total([dim, pads[i] + pads[i + x.rank]]) for i, dim in enumerate(x.shape)]
    if b.opset < 11:
        return b.op("Pad", x, shape=shape, pads=pads, mode=mode, value=float(value))
    fill = [b.constant(value, x.dtype)] if value or b.chance(0.5) else []
    return b.op("Pad", x, b.constant(pads), *fill, shape=shape, mode=mode)


def matmul(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    rows = x.shape[-2:-1]
    shape = (*broadcast(x.shape[:-2], y.shape[:-2]), *rows, y.shape[-1])
    return b.op("MatMul", x, y, shape=shape)


def softmax(b: Builder, x: Tensor, axis: int) -> Tensor:
    return b.op("Softmax", x, axis=b.spell_axis(axis, x.rank))
