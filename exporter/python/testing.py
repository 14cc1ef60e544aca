"""What an exported rule's tests call."""

from __future__ import annotations


def _rewrite(text: str) -> tuple[onnx.ModelProto, onnx.ModelProto, int]:
    """The model, the rewritten model, and how often the rule fired."""
    before = onnx.shape_inference.infer_shapes(onnx.parser.parse_model(text), strict_mode=True)
    model = ir.serde.deserialize_model(before)
    count = rules.apply_to_model(model)
    return before, ir.serde.serialize_model(model), count


def _run(model: onnx.ModelProto, feeds: dict[str, np.ndarray]) -> list[np.ndarray]:
    # With its optimizations, the runtime could make the same rewrite itself.
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    return session.run(None, feeds)


def _feeds(model: onnx.ModelProto, least: float, given: dict[str, list[int]]) -> dict[str, Any]:
    random = np.random.default_rng(0)
    feeds = {}
    for declared in model.graph.input:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.type.tensor_type.elem_type)
        shape = [size.dim_value for size in declared.type.tensor_type.shape.dim]
        if declared.name in given:
            feeds[declared.name] = np.array(given[declared.name], dtype).reshape(shape)
        else:
            feeds[declared.name] = np.asarray(random.uniform(least, 2, shape), dtype)
    return feeds


def _assert_fires(text: str, given: dict[str, list[int]] | None = None) -> None:
    """Inputs that are not given are drawn. onnxscript's own comparison allows an error of 100%."""
    before, after, count = _rewrite(text)
    assert count > 0, "the rule did not fire"
    onnx.checker.check_model(after, full_check=True)
    for least in (0.25, -2):
        feeds = _feeds(before, least, given or {})
        for expected, actual in zip(_run(before, feeds), _run(after, feeds), strict=True):
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
            if expected.dtype.kind != "f":
                np.testing.assert_array_equal(actual, expected)
                continue
            is_finite = np.isfinite(expected)
            scale = np.abs(expected[is_finite]).max(initial=1)
            compared = is_finite | (not _HIDES_NON_FINITE)
            np.testing.assert_allclose(actual[compared], expected[compared], 1e-4, 1e-5 * scale)


def _assert_stays(text: str) -> None:
    assert _rewrite(text)[2] == 0, "the rule fired"
