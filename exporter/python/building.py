"""What an exported rule's `rewrite` calls, to spell the right side in ONNX's operators."""

from __future__ import annotations


class _Builder:
    """Stands for `op`. It folds constants, infers shapes, and fails on what the opset lacks."""

    def __init__(self, op: Any, site: _Site) -> None:
        self.site = site
        self._op = op
        self._made: list[_Made] = []
        self._added: dict[ir.Value, ir.Value] = {}

    def __getattr__(self, op_type: str) -> Callable[..., ir.Value]:
        return lambda *operands, **attributes: self._add(op_type, operands, attributes)

    def finish(self, result: ir.Value) -> ir.Value:
        # A variable may stand for an inner value of the match, which the rewriter then removes.
        read = [result, *(x for _, inputs, _ in self._made for x in inputs if x is not None)]
        is_lost = not self.site.keeps_nodes and any(x.producer() in self.site.nodes for x in read)
        _require(not is_lost, "the right side reads no node that is removed")
        _require_spare_bits(self.site, self._made, result)
        # The replacement takes the old value's name, so it cannot be one that has its own.
        result = self._in_graph(result) if result.graph is None else self._op.Identity(result)
        for node in self._op.nodes:
            node.meta["made_by"] = self.site.makers
        return result

    def _add(self, op_type: str, operands: Sequence[Any], given: dict[str, Any]) -> ir.Value:
        inputs = self._as_values(op_type, operands)
        attributes = _as_attributes(op_type, given, _dtype(inputs[0]), self.site.opset)
        [(dtype, shape)] = _infer(op_type, inputs, attributes, self.site.opset)
        if op_type == "MatMul":
            _require_plain_batches(*map(_shape, inputs))
        is_constant = all(value is None or _is_constant(value) for value in inputs)
        if is_constant and not (_is(op_type, "repeats") and math.prod(_static(shape)) > 16384):
            result = _constant(_fold(op_type, inputs, attributes, self.site.opset))
        else:
            _require_kernel(self.site, op_type, dtype)
            linked = [None if value is None else self._in_graph(value) for value in inputs]
            result = getattr(self._op, op_type)(*linked, **{a.name: a for a in attributes})
            result.type = ir.TensorType(dtype)
            shape = _shape(result)
            result.shape = ir.Shape([size if _is_static(size) else None for size in shape])
        self._made.append((op_type, inputs, result))
        return result

    def _as_values(self, op_type: str, operands: Sequence[Any]) -> list[ir.Value | None]:
        """A list is of int64, and a number is a scalar of the type of the data before it."""
        values: list[ir.Value | None] = []
        data = self.site.dtype
        for position, operand in enumerate(operands):
            is_condition = op_type in ("And", "Or", "Not") or (op_type, position) == ("Where", 0)
            if isinstance(operand, list) or (op_type, position) == ("Gather", 1):
                is_made = isinstance(operand, ir.Value)
                operand = operand if is_made else _constant(np.array(_static(operand), np.int64))
            elif isinstance(operand, ir.Value):
                data = data if is_condition else _dtype(operand)
            elif operand is not None:
                operand = _filled([], operand, ir.DataType.BOOL if is_condition else data)
            values.append(operand)
        return values

    def _in_graph(self, value: ir.Value) -> ir.Value:
        if value.graph is not None or value.producer() is not None:
            return value
        if value not in self._added:
            self._added[value] = added = self._op.Constant(value=value.const_value)
            added.type, added.shape = value.type, value.shape
        return self._added[value]


# An operator, its operands and its result.
_Made = tuple[str, Sequence[ir.Value | None], ir.Value]


def _as_attributes(
    op_type: str, given: dict[str, Any], dtype: ir.DataType, opset: int
) -> list[ir.Attr]:
    _require(onnx.defs.has(op_type, opset), f"opset {opset} has {op_type}")
    _require(op_type != "GroupNormalization" or opset >= 21, "each channel has a scale")
    known = onnx.defs.get_schema(op_type, opset).attributes
    attributes = {}
    for name, value in given.items():
        if value == [] or (name == "dilations" and set(_static(value)) == {1}):
            continue
        _require(name in known, f"{op_type} has {name} in opset {opset}")
        attributes[name] = int(value) if isinstance(value, ir.DataType) else _static(value)
        if known[name].type == onnx.defs.OpSchema.AttrType.FLOAT:
            attributes[name] = rounded = _float32(value)
            may_round = dtype != ir.DataType.DOUBLE and 2.0**-126 <= abs(rounded) < math.inf
            _require(rounded == value or may_round, f"{name} can hold {value}")
    return ir.convenience.convert_attributes(attributes)


def _require_kernel(site: _Site, op_type: str, dtype: ir.DataType) -> None:
    """A model that ONNX Runtime loads must still load."""
    had = any((node.op_type, node.outputs[0].dtype) == (op_type, dtype) for node in site.nodes)
    is_missing = op_type in _MISSING_KERNELS.get(dtype.name.lower(), [])
    _require(had or not is_missing, f"ONNX Runtime has {op_type} for {dtype}")


def _require_plain_batches(left: list[Any], right: list[Any]) -> None:
    """ONNX Runtime's MatMul cannot broadcast a batch of 1 to one of 0."""
    if len(right) > 2:
        rank = max(len(left), len(right))
        for a, b in zip(_ranked(left, rank)[:-2], _ranked(right, rank)[:-2], strict=True):
            _require(a == b or (a >= 1 and b >= 1), "no batch of 1 meets one of 0")


