"""The openvino target imitates the graph that OpenVINO runs."""

import onnx
import pytest

from bench.inference import Session, worst_error
from bench.openvino_session import OpenVinoSession
from tests.end_to_end.small_models import normal, operators, optimize, parse
from tests.end_to_end.test_targets import report

CHANNELS = 32
WEIGHTS = {
    "w": normal(CHANNELS, CHANNELS, 3, 3) / 16,
    "v": normal(CHANNELS, CHANNELS, 1, 1) / 8,
    "s": abs(normal(CHANNELS)) + 1,
}
# What stands between two Convs, and how many changes of layout the model then needs.
BETWEEN = {
    "b = Relu(a)": 2,
    "g = Sigmoid(a) b = Mul(a, g)": 2,
    "r = Relu(a) b = BatchNormalization(r, s, s, s, s)": 2,
    "b = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(a)": 2,
    "p, q = Split<axis=1>(a) r = Exp(q) b = Concat<axis=1>(r, p)": 2,
    "b = HardSigmoid(a)": 4,
    "b = Softmax<axis=1>(a)": 4,
    "b = LRN<size=5>(a)": 4,
}


def image_model(nodes, side=16):
    shape = f"float[1,{CHANNELS},{side},{side}]"
    return parse(f"g ({shape} x) => ({shape} y) {{ {nodes} }}", **WEIGHTS)


@pytest.mark.parametrize(("between", "reorders"), BETWEEN.items())
def test_layouts_are_those_of_the_runtimes_graph(tmp_path, between, reorders):
    model = image_model(f"a = Conv<pads=[1,1,1,1]>(x, w) {between} y = Conv(b, v)")
    onnx.save(model, tmp_path / "model.onnx")
    kernels = report("cost", tmp_path / "model.onnx", "--target", "openvino")["operators"]
    assert sum(k["kernels"] for k in kernels if k["name"].startswith("Reorder")) == reorders
    # With wider vectors it may pick a blocked layout for some, and so change layouts more often.
    assert OpenVinoSession(model).kernels().count("Reorder") >= reorders


def test_gelu_stays_as_the_runtime_fuses_it(tmp_path):
    model = parse(
        """g (float[64,96] x) => (float[64,96] y)
           <float root = {1.4142135}, float one = {1}, float half = {0.5}> {
             h = MatMul(x, up) d = Div(h, root) e = Erf(d) p = Add(e, one) m = Mul(h, p)
             a = Mul(m, half) y = MatMul(a, down)
           }""",
        up=normal(96, 384) / 8,
        down=normal(384, 96) / 8,
    )
    result, _ = optimize(model, tmp_path, "--target", "openvino")
    assert OpenVinoSession(result).kernels() == OpenVinoSession(model).kernels()


def test_merged_branches_keep_their_gain_under_a_tight_budget(tmp_path):
    blocks = "".join(
        f"""c{n} = Conv<pads=[1,1,1,1]>({"x" if n == 0 else f"r{n - 1}"}, w{n})
            d{n} = Conv({"x" if n == 0 else f"r{n - 1}"}, v{n}) s{n} = Add(c{n}, d{n})
            r{n} = Relu(s{n}) """
        for n in range(4)
    )
    model = parse(
        f"g (float[1,96,28,28] x) => (float[1,96,28,28] r3) {{ {blocks} }}",
        **{f"w{n}": normal(96, 96, 3, 3, seed=n) / 32 for n in range(4)},
        **{f"v{n}": normal(96, 96, 1, 1, seed=n) / 16 for n in range(4)},
    )
    result, said = optimize(model, tmp_path, "--target", "openvino")
    assert said["rules_used"]["sum_of_unequal_convs"] == 4
    assert operators(result)["Relu"] >= 4
    feeds = {"x": normal(1, 96, 28, 28)}
    assert worst_error(Session(model).run(feeds), OpenVinoSession(result).run(feeds)) < 1e-4
