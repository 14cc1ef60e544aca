"""`compare`, and the options of `optimize` that show why."""

import json
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import onnx
import onnx.parser
import pytest

from bench.program import PROGRAM, ROOT, onnxsat

EXAMPLES = ROOT / "examples" / "ordering"
HOSTILE = ["<script>alert(1)</script>", "a\"b'c\\&lt;", "one\ntwo\x1b[31m", "卷积-свёртка"]


def compare(name, *options):
    return json.loads(onnxsat("compare", EXAMPLES / f"{name}.onnxtxt", *options, "--json", "-"))


def optimize(model, folder, *options):
    return json.loads(onnxsat("optimize", model, folder / "out.onnx", *options, "--json", "-"))


def cost_of(model):
    return json.loads(onnxsat("cost", model, "--json", "-"))["cost"]


@pytest.fixture
def hostile_model(tmp_path):
    model = onnx.parser.parse_model((EXAMPLES / "two_orders.onnxtxt").read_text())
    for node, name in zip(model.graph.node, HOSTILE, strict=True):
        node.name = name
    onnx.save(model, tmp_path / "hostile.onnx")
    return tmp_path / "hostile.onnx"


@pytest.mark.parametrize("name", ["one_place_only", "last_token"])
def test_saturation_beats_every_order(name):
    result = compare(name, "--orders", "all")
    assert result["all_orders"] and not result["seeded"]
    assert result["saturation"] < 0.99 * min(order["cost"] for order in result["orders"])


def test_compare_shows_the_steps_that_the_best_order_missed():
    result = compare("last_token", "--orders", "0", "--rounds", "1", "--target", "generic")
    rules = [step["rule"] for region in result["further"] for step in region["steps"]]
    assert rules == ["gemm_between_reshapes", "slice_before_binary", "slice_rows_before_matmul"]


def test_two_orders_differ():
    result = compare("two_orders", "--order", "matmul,parallel", "--order", "parallel,matmul")
    named = [order for order in result["orders"] if order["kind"] == "named"]
    folds_first, merges_first = (order["cost"] for order in named if order["policy"] == "always")
    assert result["saturation"] <= folds_first < 0.99 * merges_first


def test_an_order_may_name_single_rules():
    def cost(order):
        orders = compare("two_orders", "--order", order)["orders"]
        return next(o["cost"] for o in orders if o["kind"] == "named" and o["policy"] == "always")

    assert cost("scale_into_matmul,parallel") < 0.99 * cost("parallel,scale_into_matmul")
    assert cost("scale_into_matmul") < cost("mean_before_matmul")


def test_a_sample_repeats_and_follows_its_seed():
    def drawn(seed):
        return compare("last_token", "--orders", "2", "--seed", seed, "--iter-limit", "1")["orders"]

    assert len(drawn("1")) == 3 * (1 + 2) + 2  # Three policies, and two tuned pipelines.
    assert drawn("1") == drawn("1") != drawn("2")


def test_written_models_cost_what_their_rows_say(tmp_path):
    rival = EXAMPLES / "last_token.onnxtxt"
    result = compare("last_token", "--write", tmp_path, "--with", f"untouched={rival}")
    rows = {row["name"]: row["cost"] for row in result["rows"]}
    assert rows["untouched"] == result["original"]
    assert cost_of(tmp_path / "saturation.onnxtxt") == pytest.approx(result["saturation"])
    assert cost_of(tmp_path / "best-order.onnxtxt") == pytest.approx(result["best"]["cost"])
    assert optimize(rival, tmp_path)["cost"]["after"] == result["saturation"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--order", "matmul,paralel"], "did you mean 'parallel'"),
        (["--orders", "some"], "neither a count nor 'all'"),
        (["--orders", "all", "--iter-limit", "0"], "give the size of a sample"),
        (["--objective", "memory"], "latency only"),
    ],
)
def test_compare_refuses(options, message):
    command = [PROGRAM, "compare", EXAMPLES / "last_token.onnxtxt", *options]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2 and message in done.stderr


def test_explain_lists_a_held_back_match_with_sizes_that_break_it(tmp_path):
    (tmp_path / "in.onnxtxt").write_text("""<ir_version: 8, opset_import: ["" : 17]>
        g (float[M,K] A, float[K,N] B, float[P,N] C) => (float[?,?] Y) {
            T = MatMul(A, B)
            [bias] Y = Add(T, C) }""")
    result = optimize(tmp_path / "in.onnxtxt", tmp_path, "--explain", "--no-check")
    held = {match["rule"]: match for match in result["explanation"]["held_back"]}
    match = held["matmul_add_as_gemm"]
    assert match["name"] == "bias"
    assert match["breaking_sizes"]["P"] not in (1, match["breaking_sizes"]["M"])


