"""The shapes that an exported rule relies on. They follow from the inputs and constants alone."""

from __future__ import annotations


class _Size:
    """A size that is known only at run time. A comparison is true only if it always holds."""

    def __init__(self, identity: object = None) -> None:
        self.identity = identity or object()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Size) and self.identity == other.identity

    def __lt__(self, other: object) -> bool:
        return False

    def __add__(self, other: object) -> _Size:
        return self if other == 0 else _Size()

    def __mul__(self, other: object) -> _Size:
        return self if other == 1 else _Size()

    def __rsub__(self, other: object) -> _Size:
        return _Size()

    __le__ = __ge__ = __eq__
    __ne__ = __gt__ = __lt__
    __radd__ = __sub__ = __add__
    __rmul__ = __mul__


class _Pass:
    """What holds until the rewriter leaves a graph."""

    def __init__(self) -> None:
        self.opset = 0
        # The values on which this file has noted a shape. All exported rules share the notes.
        self.noted: list[ir.Value] = []


_PASS = _Pass()


def _note_shape(value: ir.Value, shape: list[Any] | None) -> None:
    plain = shape and [size.identity if isinstance(size, _Size) else size for size in shape]
    value.meta["derived_shape"] = plain
    _PASS.noted.append(value)


def _forget_shapes() -> None:
    """The model may be edited before the next pass."""
    while _PASS.noted:
        _PASS.noted.pop().meta.pop("derived_shape", None)


def _note_inputs(main: ir.Graph) -> None:
    """Runtimes enforce an input's numbers, but let two inputs differ in a size of one name."""
    for value in main.inputs:
        is_declared = isinstance(value.type, ir.TensorType) and value.shape is not None
        if not is_declared or "derived_shape" in value.meta:
            continue
        shape: list[Any] = list(value.shape)
        for axis, size in enumerate(shape):
            if not isinstance(size, int) or size < 0:
                name = getattr(size, "value", None)
                shape[axis] = _Size((value, name if name and name != "?" else axis))
        _note_shape(value, shape)


def _shape(value: ir.Value) -> list[Any]:
    shape = _shape_if_known(value)
    if shape is None:
        _fail(f"the rank of {value.name} does not follow from the model's inputs")
    return shape


def _shape_if_known(value: ir.Value) -> list[Any] | None:
    """What a model declares of an inner value or an output may be stale, and is never enforced."""
    if _is_constant(value):
        return list(ir.convenience.get_const_tensor(value).shape.numpy())

    def is_open(other: ir.Value | None) -> bool:
        is_computed = other is not None and other.producer() is not None
        return is_computed and "derived_shape" not in other.meta and not _is_constant(other)

    # A model may be deeper than Python's stack.
    pending = [value]
    while pending:
        last = pending.pop()
        if is_open(last):
            if operands := list(filter(is_open, last.producer().inputs)):
                pending += [last, *operands]
            else:
                _derive_shapes(last.producer())
    noted = value.meta.get("derived_shape")
    return noted and [size if isinstance(size, int) else _Size(size) for size in noted]


def _derive_shapes(node: ir.Node) -> None:
    for result in node.outputs:
        _note_shape(result, None)
    graphs = (ir.AttributeType.GRAPH, ir.AttributeType.GRAPHS)
    attributes = list(node.attributes.values())
    if not _type_of(node) or any(a.is_ref() or a.type in graphs for a in attributes):
        return
    try:
        found = _infer(node.op_type, node.inputs, attributes, _PASS.opset, len(node.outputs))
        for result, (dtype, shape) in zip(node.outputs, found, strict=True):
            result.type = result.type or ir.TensorType(dtype)
            if shape is not None:
                for axis in _doubtful_axes(node, len(shape)):
                    shape[axis] = _Size()
                _note_shape(result, shape)
    except MatchFailureError:
        return