def _narrowed(exact: np.ndarray, dtype: ir.DataType) -> np.ndarray:
    """It fails where a number overflows or underflows."""
    with np.errstate(all="ignore"):
        narrow = exact.astype(dtype.numpy())
        if dtype in _FLOATS:
            tolerance = 4 * 2.0 ** -_FRACTION_BITS[dtype]
            fits = np.allclose(narrow.astype(np.float64), exact, tolerance, 0, equal_nan=True)
            _require(fits, "the new constants fit their type")
    return narrow


def _filled(shape: list[int], number: float, dtype: ir.DataType | None) -> ir.Value:
    _require(dtype is not None, "the number has a type")
    return _constant(_narrowed(np.full(_static(shape), _static(number)), dtype))


def _fold(
    op_type: str, inputs: list[ir.Value | None], attributes: list[ir.Attr], opset: int
) -> np.ndarray:
    """Computes a node of constants. Doing so in doubles shows what their own type would lose."""
    names = ["" if value is None else f"input_{i}" for i, value in enumerate(inputs)]
    node = onnx.helper.make_node(op_type, names, ["result"])
    node.attribute.extend(map(ir.serde.serialize_attribute, attributes))
    given = {name: value for name, value in zip(names, inputs, strict=True) if value is not None}
    dtype = _dtype(inputs[0])
    widens = dtype in _FLOATS and not _is(op_type, "exact") and op_type != "Resize"
    feeds = {
        name: _array(value).astype(np.float64)
        if widens and _dtype(value) == dtype
        else _array(value)
        for name, value in given.items()
    }
    with np.errstate(all="ignore"):
        evaluator = onnx.reference.ReferenceEvaluator(node, opsets={"": opset})
        result = np.asarray(evaluator.run(None, feeds)[0])
    if all(math.isfinite(_largest(value)) for value in given.values()):
        _require(np.isfinite(result.astype(np.float64)).all(), "the new constants are finite")
    return _narrowed(result, dtype) if widens else result


def _tensor(op: _Builder, operand: Any) -> ir.Value:
    return operand if isinstance(operand, ir.Value) else _filled([], operand, op.site.dtype)


def _table(op: _Builder, *, shape: list[int], value: Any, type: int = 0) -> ir.Value:
    """A constant from a number, or from a formula over its indices."""
    dtype = ir.DataType(type) if type else op.site.dtype
    if not callable(value):
        return _filled(shape, value, dtype)
    elements = [_static(value(*index)) for index in np.ndindex(*_static(shape))]
    return _constant(_narrowed(np.array(elements).reshape(shape), dtype))


def _reshape(op: _Builder, x: Any, *, shape: list[Any]) -> ir.Value:
    x = _tensor(op, x)
    before = _shape(x)
    if before == shape:
        return x
    if _is_static(shape):
        return op.Reshape(x, shape, **({"allowzero": 1} if 0 in shape else {}))
    # A 0 copies the operand's size. A -1 is exact only where no other size can be 0.
    _require(0 not in shape, "no size is 0")
    copied = [
        0 if not _is_static(n) and before[i : i + 1] == [n] else n for i, n in enumerate(shape)
    ]
    if not _is_static(copied):
        _require(sum(not _is_static(size) for size in shape) == 1, "one size at most is dynamic")
    result = op.Reshape(x, [size if _is_static(size) else -1 for size in copied])
    _note_shape(result, shape)
    return result


def _expand(op: _Builder, x: Any, *, shape: list[Any]) -> ir.Value:
    x = _tensor(op, x)
    if _shape(x) == shape:
        return x
    pairs = zip(_ranked(_shape(x), len(shape)), shape, strict=True)
    return op.Expand(x, [1 if old == new else new for old, new in pairs])


def _slice(
    op: _Builder, x: ir.Value, *, axis: int, count: int, start: int = 0, step: int = 1
) -> ir.Value:
    start = 0 if count == 0 else _static(start)
    end = _static(start + count * step)
    # An end of -1 would be the last element.
    return op.Slice(x, [start], [end if end >= 0 else -(2**63)], [axis], [step])


def _pad(op: _Builder, x: ir.Value, *, pads: list[int], value: float = 0) -> ir.Value:
    return op.Pad(x, pads, value) if pads else x


def _tile(op: _Builder, x: ir.Value, *, repeats: list[int]) -> ir.Value:
    return op.Tile(x, repeats) if repeats else x


def _clip(op: _Builder, x: ir.Value, *, min: float = -math.inf, max: float = math.inf) -> ir.Value:
    absent = _largest_finite(_dtype(x))
    return op.Clip(x, None if min == -absent else min, *([] if max == absent else [max]))


def _reduce(
    op: _Builder, op_type: str, x: ir.Value, *, axes: list[int], keepdims: int = 1
) -> ir.Value:
    if op.site.opset >= 18 or op_type == "ReduceSum":
        return getattr(op, op_type)(x, axes, keepdims=keepdims)
    return getattr(op, op_type)(x, axes=axes, keepdims=keepdims)


def _upsample(op: _Builder, x: ir.Value, *, scales: list[int]) -> ir.Value:
    if not scales:
        return x
    factors = _constant(np.array(_static(scales), np.float32))
    return op.Resize(
        x, None, factors, coordinate_transformation_mode="asymmetric", nearest_mode="floor"
    )


def _pool(op: _Builder, op_type: str, x: ir.Value, **attributes: Any) -> ir.Value:
    _require_plain_pool(op.site, op_type, x, attributes)
    return getattr(op, op_type)(x, **attributes)
