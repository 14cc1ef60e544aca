"""What an exported rule's `check` calls, to read a match as onnxsat's matcher would.

`onnxsat export` copies into each rule's file the definitions of this folder that it needs. A
definition is what stands between two pairs of blank lines; the files are not imported.
"""

from __future__ import annotations


def _require(holds: object, condition: str) -> None:
    if not holds:
        _fail(f"it is not known that {condition}")


def _fail(reason: str) -> NoReturn:
    raise MatchFailureError(reason)


_FLOATS = {ir.DataType.FLOAT16, ir.DataType.BFLOAT16, ir.DataType.FLOAT, ir.DataType.DOUBLE}


_WIDE_INTEGERS = {ir.DataType.INT32, ir.DataType.INT64}


# Arithmetic on these wraps around where the proof assumes that it does not.
_NARROW_INTEGERS = {
    ir.DataType.INT8,
    ir.DataType.INT16,
    ir.DataType.UINT8,
    ir.DataType.UINT16,
    ir.DataType.UINT32,
}


_FRACTION_BITS = {
    ir.DataType.FLOAT16: 10,
    ir.DataType.BFLOAT16: 7,
    ir.DataType.FLOAT: 23,
    ir.DataType.DOUBLE: 52,
}


def _is(op_type: str, *traits: str) -> bool:
    return any(op_type in _OPERATORS[trait] for trait in traits)


def _type_of(node: ir.Node | None) -> str:
    """The name of a standard operator, and else nothing."""
    return node.op_type if node is not None and node.domain == "" else ""


class _Site:
    """The nodes of a match, in order. It fails on those that no rule may touch."""

    def __init__(self, context: Any, *, keeps_nodes: bool = False) -> None:
        self.graph = context.graph_or_function
        owner = self.graph if isinstance(self.graph, ir.Function) else context.model
        self.opset: int = owner.opset_imports.get("", 0)
        _require(self.opset >= 13, "the opset is 13 or later")
        _PASS.opset = self.opset
        _note_inputs(context.model.graph)
        self.keeps_nodes = keeps_nodes
        self.is_main = self.graph is context.model.graph
        self.root: ir.Node = context.root
        self.dtype: ir.DataType | None = None
        self.demands: dict[ir.Value, tuple[set[str], float]] | None = None
        self.nodes: list[ir.Node] = []
        self._add(context.root, set(context.nodes))
        # Each rewrite must use up a node that this rule had no part in. Otherwise it could go on
        # for ever, alone or by turns with its inverse.
        spent = [self.root] if keeps_nodes else self.nodes
        makers = [node.meta.get("made_by", set()) for node in spent]
        if all(__name__ in names for names in makers):
            _fail("this rule made these nodes")
        self.makers = {__name__}.union(*makers)

    def _add(self, node: ir.Node, matched: set[ir.Node]) -> None:
        matched.remove(node)
        operands = [value for value in node.inputs if value is not None]
        for value in operands:
            if value.producer() in matched:
                self._add(value.producer(), matched)
            if _is_dequantized(value):
                _fail("the node is a part of a quantized kernel")
        if all(map(_is_constant, operands)):
            _fail("the node is constant")
        _require(len(node.outputs) == 1, "the node has one output")
        _require(not any(a.is_ref() for a in node.attributes.values()), "the attributes are given")
        _require(_shape_if_known(node.outputs[0]) is not None, "the node's result has a rank")
        _require(_is_standard(node), "ONNX Runtime keeps to the standard here")
        self.nodes.append(node)

    def require_rank(self, greatest: int, *values: ir.Value) -> None:
        _require(all(_rank(value) <= greatest for value in values), f"ranks are at most {greatest}")

    def require_type(self, proved: set[ir.DataType], *values: ir.Value) -> None:
        self.dtype = _dtype(values[0])
        _require(self.dtype in proved, f"the rule holds for {self.dtype}")
        _require(all(_dtype(value) == self.dtype for value in values), "the data has one type")


def _is_dequantized(value: ir.Value) -> bool:
    producer = value.producer()
    while _type_of(producer) == "Cast" and producer.inputs[0].dtype not in _FLOATS:
        producer = producer.inputs[0].producer()
    return _is(_type_of(producer), "dequantizes")


def _rank(value: ir.Value) -> int:
    return len(_shape(value))


def _dtype(value: ir.Value) -> ir.DataType:
    dtype = ir.convenience.get_const_tensor(value).dtype if _is_constant(value) else value.dtype
    _require(dtype is not None, f"{value.name} has a type")
    return dtype


def _is_constant(value: ir.Value) -> bool:
    """An initializer that is also an input is only a default."""
    return not value.is_graph_input() and ir.convenience.get_const_tensor(value) is not None