def test_variants_are_distinct_and_cost_what_is_said(tmp_path):
    result = optimize(EXAMPLES / "last_token.onnxtxt", tmp_path, "--variants", "2")
    files = [variant["file"] for variant in result["variants"]]
    assert files == [str(tmp_path / "out.1.onnx"), str(tmp_path / "out.2.onnx")]
    assert len({file.read_bytes() for file in tmp_path.glob("out*.onnx")}) == 3
    for variant in result["variants"]:
        assert variant["check"] == "passed"
        assert cost_of(variant["file"]) == pytest.approx(variant["cost"])


@pytest.mark.parametrize("name", ["one_place_only", "last_token", "two_orders"])
def test_the_dumped_egraph_extracts_to_the_same_cost(name, tmp_path):
    result = optimize(EXAMPLES / f"{name}.onnxtxt", tmp_path, "--dump-egraph", tmp_path / "e.json")
    extracted = json.loads(onnxsat("extract", tmp_path / "e.json", "--json", "-"))
    assert extracted["cost"] == pytest.approx(result["egraph"]["cost"])


def test_the_dumped_egraph_keeps_the_size_budget(tmp_path):
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 17]>
        g (float[512,128] X) => (float[512,128] Y) { T = MatMul(X, Down) Y = MatMul(T, Up) }""")
    for name, shape in (("Down", (128, 4)), ("Up", (4, 128))):
        weight = np.random.default_rng(0).standard_normal(shape, dtype=np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    onnx.save(model, tmp_path / "in.onnx")
    optimize(tmp_path / "in.onnx", tmp_path, "--dump-egraph", tmp_path / "e.json")
    egraph = json.loads((tmp_path / "e.json").read_text())
    # Make the product of the two low-rank factors free, so that only its bytes speak against it.
    nodes = egraph["nodes"]
    [product] = [name for name in nodes if nodes[name].get("bytes") == 128 * 128 * 4]
    nodes[product]["cost"] = 0

    def takes_the_product(budget):
        (tmp_path / "e.json").write_text(json.dumps(egraph | {"byte_budget": budget}))
        choices = json.loads(onnxsat("extract", tmp_path / "e.json", "--json", "-"))["choices"]
        return product in choices.values()

    assert takes_the_product(10**6) and not takes_the_product(egraph["byte_budget"])


def test_names_stay_text_in_the_terminal_and_in_json(hostile_model, tmp_path):
    text = onnxsat("optimize", hostile_model, tmp_path / "out.onnx", "--explain", "--rule-table")
    assert "\x1b" not in text and "one\ntwo" not in text
    assert HOSTILE[0] in text
    regions = optimize(hostile_model, tmp_path, "--explain")["explanation"]["regions"]
    assert {node["name"] for region in regions for node in region["before"]} == set(HOSTILE)


def test_names_stay_text_in_graphviz(hostile_model, tmp_path):
    optimize(hostile_model, tmp_path, "--dump-egraph", tmp_path / "e.dot")
    text = (tmp_path / "e.dot").read_text()
    assert r"""a\"b'c\\&amp;lt;""" in text and HOSTILE[3] in text
    assert "\x1b" not in text and "one\ntwo" not in text
    if shutil.which("dot"):
        drawn = subprocess.run(
            ["dot", "-Tsvg", tmp_path / "e.dot"], capture_output=True, check=True
        )
        page = Page(drawn.stdout.decode())
        assert HOSTILE[0] in page.text and HOSTILE[1] in page.text


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("href", "src")]

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("command", ["optimize", "compare"])
def test_the_report_is_whole_and_names_stay_text(command, hostile_model, tmp_path):
    output = [tmp_path / "out.onnx"] if command == "optimize" else []
    onnxsat(command, hostile_model, *output, "--report", tmp_path / "report.html")
    page = Page((tmp_path / "report.html").read_text())
    assert "svg" in page.tags and "script" not in page.tags
    assert page.links == ["data:,"]
    assert "\x1b" not in page.text and HOSTILE[0] in page.text
    for words in ("Where the time goes", "Pass orders", "What changed", "e-graph grew", "passed"):
        assert words in page.text
    assert "not timed" in page.text