def _infer(
    op_type: str,
    inputs: Sequence[ir.Value | None],
    attributes: Iterable[ir.Attr],
    opset: int,
    count: int = 1,
) -> list[tuple[ir.DataType, list[Any] | None]]:
    """The type and the shape of each of a node's results. It fails if ONNX rejects the node."""
    names = ["" if value is None else f"input_{i}" for i, value in enumerate(inputs)]
    node = onnx.helper.make_node(op_type, names, [f"result_{i}" for i in range(count)])
    node.attribute.extend(map(ir.serde.serialize_attribute, attributes))
    types, lists = {}, {}
    dynamic: dict[str, _Size] = {}

    def spelled(size: Any) -> int | str:
        if not isinstance(size, _Size):
            return size
        name = next((name for name in dynamic if dynamic[name] == size), f"size_{len(dynamic)}")
        dynamic[name] = size
        return name

    def read(size: Any) -> Any:
        is_number = size.HasField("dim_value") and size.dim_value >= 0
        return size.dim_value if is_number else dynamic.get(size.dim_param, _Size())

    for name, value in zip(names, inputs, strict=True):
        if value is None:
            continue
        shape = _shape_if_known(value)
        sizes = shape and list(map(spelled, shape))
        types[name] = onnx.helper.make_tensor_type_proto(_dtype(value), sizes)
        if _is_constant(value) and _rank(value) <= 1:
            lists[name] = onnx.numpy_helper.from_array(_array(value), name)
    try:
        # Before opset 16, LessOrEqual and GreaterOrEqual have no inference of their own.
        schema = onnx.defs.get_schema(op_type.removesuffix("OrEqual"), opset)
        imports = [onnx.helper.make_opsetid("", opset)]
        found = onnx.shape_inference.infer_node_outputs(schema, node, types, lists, None, imports)
    except (
        onnx.defs.SchemaError,
        onnx.checker.ValidationError,
        onnx.shape_inference.InferenceError,
        ValueError,
    ) as error:
        _fail(f"{op_type} is not valid here: {error}")
    results = [found.get(name, onnx.TypeProto()).tensor_type for name in node.output]
    _require(all(result.elem_type for result in results), f"{op_type} gives tensors")
    return [
        (ir.DataType(r.elem_type), list(map(read, r.shape.dim)) if r.HasField("shape") else None)
        for r in results
    ]


# Whatever sizes ONNX infers for these are those at run time.
_CERTAIN = """
    Abs Acos Acosh Add And Asin Asinh Atan Atanh BatchNormalization BitShift BitwiseAnd BitwiseNot
    BitwiseOr BitwiseXor Cast CastLike Ceil Celu Clip ConstantOfShape Cos Cosh CumSum DepthToSpace
    DequantizeLinear Div Dropout DynamicQuantizeLinear Elu Equal Erf Exp Expand Flatten Floor Gather
    GatherElements GatherND Gelu Gemm GlobalAveragePool GlobalLpPool GlobalMaxPool Greater
    GreaterOrEqual GroupNormalization HardSigmoid HardSwish Hardmax Identity InstanceNormalization
    IsInf IsNaN LRN LayerNormalization LeakyRelu Less LessOrEqual Log LogSoftmax LpNormalization
    MatMul MatMulInteger Max Mean Min Mish Mod Mul Neg Not Or Pad Pow QuantizeLinear
    RMSNormalization Reciprocal Relu Reshape Round ScatterElements ScatterND Selu Shape Shrink
    Sigmoid Sign Sin Sinh Size Softmax Softplus Softsign SpaceToDepth Split Sqrt Sub Sum Swish Tan
    Tanh ThresholdedRelu Tile TopK Transpose Trilu Unsqueeze Where Xor
"""


