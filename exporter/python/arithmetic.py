"""The rule language's functions of numbers and lists. Where one has no value, the match fails."""

from __future__ import annotations


def _cut(entries: list[Any], *lengths: Any) -> list[Any]:
    """A list in pieces of these lengths."""
    spare = len(entries) - sum(1 if n is _ONE else 0 if n is _REST else n for n in lengths)
    _require(spare == 0 or (spare > 0 and _REST in lengths), "the list has such a length")
    pieces = []
    for length in lengths:
        count = 1 if length is _ONE else spare if length is _REST else length
        pieces.append(entries[0] if length is _ONE else entries[:count])
        entries = entries[count:]
    return pieces


# What `_cut` takes for a single entry, and for all that the other lengths leave.
_ONE, _REST = object(), object()


def _is_static(sizes: Any) -> bool:
    return not any(isinstance(n, _Size) for n in (sizes if isinstance(sizes, list) else [sizes]))


def _static(sizes: Any) -> Any:
    _require(_is_static(sizes), "the sizes are static")
    return sizes


def _paired(a: Any, b: Any) -> tuple[list[Any], list[Any]]:
    """Two lists, where a number is repeated beside the other."""
    return (a if isinstance(a, list) else [a] * len(b), b if isinstance(b, list) else [b] * len(a))


def _each(combine: Callable[[Any, Any], Any], a: Any, b: Any) -> list[Any]:
    a, b = _paired(a, b)
    _require(len(a) == len(b), "the lists are of one length")
    return list(map(combine, a, b))


def _every(compare: Callable[[Any, Any], bool], a: Any, b: Any) -> bool:
    a, b = _paired(a, b)
    return len(a) == len(b) and all(map(compare, a, b))


def _divide(a: float, b: float) -> float:
    with np.errstate(all="ignore"):
        return float(np.float64(a) / b)


def _floor_divide(a: int, b: int) -> int:
    return a // b if b else 0


def _modulo(a: int, b: int) -> int:
    return a % b if b else a


def _sqrt(number: float) -> float:
    return math.sqrt(number) if number >= 0 else math.nan


def _below(position: int, bound: int = 4096) -> int:
    _require(0 <= position < bound, "the position is in range")
    return position


def _at(entries: list[Any], position: int) -> Any:
    return entries[_below(position + len(entries) if position < 0 else position, len(entries))]


def _part(entries: list[Any], start: int, end: int | None = None) -> list[Any]:
    size = len(entries)
    end = size if end is None else _below(end + size if end < 0 else end, size + 1)
    return entries[_below(start + size if start < 0 else start, end + 1) : end]


def _range(start: int, end: int) -> list[int]:
    return list(range(_below(start), _below(end)))


def _repeat(entry: Any, count: int) -> list[Any]:
    return [entry] * _below(count)


def _take(entries: list[Any], positions: list[int]) -> list[Any]:
    return [entries[_below(position, len(entries))] for position in positions]


def _inverse(order: list[int]) -> list[int]:
    result = [0] * len(order)
    for place, position in enumerate(order):
        result[_below(position, len(order))] = place
    return result


def _with(entries: list[Any], positions: int | list[int], entry: Any) -> list[Any]:
    result = list(entries)
    for position in positions if isinstance(positions, list) else [positions]:
        result[_below(position, len(entries))] = entry
    return result


def _without(entries: list[Any], positions: int | list[int]) -> list[Any]:
    dropped = list(map(_below, positions if isinstance(positions, list) else [positions]))
    return [entry for position, entry in enumerate(entries) if position not in dropped]


def _sorted(positions: list[int]) -> list[int]:
    return sorted(map(_below, positions))


def _ranked(shape: list[Any], rank: int) -> list[Any]:
    return [1] * (_below(rank) - len(shape)) + shape


def _stretches(shape: list[Any], target: list[Any]) -> bool:
    """Whether one shape broadcasts to the other."""
    return _every(lambda a, b: a in (1, b), _ranked(shape, len(target)), target)


def _count(value: ir.Value) -> Any:
    return math.prod(_shape(value))


def _fits_in(narrow: int, wide: int) -> bool:
    """Whether one type holds every value of the other."""
    if narrow == wide:
        return True
    numbers = _FLOATS | _WIDE_INTEGERS | _NARROW_INTEGERS | {ir.DataType.UINT64}
    if narrow not in numbers or wide not in numbers:
        return narrow == ir.DataType.BOOL and wide in numbers
    a, b = ir.DataType(narrow), ir.DataType(wide)
    if a in _FLOATS:
        return b in _FLOATS and a.bitwidth < b.bitwidth
    if b in _FLOATS:
        return a.bitwidth <= _FRACTION_BITS[b] + 1
    return a.bitwidth < b.bitwidth and (a.name[0] == "U" or b.name[0] != "U")


def _everywhere(value: ir.Value, holds: Callable[[float], bool]) -> bool:
    if not _is_constant(value):
        return False
    distinct = np.unique(_elements(value))
    return (distinct.size == 1 or _count(value) <= 65536) and all(map(holds, distinct.tolist()))


def _is_original(value: ir.Value) -> bool:
    return value.producer() is None or "made_by" not in value.producer().meta


def _is_rescaled(value: ir.Value) -> bool:
    readers = value.consumers()
    return (
        len(readers) == 1
        and _type_of(readers[0]) in ("Mul", "Add", "BatchNormalization")
        and sum(not _is_constant(operand) for operand in readers[0].inputs) == 1
    )
