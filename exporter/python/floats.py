"""A smaller form of onnxsat's value analysis (rules/values/), which errs on the safe side."""

from __future__ import annotations


def _largest(value: ir.Value) -> float:
    if not _is_constant(value):
        return math.inf
    largest = float(np.abs(_elements(value)).max(initial=0))
    return math.inf if math.isnan(largest) else largest


def _least(value: ir.Value) -> float:
    """The least magnitude but 0."""
    if not _is_constant(value):
        return 0.0
    magnitudes = np.abs(_elements(value))
    return float(np.nan_to_num(magnitudes[magnitudes != 0].astype(float)).min(initial=math.inf))


def _is_narrow(site: _Site) -> bool:
    return site.dtype is not None and site.dtype.bitwidth == 16


def _modest(site: _Site, number: float) -> bool:
    return number <= (8 if _is_narrow(site) else 1024)


def _is_learned(value: ir.Value) -> bool:
    """Whether it is a constant of many different, long numbers, as training gives."""
    if not _is_constant(value) or _dtype(value) not in _FLOATS or _array(value).size < 4:
        return False
    elements = _array(value).ravel()
    sample = elements[:: max(elements.size // 64, 1)][:64].astype(np.float64).tolist()
    long = {abs(x) for x in sample if x % 1 > 0 and math.frexp(x)[0] * 64 % 1 > 0}
    return 2 * len(long) > len(sample)


def _rounds_by_adding(node: ir.Node) -> bool:
    """Adding a huge constant is a way to round."""
    return _is(node.op_type, "adds") and any(
        _largest(value) > 2.0 ** (_FRACTION_BITS[_dtype(value)] / 2)
        for value in node.inputs
        if value is not None and _is_constant(value) and _dtype(value) in _FLOATS
    )


def _noisy(value: ir.Value, *, reach: int = 16, shifted: bool = False) -> bool:
    """Whether it carries the rounding of a long sum, so that its last bits mean nothing."""
    node = value.producer()
    op_type = _type_of(node)
    if not op_type or reach == 0 or value.dtype not in _FLOATS or _rounds_by_adding(node):
        return False
    data = [x for x in node.inputs if x is not None and x.dtype not in _WIDE_INTEGERS]
    computed = [x for x in data if not _is_constant(x)]
    if not computed or any(x.dtype is None for x in computed):
        return False

    def keeps_noise(shift: ir.Value) -> bool:
        return _is_constant(shift) and (_is_learned(shift) or _largest(shift) == 0)

    if _is(op_type, "weighs", "normalizes"):
        is_long = _is(op_type, "normalizes") or any(map(_is_learned, data[:2]))
        return is_long and all(map(keeps_noise, data[2:3]))
    if op_type in ("Add", "Sub"):
        passes, shifted = all(x in computed or keeps_noise(x) for x in data), True
    elif op_type == "Mul":
        passes = len(computed) == 1
    else:
        # A shift makes an exact number of a Relu's zeros.
        passes = len(data) == 1 and (_is(op_type, "moves") or (op_type == "Relu" and not shifted))
    reach = (reach - 1) // len(computed)
    return passes and all(_noisy(x, reach=reach, shifted=shifted) for x in computed)


def _is_never_negative(value: ir.Value, reach: int = 4) -> bool:
    if _is_constant(value):
        return bool(np.all(_elements(value) >= 0))
    node = value.producer()
    op_type = _type_of(node)
    if _is(op_type, "never_negative") or (op_type == "Mul" and node.inputs[0] is node.inputs[1]):
        return True
    keeps_sign = reach > 0 and _is(op_type, "keeps_sign", "moves", "multiplies")
    return keeps_sign and all(_is_never_negative(x, reach - 1) for x in _floats_among(node))


def _floats_among(node: ir.Node) -> list[ir.Value]:
    operands = [value for value in node.inputs if value is not None]
    return [x for x in operands if (_dtype(x) if _is_constant(x) else x.dtype) in {None, *_FLOATS}]


def _may_cancel(node: ir.Node) -> bool:
    """Whether its result may be an exact 0 that rests on all its operands' bits."""
    operands = _floats_among(node)
    if not _is(node.op_type, "adds", "weighs", "zero_anywhere") or any(map(_noisy, operands)):
        return False
    return not (_is(node.op_type, "keeps_sign") and all(map(_is_never_negative, operands)))


def _clearance(value: ir.Value) -> float:
    """How far a value is known to stay from 0."""
    return float(np.abs(_elements(value)).min(initial=math.inf)) if _is_constant(value) else 0.0


def _has_edge(node: ir.Node, position: int) -> bool:
    """Whether the node has a pole, or the end of its domain, at this operand's 0."""
    if node.op_type == "Pow" and _is_constant(node.inputs[1]):
        exponents = _elements(node.inputs[1])
        if np.all(exponents >= 1) and np.all(exponents % 1 == 0):
            return False
    return (
        _is(node.op_type, "edge_at_second" if position == 1 else "edge_at_first") and position < 2
    )


# What the model may need of a value: all its bits, its exact zeros, its ties, its NaNs and
# infinities in their places, and that no infinity becomes a NaN. With that, how much it magnifies
# an error in the value.
_EVERYTHING = ({"bits", "zeros", "ties", "non_finite", "infinities"}, math.inf)


def _gain_of(node: ir.Node, position: int) -> float:
    op_type = node.op_type
    if _is(op_type, "normalizes", "magnifies") or _has_edge(node, position):
        return math.inf
    if _is(op_type, "divides"):
        return _divide(1, _clearance(node.inputs[1]))
    if not _is(op_type, "multiplies", "weighs") or position > 1 or len(node.inputs) < 2:
        return 1.0
    other = node.inputs[1 - position]
    return 1.0 if other.producer() is None and not _is_constant(other) else _largest(other)


def _demand_on_operand(
    node: ir.Node, position: int, needs: set[str], gain: float
) -> tuple[set[str], float]:
    """What a node asks of a float operand, if so much is asked of its results."""
    op_type = _type_of(node)
    if _is(op_type, "ignores", "tests"):
        return {"non_finite"} if _is(op_type, "tests") else set(), 1.0
    is_smooth = _is(op_type, "exact", "rounds") and not _is(op_type, "steps")
    loses_floats = op_type == "Cast" and node.attributes.get_int("to") not in _FLOATS
    if not is_smooth or loses_floats or (position > 0 and _is(op_type, "steered")):
        return _EVERYTHING
    if _rounds_by_adding(node):
        return needs | {"bits", "zeros"}, math.inf
    needs = set(needs)
    if _is(op_type, "overwrites") or op_type == "Slice":
        needs.add("non_finite")
    if _is(op_type, "clamps"):
        needs.add("infinities")
    is_factor = _is(op_type, "weighs") and position < 2 <= len(node.inputs)
    if is_factor and _is_learned(node.inputs[1 - position]):
        # No runtime promises the last bit of a long sum of long numbers.
        needs -= {"bits", "infinities"}
    elif "zeros" in needs and "bits" not in needs and _may_cancel(node):
        needs.add("bits")
    if _has_edge(node, position) or (_is(op_type, "divides") and _gain_of(node, 0) > 512):
        needs.add("zeros")
    return needs, gain * max(_gain_of(node, position), 1) if gain <= 32 else gain


def _demand(site: _Site, value: ir.Value) -> tuple[set[str], float]:
    """What the model needs of a value, found from the outputs backwards."""
    if site.demands is None:
        site.demands = {}
        pending = set(site.nodes)
        for node in site.graph:
            if any(x is not None and x.producer() in pending for x in node.inputs):
                pending.add(node)
        for node in reversed(site.graph):
            for result in node.outputs if node in pending else []:
                site.demands[result] = _demand_of_readers(site, result)
    return site.demands.get(value, _EVERYTHING)


def _demand_of_readers(site: _Site, value: ir.Value) -> tuple[set[str], float]:
    if value.dtype is not None and value.dtype not in _FLOATS:
        return set(), 1.0
    demands = [_EVERYTHING if value.is_graph_output() and not site.is_main else (set(), 1.0)]
    for reader, position in value.uses():
        # A reader within a body has no entry.
        on_results = [site.demands.get(result, _EVERYTHING) for result in reader.outputs]
        demands.append(_demand_on_operand(reader, position, *_joined(on_results)))
    return _joined(demands)


def _joined(demands: list[tuple[set[str], float]]) -> tuple[set[str], float]:
    return {need for needs, _ in demands for need in needs}, max((g for _, g in demands), default=1)


def _tolerant(site: _Site, value: ir.Value) -> bool:
    return not _demand(site, value)[0] & {"bits", "zeros", "ties"}


def _negligible(site: _Site, magnitude: float, value: ir.Value) -> bool:
    """Whether a value can bear the rounding error of a number of this magnitude."""
    if magnitude == 0:
        return True
    needs, gain = _demand(site, value)
    return not needs & {"bits", "zeros"} and magnitude * gain <= (4 if _is_narrow(site) else 32)


def _may_be_mask(site: _Site, value: ir.Value) -> bool:
    """Whether the model may put infinities there on purpose, by a constant or a pole."""
    pending, seen = [value], {value}
    while pending:
        value = pending.pop()
        node = value.producer()
        if _is_constant(value):
            if math.isinf(_largest(value)):
                return True
        elif node is None:
            if not site.is_main:
                return True
        elif not _is(_type_of(node), "bounded", "ignores"):
            if not _is(_type_of(node), "exact", "rounds") or _has_pole(node):
                return True
            operands = [x for x in _floats_among(node) if x not in seen]
            pending += operands
            seen.update(operands)
    return False


def _has_pole(node: ir.Node) -> bool:
    if node.op_type == "Sqrt" or _is(node.op_type, "normalizes"):
        return False
    edges = [x for i, x in enumerate(node.inputs) if x is not None and _has_edge(node, i)]
    return node.op_type == "ConstantOfShape" or any(not _clearance(x) > 0 for x in edges)


def _finite(site: _Site, value: ir.Value) -> bool:
    """Whether it holds no NaN or infinity, but by an accident that nothing guards against."""
    if _dtype(value) not in _FLOATS:
        return True
    if _is_constant(value):
        return math.isfinite(_largest(value))
    needs = _joined([_demand(site, node.outputs[0]) for node in site.nodes])[0]
    return not needs & {"non_finite", "infinities"} and not _may_be_mask(site, value)


def _rounds_alike(site: _Site, made: list[_Made]) -> bool:
    """Whether no element is rounded twice on either side, nor in a new way on the right."""
    counts: dict[ir.Value | None, int] = {}
    kinds = set()
    matched = [(node.op_type, node.inputs, node.outputs[0]) for node in site.nodes]
    for place, (op_type, inputs, result) in enumerate(matched + made):
        types = {_dtype(value) for value in [*inputs, result] if value is not None}
        # A runtime may compute 16-bit floats in float32, and round wherever a run of nodes ends.
        if place < len(matched) and types & {ir.DataType.FLOAT16, ir.DataType.BFLOAT16}:
            return False
        counts[result] = max(counts.get(value, 0) for value in inputs)
        # The only Resize that a rule names repeats elements.
        if _is(op_type, "exact") or op_type == "Resize" or _dtype(result) not in _FLOATS:
            continue
        counts[result] += 1
        kind = (op_type, _rank(result) if _is(op_type, "weighs") else 0)
        if place < len(matched):
            kinds.add(kind)
        if counts[result] > 1 or kind not in kinds:
            return False
    return True


def _require_spare_bits(site: _Site, made: list[_Made], result: ir.Value) -> None:
    """Keeps a rewrite that rounds otherwise away from values whose every bit is needed."""
    if _rounds_alike(site, made):
        return
    kept = {result, *(value for _, inputs, _ in made for value in inputs)}
    replaced = {site.root}
    for node in reversed(site.nodes):
        if node in replaced:
            replaced.update(x.producer() for x in node.inputs if x is not None and x not in kept)
            needs = _demand(site, node.outputs[0])[0]
            is_needed = "bits" in needs or ("zeros" in needs and _may_cancel(node))
            _require(not is_needed, "the result may be rounded otherwise")