def _doubtful_axes(node: ir.Node, rank: int) -> Iterable[int]:
    """Where a size at run time may not be the inferred one. It fails if the rank may differ."""
    op_type, result, given = node.op_type, node.outputs[0], node.attributes
    if op_type in _CERTAIN.split():
        return []
    if op_type.startswith("Reduce") or op_type in ("ArgMax", "ArgMin"):
        axes = _operand(result, 1, list(given.get_ints("axes", [given.get_int("axis", 0)])))
        ignored = [] if _is_filled(node.inputs[0]) else [axis for axis in axes if axis < 0]
        _require(not ignored or given.get_int("keepdims", 1), "the axes count")
        return ignored
    if op_type == "Squeeze":
        _require(_operand(result, 1, list(given.get_ints("axes", [0]))), "there are axes")
        return []
    if op_type in ("Conv", "ConvTranspose", "MaxPool", "AveragePool"):
        return [] if _has_plain_windows(node) else range(2, rank)
    if op_type == "PRelu":
        _require(rank >= _rank(node.inputs[1]), "the slope has no more axes than the data")
    if op_type == "Resize":
        is_given = len(node.inputs) > 2 and (node.inputs[2] is None or _is_constant(node.inputs[2]))
        is_plain = is_given and all(scale * 16 % 1 == 0 for scale in _operand(result, 2, []))
        stretches = given.get_string("keep_aspect_ratio_policy", "stretch") == "stretch"
        return [] if is_plain and stretches and "axes" not in given else range(rank)
    return [] if op_type in ("Concat", "PRelu", "Slice") and _is_standard(node) else range(rank)


def _is_filled(value: ir.Value) -> bool:
    return all(size >= 1 for size in _shape(value))


def _has_plain_windows(node: ir.Node) -> bool:
    given, shape = node.attributes, _shape_if_known(node.inputs[0])
    if shape is None or "output_shape" in given:
        return False
    count, padding = len(shape) - 2, given.get_string("auto_pad", "NOTSET")
    dilations = given.get_ints("dilations", [1] * count)
    if padding.startswith("SAME"):
        is_plain = node.op_type != "ConvTranspose" and not given.get_int("ceil_mode", 0)
        return is_plain and set(dilations) == {1}
    if node.op_type == "ConvTranspose":
        return True
    kernel = given.get_ints("kernel_shape") or _shape(node.inputs[1])[2:]
    pads, strides = given.get_ints("pads", [0] * 2 * count), given.get_ints("strides", [1] * count)
    for i, size in enumerate(shape[2:]):
        if not _is_static([size, kernel[i]]):
            continue
        spare = size + pads[i] + pads[count + i] - (kernel[i] - 1) * dilations[i] - 1
        # ONNX Runtime drops a last window that starts beyond the input.
        last = spare + (-spare % strides[i] if given.get_int("ceil_mode", 0) else 0)
        if spare < 0 or (given.get_int("ceil_mode", 0) and last >= size + pads[i]):
            return False
    return True


def _is_standard(node: ir.Node) -> bool:
    """False for a Concat, PRelu or Slice on which ONNX Runtime may depart from the standard."""
    if node.op_type not in ("Concat", "PRelu", "Slice"):
        return True
    shapes = [_shape_if_known(value) for value in node.inputs if value is not None]
    if None in shapes:
        return False
    if node.op_type == "PRelu":
        # It also stretches the data to a larger slope.
        pairs = zip(shapes[0][::-1], shapes[1][::-1], strict=False)
        return all(slope in (1, size) or size >= 2 for size, slope in pairs)
    if node.op_type == "Concat":
        # It lets an empty piece differ from the others on every axis.
        along = node.attributes.get_int("axis") % len(shapes[0])
        columns = list(enumerate(zip(*shapes, strict=True)))
        differing = {i for i, sizes in columns if i != along and sizes.count(sizes[0]) < len(sizes)}
        emptying = {i for i, sizes in columns if not all(size >= 1 for size in sizes)}
        return not differing or not emptying or (len(emptying) == 1 and emptying == differing)
    if not all(value is None or _is_constant(value) for value in node.inputs[1:]):
        return False
    # Going backwards to the largest index, it takes everything and ONNX nothing.
    ends, limit = _operand(node.outputs[0], 2, []), 2**31 - 1
    pairs = zip(ends, _operand(node.outputs[0], 4, [1] * len(ends)), strict=True)
    return all(0 < abs(step) < limit and (step > 0 or end < limit) for end, step in pairs)
