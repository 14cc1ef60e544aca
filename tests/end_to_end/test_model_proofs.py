"""`prove` on whole models: results are proved, and damaged ones never."""

import json
from collections import Counter

import numpy as np
import onnx
import pytest

from bench.damage import damages
from bench.inference import Session, worst_error
from bench.judge import Failure
from bench.program import onnxsat, run_program
from bench.random_models.generate import generate
from tests.end_to_end.small_models import attention, normal, parse


def prove(folder, before, after, *flags):
    paths = [folder / "before.onnx", folder / "after.onnx"]
    for model, path in zip((before, after), paths, strict=True):
        onnx.save(model, path)
    done = run_program("prove", *paths, "--json", "-", *flags, seconds=200)
    assert done.stdout, done.stderr
    answer = json.loads(done.stdout)
    assert done.returncode == {"proved": 0, "unknown": 3}.get(answer["verdict"], 1)
    return answer


def optimized(folder, model, *flags):
    onnx.save(model, folder / "in.onnx")
    onnxsat("optimize", folder / "in.onnx", folder / "out.onnx", "--no-check", *flags)
    return onnx.load(folder / "out.onnx")


def conv_stack(layers=2, channels=96, image="batch,{},height,width"):
    weights, lines = {}, []
    for i in range(layers):
        weights[f"w{i}"] = normal(channels, channels, 3, 3, seed=i) / (2 * channels**0.5)
        for j, name in enumerate("sbm"):
            weights[f"{name}{i}"] = normal(channels, seed=10 * i + j)
        weights[f"v{i}"] = np.abs(normal(channels, seed=i + 50)) + np.float32(0.5)
        lines.append(
            f"c{i} = Conv<pads=[1,1,1,1]>(x{i}, w{i}) "
            f"n{i} = BatchNormalization(c{i}, s{i}, b{i}, m{i}, v{i}) x{i + 1} = Relu(n{i})"
        )
    shape = image.format(channels)
    text = f"g (float[{shape}] x0) => (float[{shape}] x{layers}) {{ {' '.join(lines)} }}"
    return parse(text, **weights)


def with_bodies(inner, loop_inner="Add(acc, x)"):
    return parse(
        f"""g (float[N,300] x, bool flag, int64 trips) => (float[N,300] y) {{
          z = If(flag) <
            then_branch = a () => (float[N,300] t) {{ p = MatMul(x, w) {inner} }},
            else_branch = b () => (float[N,300] e) {{ e = Neg(x) }}>
          y = Loop(trips, "", z) <body = c (int64 i, bool go, float[N,300] acc)
              => (bool on, float[N,300] next) {{ on = Identity(go) next = {loop_inner} }}>
        }}""",
        w=normal(300, 300),
    )


def test_folded_weights_of_a_two_channel_conv(tmp_path):
    model = conv_stack(layers=1, channels=2)
    answer = prove(tmp_path, model, optimized(tmp_path, model, "--target", "generic"))
    assert answer["verdict"] == "proved"
    assert answer["constants"]["folded"] == 2


@pytest.mark.parametrize("image", ["1,{},32,32", "batch,{},height,width"])
def test_winograd_with_real_weights(tmp_path, image):
    model = conv_stack(image=image)
    sizes = [] if image[0] == "1" else ["--dim", "height=32", "--dim", "width=32"]
    answer = prove(tmp_path, model, optimized(tmp_path, model, "--max-growth", "5", *sizes))
    assert answer["verdict"] == "proved", answer
    assert any("winograd" in rule for region in answer["regions"] for rule in region["rules"])


def test_another_order_of_folding_is_equal_within_rounding(tmp_path):
    model = conv_stack(layers=1)
    w, s, b, m, v = (onnx.numpy_helper.to_array(t).astype(float) for t in model.graph.initializer)
    scale = s / np.sqrt(v + np.float32(1e-5))
    bias = (b - m * scale).astype(np.float32)

    def folded(filters):
        text = """g (float[batch,96,height,width] x0) => (float[batch,96,height,width] x1)
                  { n0 = Conv<pads=[1,1,1,1]>(x0, filters, bias) x1 = Relu(n0) }"""
        return parse(text, filters=filters.astype(np.float32), bias=bias)

    filters = w * scale[:, None, None, None]
    answer = prove(tmp_path, model, folded(filters))
    assert answer["verdict"] == "proved"
    assert answer["constants"]["rounded"] == 2
    assert 0 < answer["constants"]["largest_difference"] < 2e-6
    assert any("rounding" in line for line in answer["assumptions"])
    # Too small for any run to show, and still no rounding.
    filters[3, 1, 0, 2] *= 1.0001
    answer = prove(tmp_path, model, folded(filters))
    assert answer["verdict"] == "unknown"
    assert "'filters', [3, 1, 0, 2]" in answer["reason"]


