"""Results declare the types of their inner tensors, as far as those are certain."""

import numpy as np
import onnx
import onnx.parser
import pytest

from bench.inference import Session
from bench.judge import declared_dims
from bench.program import onnxsat
from tests.end_to_end.small_models import difference, normal, optimize, parse

PLAIN = ("--target", "portable")


def declared(graph):
    return {info.name: declared_dims(info) for info in graph.value_info}


def chain(shape="N,4"):
    return parse(f"g (float[{shape}] x) => (float[{shape}] y) {{ a = Exp(x) y = Sin(a) }}")


@pytest.mark.parametrize("target", ["ort-cpu", "generic", "portable"])
def test_each_inner_tensor_is_declared(target, tmp_path):
    model = parse(
        """g (float[N,L,8] x) => (int64[?,?] y) <int64[1] first = {0}, int64[1] rest = {-1}> {
          s = Shape(x) n = Gather(s, first) sizes = Concat<axis=0>(n, rest) flat = Reshape(x, sizes)
          e = Exp(flat) positive = Greater(flat, e) y = Cast<to=7>(positive)
        }"""
    )
    result, report = optimize(model, tmp_path, "--target", target)
    computed = {name for node in result.graph.node for name in node.output} - {"y"}
    assert set(declared(result.graph)) == computed
    (positive,) = [info for info in result.graph.value_info if info.name == "positive"]
    assert positive.type.tensor_type.elem_type == onnx.TensorProto.BOOL
    assert declared_dims(positive) == ["N", None]
    assert not positive.type.denotation
    assert report["bytes"]["after"] == (tmp_path / "out.onnx").stat().st_size


def test_what_the_input_declares_is_not_trusted(tmp_path):
    model = chain()
    model.graph.value_info.append(onnx.helper.make_tensor_value_info("a", 1, [1, 4]))
    assert declared(optimize(model, tmp_path, "--disable=all")[0].graph) == {"a": ["N", 4]}


def test_a_name_for_two_sizes_is_used_only_if_they_are_equal(tmp_path):
    model = parse(
        """g (float[N,4] x, float[N,4] z) => (float[?,4] y) {
          a = Exp(x) b = Sin(z) y = Concat<axis=0>(a, b)
        }"""
    )
    assert declared(optimize(model, tmp_path)[0].graph) == {"a": [None, 4], "b": [None, 4]}
    vouched, _ = optimize(model, tmp_path, "--assume=N")
    assert declared(vouched.graph) == {"a": ["N", 4], "b": ["N", 4]}


def test_a_size_that_depends_on_data_has_no_name(tmp_path):
    model = parse("g (float[N,4] x) => (float[2,?] y) { at = NonZero(x) y = Cast<to=1>(at) }")
    assert declared(optimize(model, tmp_path)[0].graph) == {"at": [2, None]}


def test_bodies_are_declared(tmp_path):
    model = parse(
        """g (float[N,4] x, bool c) => (float[?,?] y) {
          y = If(c) <
            then_branch = t () => (float[?,?] p) { a = Transpose(x) p = Softmax<axis=0>(a) },
            else_branch = e () => (float[?,?] q) { b = Exp(x) q = Sin(b) }>
        }"""
    )
    (branching,) = optimize(model, tmp_path, *PLAIN)[0].graph.node
    found = {name: dims for a in branching.attribute for name, dims in declared(a.g).items()}
    assert found == {"a": [4, "N"], "b": ["N", 4]}


def test_no_shape_contradicts_onnxs_inference(tmp_path):
    """ONNX counts a last window that starts in the padding, and runtimes do not."""
    model = parse(
        """g (float[1,1,5,5] x) => (float[?,?,?,?] y) {
          p = MaxPool<kernel_shape=[2,2], strides=[2,2], pads=[1,1,1,1], ceil_mode=1>(x)
          e = Exp(p) y = Sin(e)
        }"""
    )
    result, _ = optimize(model, tmp_path, *PLAIN)
    onnx.shape_inference.infer_shapes(result, strict_mode=True)
    assert declared(result.graph) == {"p": [], "e": []}
    assert difference(model, result, {"x": normal(1, 1, 5, 5)}) == 0


def test_a_name_that_onnx_spreads_to_another_size_is_given_up(tmp_path):
    model = parse(
        """g (float[N] x) => (float[?] y, float[?] z) {
          a = Exp(x) cut = Slice(a, one, end) s = Sin(cut) y = Cos(s) b = Tan(a) z = Neg(b)
        }""",
        opset=10,
        one=np.array([1]),
        end=np.array([2**62]),
    )
    result, _ = optimize(model, tmp_path, *PLAIN)
    assert declared(result.graph)["s"] != ["N"]
    assert [len(out) for out in Session(result, "all").run({"x": normal(6)})] == [5, 6]


def test_max_growth_comes_first(tmp_path):
    nodes = " ".join(f"t{i + 1} = Sin(t{i})" for i in range(1000))
    model = parse(f"g (float[N,4] t0) => (float[N,4] t1000) {{ {nodes} }}")
    assert not optimize(model, tmp_path)[0].graph.value_info
    assert len(optimize(model, tmp_path, "--max-growth=3")[0].graph.value_info) == 999


def test_text_holds_them_too(tmp_path):
    onnx.save(chain(), tmp_path / "in.onnx")
    onnxsat("optimize", tmp_path / "in.onnx", tmp_path / "out.onnxtxt")
    result = onnx.parser.parse_model((tmp_path / "out.onnxtxt").read_text())
    assert declared(result.graph) == {"a": ["N", 4]}