def _array(value: ir.Value) -> np.ndarray:
    _require(_is_constant(value), f"{value.name} is a constant")
    return ir.convenience.get_const_tensor(value).numpy()


def _elements(value: ir.Value) -> np.ndarray:
    """A constant's elements in a row, where floats of any width are doubles."""
    return _array(value).astype(np.float64 if _dtype(value) in _FLOATS else np.int64).ravel()


def _value(value: ir.Value) -> float:
    """The one value that all of a constant's elements have."""
    elements = _elements(value)
    is_uniform = elements.size > 0 and np.all(elements == elements[0])
    _require(is_uniform, f"{value.name} has one value throughout")
    return elements[0].item()


def _constant(array: np.ndarray) -> ir.Value:
    """A constant that is in no graph, until a new node reads it."""
    tensor = ir.tensor(np.asarray(array))
    return ir.Value(type=ir.TensorType(tensor.dtype), shape=tensor.shape, const_value=tensor)


def _bias(result: ir.Value) -> ir.Value:
    """A bias that is left out is zeros."""
    node = result.producer()
    if len(node.inputs) > 2 and node.inputs[2] is not None:
        return node.inputs[2]
    shape = _shape(node.inputs[1])
    if node.op_type == "Gemm":
        shape = []
    elif node.op_type == "Conv":
        shape = shape[:1]
    elif node.op_type == "ConvTranspose":
        shape = [shape[1] * node.attributes.get_int("group", 1)]
    return _constant(np.zeros(_static(shape), _dtype(result).numpy()))


def _float32(number: float) -> float:
    with np.errstate(over="ignore"):
        return float(np.float32(number))


def _near(site: _Site, actual: float, expected: float) -> bool:
    """Equality up to rounding. A number that every float type holds is near only to itself."""
    is_short = _float32(expected) == expected and math.frexp(expected)[0] * 256 % 1 == 0
    if actual == expected or is_short or site.dtype not in _FLOATS:
        return actual == expected
    bits = _FRACTION_BITS[site.dtype]
    return abs(actual - expected) <= abs(expected) * max(2.0**-bits, 8 * 2.0 ** -max(bits, 23))


def _attributes(result: ir.Value, **defaults: Any) -> dict[str, Any]:
    """The attributes of a value's node, with axes from 0. A default of None follows the rank."""
    node = result.producer()
    rank = _rank(node.inputs[0])
    by_rank = {
        "perm": list(range(rank))[::-1],
        "strides": [1] * (rank - 2),
        "dilations": [1] * (rank - 2),
        "output_padding": [0] * (rank - 2),
        "pads": [0] * 2 * (rank - 2),
    }
    found = {
        name: by_rank.get(name) if value is None else value for name, value in defaults.items()
    }
    # A pattern matches whatever attributes it does not mention, so any other must change nothing.
    idle = {"auto_pad": "NOTSET", "stash_type": 1, "training_mode": 0, "storage_order": 0}
    for name, attribute in node.attributes.items():
        if name in found:
            is_list = attribute.type == ir.AttributeType.INTS
            found[name] = list(attribute.value) if is_list else attribute.value
        elif name not in ("kernel_shape", "momentum", "saturate", "round_mode"):
            _require(name in idle and attribute.value == idle[name], f"{name} changes nothing")
    if "axis" in found:
        _require(rank > 0 and found["axis"] is not None, "there is an axis")
        found["axis"] %= rank
    return {name: _float32(x) if isinstance(x, float) else x for name, x in found.items()}


def _operand(result: ir.Value, position: int, default: list[Any]) -> list[Any]:
    """A small constant operand of a value's node."""
    inputs = result.producer().inputs
    is_given = position < len(inputs) and inputs[position] is not None
    return _elements(inputs[position]).tolist() if is_given else default


def _read_slice(result: ir.Value) -> dict[str, int]:
    starts, ends = _operand(result, 1, []), _operand(result, 2, [])
    _require(len(starts) == len(ends) == 1, "the Slice is along one axis")
    shape = _shape(result.producer().inputs[0])
    axis, step = _operand(result, 3, [0])[0] % len(shape), _operand(result, 4, [1])[0]
    size = _static(shape[axis])
    start, end = (place + size if place < 0 else place for place in starts + ends)
    if step > 0:
        start, end = min(max(start, 0), size), min(max(end, 0), size)
    else:
        start, end = min(max(start, 0), size - 1), min(max(end, -1), size - 1)
    return {"axis": axis, "start": start, "count": len(range(start, end, step)), "step": step}