def chain(middle, inputs="float[N,300] x"):
    text = f"g ({inputs}) => (float[N,300] y) {{ a = MatMul(x, w) {middle} y = MatMul(b, w) }}"
    return parse(text, w=normal(300, 300) / 16, two=np.float32(2), one=np.int64([1]))


def test_a_rewrite_that_is_no_rule_goes_to_the_prover(tmp_path):
    answer = prove(tmp_path, chain("b = Add(a, a)"), chain("b = Mul(a, two)"))
    assert answer["verdict"] == "proved"
    assert [region["prover"] for region in answer["regions"]] == [True]
    assert answer["unchanged_nodes"] == 2


def test_a_result_that_holds_at_the_tried_size_only_is_not_proved(tmp_path):
    same = chain("b = Relu(a)")
    squeezed = chain("f = Flatten<axis=0>(a) r = Relu(a) b = Add(r, f)")
    assert prove(tmp_path, chain("r = Relu(a) b = Add(r, a)"), squeezed)["verdict"] == "refuted"
    first_rows = chain(
        "n = Constant<value_ints=[1000]>() z = Sub(n, n) r = Slice(a, z, n, z) b = Relu(r)"
    )
    assert prove(tmp_path, same, first_rows)["verdict"] != "proved"
    assert prove(tmp_path, same, first_rows, "--assume", "N <= 1000")["verdict"] == "proved"


def test_a_region_that_hides_a_nan_is_not_proved(tmp_path):
    before, after = chain("s = Add(a, x) b = Sub(s, x)"), chain("b = Identity(a)")
    before.graph.node[0].input[0] = after.graph.node[0].input[0] = "u"
    for model in (before, after):
        model.graph.input.append(onnx.helper.make_tensor_value_info("u", 1, ["N", 300]))
    assert prove(tmp_path, before, after)["verdict"] == "refused"
    assert prove(tmp_path, before, after, "--fast-math")["verdict"] == "proved"


def beside_a_weight(nodes, constants="", outputs="float[N] y"):
    """The weight sends the pair down the way of whole models."""
    return parse(
        f"""g (float[N] x, float[N] u, float[5] v) => ({outputs}, float[5] z)
            <float[5] w = {{1,2,3,4,5}}{constants}> {{ {nodes} z = Add(v, w) }}""",
        opset=21,
    )


@pytest.mark.parametrize(
    ("before", "after"),
    [
        pytest.param(
            ("d = Sub(x, u) q = Reciprocal(d) y = Tanh(q)",),
            ("e = Sub(u, x) r = Reciprocal(e) q = Neg(r) y = Tanh(q)",),
            id="an infinity leaves the region with another sign",
        ),
        pytest.param(
            ("a = Mul(x, c) t = Mul(a, c) y = Floor(t)", ", float c = {3}"),
            ("t = Mul(x, c) y = Floor(t)", ", float c = {8.999997}"),
            id="a rounded constant reaches a step",
        ),
        pytest.param(
            ("a = Mul(x, c) t = Mul(a, c) y = Floor(t)", ", float c = {3}"),
            ("s = Mul(x, c) i = Identity(s) y = Floor(i)", ", float c = {8.999997}"),
            id="the step lies within the region",
        ),
        pytest.param(
            ("y = Pow(x, c)", ", float c = {2}"),
            ("y = Pow(x, c)", ", float c = {2.0000002}"),
            id="an exponent is no longer whole",
        ),
        pytest.param(
            ("y = Mul(x, c)", ", float c = {1}"),
            ("c = Sub(a, b) y = Mul(x, c)", ", float a = {10000030}, float b = {10000000}"),
            id="the second model cancels large terms",
        ),
        pytest.param(
            ("y = Relu(x)",),
            ("t, i = TopK(x, k) y = Relu(x)", ", int64[1] k = {2}"),
            id="a node that nothing reads fails at some size",
        ),
    ],
)
def test_near_misses_are_not_proved(tmp_path, before, after):
    # The fact keeps runs from refuting it, so the proof alone must fail.
    flags = ["--assume", "all(v <= 1000000)", "--time-limit", "10"]
    answer = prove(tmp_path, beside_a_weight(*before), beside_a_weight(*after), *flags)
    assert answer["verdict"] != "proved"


def test_a_result_with_fixed_sizes_is_proved_for_those(tmp_path):
    model = conv_stack(layers=1, channels=4)
    result = optimized(tmp_path, model, "--input-shape", "x0:1,4,8,8")
    done = run_program("prove", tmp_path / "in.onnx", tmp_path / "out.onnx")
    assert done.returncode == 2
    condition = done.stderr.split("--assume ")[1].split("'")[1]
    assert prove(tmp_path, model, result, "--assume", condition)["verdict"] == "proved"