def _read_pad(result: ir.Value) -> dict[str, Any]:
    _require(_attributes(result, mode="constant")["mode"] == "constant", "the Pad is constant")
    rank = _rank(result)
    given, axes = _operand(result, 1, []), _operand(result, 3, list(range(rank)))
    pads = [0] * 2 * rank
    for i, axis in enumerate(axes):
        pads[axis % rank], pads[rank + axis % rank] = given[i], given[len(axes) + i]
    shape = _shape(result.producer().inputs[0])
    for size, before, after in zip(shape, pads[:rank], pads[rank:], strict=True):
        # ONNX Runtime lets one side crop what the other adds.
        _require(before * after >= 0 or size >= -min(before, after), "only the input is cropped")
    return {"pads": pads, "value": (_operand(result, 2, []) or [0.0])[0]}


def _read_tile(result: ir.Value) -> dict[str, list[int]]:
    return {"repeats": _operand(result, 1, [])}


def _largest_finite(dtype: ir.DataType) -> float:
    _require(dtype in _FLOATS, "the data is of floats")
    exponent = {ir.DataType.FLOAT16: 15, ir.DataType.DOUBLE: 1023}.get(dtype, 127)
    return math.ldexp(2 - 2.0 ** -_FRACTION_BITS[dtype], exponent)


def _read_clip(result: ir.Value) -> dict[str, float]:
    absent = _largest_finite(_dtype(result))
    bounds = _operand(result, 1, [-absent]) + _operand(result, 2, [absent])
    _require(len(bounds) == 2 and not any(map(math.isnan, bounds)), "the bounds are numbers")
    return {"min": bounds[0], "max": bounds[1]}


def _read_reduction(result: ir.Value) -> dict[str, Any]:
    given = _attributes(result, axes=[], keepdims=1, noop_with_empty_axes=0)
    shape = _shape(result.producer().inputs[0])
    axes = _operand(result, 1, given["axes"])
    _require(shape and (axes or not given["noop_with_empty_axes"]), "an axis is reduced")
    # ONNX Runtime ignores the negative axes of an empty tensor.
    _require(min(axes, default=0) >= 0 or all(n >= 1 for n in shape), "the axes count")
    axes = sorted(axis % len(shape) for axis in axes or range(len(shape)))
    return {"axes": axes, "keepdims": given["keepdims"]}


def _read_upsample(result: ir.Value) -> dict[str, list[int]]:
    """A Resize that repeats each element a whole number of times."""
    given = _attributes(
        result,
        mode="nearest",
        coordinate_transformation_mode="half_pixel",
        nearest_mode="round_prefer_floor",
        antialias=0,
        cubic_coeff_a=0.0,
        exclude_outside=0,
        extrapolation_value=0.0,
    )
    origin, rounding = given["coordinate_transformation_mode"], given["nearest_mode"]
    is_centred = origin in ("half_pixel", "pytorch_half_pixel") and rounding.startswith("round_")
    repeats = is_centred or (origin, rounding) == ("asymmetric", "floor")
    _require(given["mode"] == "nearest" and repeats and not given["antialias"], "elements repeat")
    scales = _operand(result, 2, [])
    if not scales:
        before = _static(_shape(result.producer().inputs[0]))
        scales = [_divide(a, b) for a, b in zip(_operand(result, 3, []), before, strict=True)]
    _require(all(scale >= 1 and scale % 1 == 0 for scale in scales), "the scales are whole")
    return {"scales": [int(scale) for scale in scales]}


def _read_pool(site: _Site, result: ir.Value, **defaults: Any) -> dict[str, Any]:
    node, given = result.producer(), _attributes(result, **defaults)
    _require_plain_pool(site, node.op_type, node.inputs[0], given)
    return given


def _require_plain_pool(site: _Site, op_type: str, x: ir.Value, given: dict[str, Any]) -> None:
    """Leaves out the pools on which ONNX Runtime departs from the standard."""
    kernel = given["kernel_shape"]
    count, rounds_up = len(kernel), given.get("ceil_mode", 0)
    pads, dilations = given.get("pads", [0] * 2 * count), given.get("dilations", [1] * count)
    for i, size in enumerate(_shape(x)[2:]):
        before, after = pads[i], pads[count + i]
        _require(max(before, after) < kernel[i], "the pads are smaller than the window")
        span = (kernel[i] - 1) * dilations[i] + 1
        _require(size + before + after >= span, "the window fits the padded input")
        if op_type == "AveragePool" and given.get("count_include_pad", 0):
            agrees = after == pads[2 * i + 1] if rounds_up else after <= pads[2 * i + 1]
            _require(agrees if site.opset >= 19 else not rounds_up, "the padding is counted right")