def test_an_operator_without_a_kernel_is_unknown_and_not_refuted(tmp_path):
    after = chain("b = my.Gate(a)")
    after.opset_import.append(onnx.helper.make_opsetid("my", 1))
    answer = prove(tmp_path, chain("b = Relu(a)"), after)
    assert answer["verdict"] == "unknown"
    assert "Gate" in answer["reason"]


def test_defaults_may_be_written_out(tmp_path):
    def ranked(attributes):
        return chain(f"k = Constant<value_ints=[300]>() b, i = TopK{attributes}(a, k)")

    assert prove(tmp_path, ranked(""), ranked("<axis=-1, largest=1>"))["verdict"] == "proved"


def test_bodies_are_paired_and_proved(tmp_path):
    before = with_bodies("q = Relu(p) t = Relu(q)")
    answer = prove(tmp_path, before, with_bodies("t = Relu(p)", "Add(x, acc)"))
    assert answer["verdict"] == "proved"
    assert [region["inside"] for region in answer["regions"]] == [["then_branch of If 'z'"]]
    for wrong in (with_bodies("t = Abs(p)"), with_bodies("t = Relu(p)", "Sub(acc, x)")):
        assert prove(tmp_path, before, wrong)["verdict"] == "refuted"


def test_the_report_locates_a_difference_and_keeps_names_text(tmp_path):
    before, after = chain("c = Relu(a) b = Add(c, c)"), chain("c = Abs(a) b = Mul(c, two)")
    for model in (before, after):
        for node in model.graph.node:
            for names in (node.input, node.output):
                names[:] = ["<script>" if name == "c" else name for name in names]
    answer = prove(tmp_path, before, after, "--report", tmp_path / "page.html")
    assert answer["verdict"] == "refuted"
    assert answer["counterexample"]["dims"].keys() == {"N"}
    assert [region["verdict"] for region in answer["regions"]] == ["refuted", "proved"]
    page = (tmp_path / "page.html").read_text()
    assert "<svg" in page
    assert "&#60;script&#62;" in page
    assert "<script>" not in page


def test_the_time_limit_gives_unknown(tmp_path):
    model = conv_stack()
    answer = prove(tmp_path, model, model, "--time-limit", "0")
    assert answer["verdict"] == "unknown"
    assert "time limit" in answer["reason"]


def test_the_summary_counts_proved_and_tested_steps(tmp_path):
    onnx.save(conv_stack(), tmp_path / "in.onnx")
    arguments = ["optimize", tmp_path / "in.onnx", tmp_path / "out.onnx", "--no-check"]
    report = json.loads(onnxsat(*arguments, "--json", "-"))
    assert report["steps"] == {"proved": sum(report["rules_used"].values()), "tested": 0}
    assert f"{report['steps']['proved']} proved, 0 only tested" in onnxsat(*arguments)


def verdicts_on_damage(folder, model, result, feeds, rng, each):
    wanted = Session(model, "none").run(feeds)
    verdicts = Counter()
    for ways in damages(result, rng).values():
        for way in rng.permutation(len(ways))[:each]:
            damaged = ways[way]()
            try:
                if worst_error(wanted, Session(damaged, "none").run(feeds)) <= 1e-2:
                    continue
            except Failure:
                continue
            # A fact about elements keeps the runs from refuting it, so the proof alone must fail.
            name = next(iter(feeds))
            flags = ["--assume", f"all({name} <= 1000000)", "--time-limit", "4"]
            verdicts[prove(folder, model, damaged, *flags)["verdict"]] += 1
    return verdicts


@pytest.mark.parametrize(
    ("model", "flags"),
    [
        (conv_stack(image="1,{},32,32"), ["--max-growth", "5"]),
        (attention(fill=-np.inf, guard=True), []),
    ],
    ids=["convolutions", "attention"],
)
def test_no_mutant_of_a_result_is_proved(tmp_path, model, flags):
    result = optimized(tmp_path, model, *flags)
    assert prove(tmp_path, model, result)["verdict"] == "proved"
    feeds = {}
    for given in model.graph.input:
        shape = [dim.dim_value for dim in given.type.tensor_type.shape.dim]
        is_mask = given.name == "attention_mask"
        feeds[given.name] = (normal(*shape) > -1).astype(np.int64) if is_mask else normal(*shape)
    verdicts = verdicts_on_damage(tmp_path, model, result, feeds, np.random.default_rng(0), 2)
    assert verdicts.total() >= 3
    assert verdicts["proved"] == 0


def test_results_of_random_models_are_never_refuted(tmp_path):
    verdicts = Counter()
    for seed in range(1, 17):
        model = generate(seed).model
        result = optimized(tmp_path, model, "--target", "generic")
        verdict = prove(tmp_path, model, result, "--time-limit", "6")["verdict"]
        assert verdict != "refuted", seed
        verdicts[verdict] += 1
    assert verdicts["proved"] >= verdicts.total() / 2
