"""--operators and --max-rank are hard limits on the file that is written."""

import json

import numpy as np
import onnx
import onnx.parser
import pytest

from bench.inference import Session
from bench.program import ROOT
from tests.end_to_end.small_models import difference, normal, parse
from tests.end_to_end.test_optimize import run

EDGE_FILE = ROOT / "examples" / "edge-operators.txt"
EDGE = {line for line in EDGE_FILE.read_text().splitlines() if not line.startswith("#")}
LIMITS = ["--operators", EDGE_FILE, "--max-rank", 4]
GENERIC = ["--target", "generic"]


def sizes(*numbers):
    return np.array(numbers, np.int64)


def graphs_of(graph):
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs_of(attribute.g)


def feeds_for(model):
    feeds = {}
    for seed, value in enumerate(model.graph.input):
        tensor = value.type.tensor_type
        data = normal(*(size.dim_value or 3 for size in tensor.shape.dim), seed=seed)
        feeds[value.name] = np.asarray(data, onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    return feeds


def assert_within(path, allowed=EDGE, max_rank=4):
    result = onnx.load(path)
    onnx.checker.check_model(result, full_check=True)
    assert not result.functions
    for graph in graphs_of(onnx.shape_inference.infer_shapes(result, data_prop=True).graph):
        assert {node.op_type for node in graph.node} <= allowed
        assert all(len(v.type.tensor_type.shape.dim) <= max_rank for v in graph.value_info)
        assert all(len(tensor.dims) <= max_rank for tensor in graph.initializer)
    return result


def attempt(model, folder, *flags):
    onnx.save(model, folder / "in.onnx")
    return run("optimize", folder / "in.onnx", folder / "out.onnx", *flags)


def limited(model, folder, *flags, allowed=EDGE, max_rank=4, tolerance=1e-5):
    """The result and the report, once the result is seen to be right and within the limits."""
    (folder / "list.txt").write_text("\n".join(allowed))
    limits = ["--operators", folder / "list.txt", "--max-rank", max_rank]
    done = attempt(model, folder, *limits, *flags, "--json", "-")
    assert done.returncode == 0, done.stderr
    result = assert_within(folder / "out.onnx", allowed, max_rank)
    assert difference(model, result, feeds_for(model), "none") < tolerance
    return result, json.loads(done.stdout)


def obstacles(model, folder, *flags):
    done = attempt(model, folder, *flags, "--json", "-")
    assert done.returncode == 3, done.stderr
    assert not (folder / "out.onnx").exists()
    found = json.loads(done.stdout)["obstacles"]
    assert all(f"'{entry['node']}'" in done.stderr for entry in found)
    return [(entry["node"], entry["operator"], entry["limit"]) for entry in found]


def on_image(nodes, opset=21, shape="[N,8,4,6]", **weights):
    return parse(f"g (float{shape} x) => (float[?,?,?,?] y) {{ {nodes} }}", opset, **weights)


def normalized_windows():
    """A LayerNormalization and a window partition, as in Swin."""
    return on_image(
        """n = LayerNormalization(x, g, g) w = Reshape(n, split)
           t = Transpose<perm=[0,1,3,2,4,5]>(w) y = Reshape(t, windows)""",
        g=normal(6),
        split=sizes(-1, 4, 2, 2, 2, 6),
        windows=sizes(-1, 2, 2, 6),
    )


CHANNELS = {"s": normal(8), "b": normal(8, seed=1)}
OPERATORS = {
    "layer": ("y = LayerNormalization<axis=2>(x, g)", {"g": normal(4, 6)}),
    "instance": ("y = InstanceNormalization(x, s, b)", CHANNELS),
    "group": ("y = GroupNormalization<num_groups=2>(x, s, b)", CHANNELS),
    "batch": ("y = BatchNormalization(x, s, b, b, v)", {**CHANNELS, "v": np.exp(normal(8))}),
    "lrn": ("y = LRN<size=3, alpha=0.5>(x)", {}),
    "gelus": ('a = Gelu(x) y = Gelu<approximate="tanh">(a)', {}),
    "gates": ("a = HardSwish(x) c = HardSigmoid(x) m = Mish(x) y = Sum(a, c, m)", {}),
    "spelled_mish": ("p = Softplus(x) t = Tanh(p) y = Mul(x, t)", {}),
    "slopes": ("a = LeakyRelu(x) c = PRelu(a, s) y = Elu(c)", {"s": normal(8, 1, 1)}),
    "bodies": ("a = Selu(x) c = Softsign(a) d = Celu(c) y = Mean(d, x)", {}),
    "signs": ("a = Abs(x) n = Neg(a) e = Exp(n) r = Reciprocal(e) y = Pow(r, k)", {"k": 2}),
    "bounds": ("a = Max(x, k) r = Tanh(x) y = Min(a, r)", {"k": np.float32(-0.5)}),
    "norm": ("n = ReduceL2(x, one) y = Div(x, n)", {"one": sizes(1)}),
    "pool": (
        "p = GlobalMaxPool(x) f = Flatten(p) d = Dropout(f) y = Unsqueeze(d, last)",
        {"last": sizes(2, 3)},
    ),
    "repeats": (
        "t = Tile(x, r) p = GlobalAveragePool(t) e = Expand(p, r) y = Neg(e)",
        {"r": sizes(1, 1, 2, 3)},
    ),
    "blocks": ('d = DepthToSpace<blocksize=2, mode="CRD">(x) y = SpaceToDepth<blocksize=4>(d)', {}),
    "einsum": ('y = Einsum<equation="nchw,nchv->ncwv">(x, x)', {}),
    "other_einsums": (
        """a = Einsum<equation="nchw,nchv->ncwhv">(x, x) b = Einsum<equation="ncwhv->ncwh">(a)
           c = Einsum<equation="...wh,ch,cv->...wv">(b, u, v) y = Einsum<equation="...vw">(c)""",
        {"u": normal(5, 1), "v": normal(5, 3)},
    ),
    "transposed": (
        "y = ConvTranspose<strides=[2,2], pads=[1,1,1,1]>(x, w)",
        {"w": normal(8, 3, 3, 3)},
    ),
    "mask": ("y = Where(m, x, k)", {"m": normal(4, 6) > 0, "k": np.float32(-9)}),
}


@pytest.mark.parametrize("name", OPERATORS)
def test_an_operator_that_is_not_listed_is_spelled_out(name, tmp_path):
    nodes, weights = OPERATORS[name]
    _, report = limited(on_image(nodes, **weights), tmp_path)
    assert report["check"]["status"] == "passed"
    assert report["fallbacks"] == []


RANKS = {
    "channel_shuffle": (
        "a = Reshape(x, s) t = Transpose<perm=[0,2,1,3,4]>(a) y = Reshape(t, back)",
        {"s": sizes(-1, 2, 4, 4, 6), "back": sizes(-1, 8, 4, 6)},
    ),
    "packed_qkv": (
        """a = Reshape(x, s) t = Transpose<perm=[2,0,3,1,4]>(a) q, k, v = Split<num_outputs=3>(t)
           qs = Squeeze(q, zero) ks = Squeeze(k, zero) vs = Gather(t, two)
           p = Mul(qs, ks) y = Add(p, vs)""",
        {"s": sizes(-1, 8, 3, 2, 4), "zero": sizes(0), "two": 2},
    ),
    "window_mask": (
        "a = Reshape(x, s) m = Add(a, mask) p = Softmax(m) y = Reshape(p, back)",
        {"s": sizes(-1, 4, 2, 4, 6), "mask": normal(1, 4, 1, 4, 6), "back": sizes(-1, 2, 4, 6)},
    ),
    "every_other_axis": (
        "a = Reshape(x, s) m = Mul(a, gate) y = Reshape(m, back)",
        {"s": sizes(-1, 4, 2, 4, 6), "gate": normal(4, 1, 4, 1), "back": sizes(-1, 2, 4, 6)},
    ),
    "reversal": (
        "a = Reshape(x, s) t = Transpose<perm=[0,5,4,3,2,1]>(a) y = Reshape(t, back)",
        {"s": sizes(-1, 2, 4, 4, 2, 3), "back": sizes(-1, 8, 4, 6)},
    ),
    "detection_head": (
        """a = Reshape(x, s) t = Transpose<perm=[0,1,3,4,2]>(a) p = Sigmoid(t)
           u, v, w = Split<axis=4>(p, parts) moved = Add(u, grid) wide = Pow(v, two)
           c = Concat<axis=4>(moved, wide, w) y = Reshape(c, back)""",
        {
            "s": sizes(-1, 2, 4, 4, 6),
            "parts": sizes(2, 1, 1),
            "grid": normal(1, 1, 4, 6, 2),
            "two": np.float32(2),
            "back": sizes(-1, 2, 24, 4),
        },
    ),
    "products_and_sums": (
        """a = Reshape(x, s) p = Pad(a, pads) t = Transpose<perm=[0,1,2,4,3]>(p) m = MatMul(p, t)
           w = MatMul(m, matrix) n = LayerNormalization(w, g) r = ReduceMean(n, axes)
           y = ReduceMax<keepdims=0>(r, one)""",
        {
            "s": sizes(-1, 4, 2, 4, 6),
            "pads": sizes(0, 1, 0, 0, 0, 0, 0, 0, 1, 2),
            "matrix": normal(5, 3),
            "g": normal(3),
            "axes": sizes(2, 3),
            "one": sizes(1),
        },
    ),
}


@pytest.mark.parametrize("name", RANKS)
def test_a_tensor_above_the_rank_is_avoided(name, tmp_path):
    nodes, weights = RANKS[name]
    _, report = limited(on_image(nodes, **weights), tmp_path)
    assert report["steps"]["tested"] == 0
    assert report["fallbacks"] == []


MOVES = {
    "assignment": (
        "u = Slice(x, zero, one, one) e = Exp(u) y = ScatterND(x, at, e)",
        [[[0, 5]], [[1, 2]]],
    ),
    "picks": ("y = GatherElements<axis=3>(x, at)", [[[[5, 0, -1]]]]),
    "mirror": ('y = Pad<mode="reflect">(x, at)', [0, 0, 1, 2, 0, 0, 2, 1]),
}


@pytest.mark.parametrize("name", MOVES)
def test_a_move_by_constant_indices_is_a_gather(name, tmp_path):
    nodes, at = MOVES[name]
    model = on_image(nodes, shape="[2,8,4,6]", at=np.array(at), zero=sizes(0), one=sizes(1))
    limited(model, tmp_path, allowed=EDGE - {"Pad"})


def test_a_transpose_beyond_the_rules_ranks_is_a_gather(tmp_path):
    nodes = "a = Reshape(x, s) t = Transpose<perm=[0,1,3,5,2,4,6,7]>(a) y = Reshape(t, back)"
    weights = {"s": sizes(2, 2, 2, 2, 2, 2, 2, 3), "back": sizes(16, 2, 4, 3)}
    limited(on_image(nodes, shape="[2,8,4,6]", **weights), tmp_path)


def test_attention_heads_fit_into_rank_3(tmp_path):
    model = parse(
        """g (float[2,5,12] x) => (float[6,5,5] y) {
          h = Reshape(x, heads) q = Transpose<perm=[0,2,1,3]>(h) k = Transpose<perm=[0,2,3,1]>(h)
          s = MatMul(q, k) p = Softmax(s) y = Reshape(p, flat) }""",
        heads=sizes(2, 5, 3, 4),
        flat=sizes(6, 5, 5),
    )
    limited(model, tmp_path, max_rank=3)


def test_a_window_partition_takes_one_transpose(tmp_path):
    result, _ = limited(normalized_windows(), tmp_path, allowed=EDGE | {"LayerNormalization"})
    kinds = [node.op_type for node in result.graph.node]
    assert kinds == ["LayerNormalization", "Reshape", "Transpose", "Reshape"]


def test_attention_with_an_axis_for_heads_is_spelled_out(tmp_path):
    limited(on_image("y = Attention<softcap=0.0>(x, x, x)", 23, "[2,8,4,6]"), tmp_path)


@pytest.mark.parametrize("only", ["Slice", "Split", "Gather"])
def test_slices_splits_and_gathers_stand_in_for_one_another(only, tmp_path):
    nodes = """a, b = Split<axis=1, num_outputs=2>(x) c = Add(a, b)
               d = Slice(c, one, three, one) y = Gather<axis=2>(d, one)"""
    model = on_image(nodes, one=sizes(1), three=sizes(3))
    limited(model, tmp_path, allowed={"Add", only})


def test_outputs_are_copied_without_an_identity(tmp_path):
    text = """g (float[N,3] x) => (float[N,3] y, float[N,3] again, float[N,3] same) {
      y = Relu(x) again = Identity(y) same = Identity(x) }"""
    assert obstacles(parse(text), tmp_path, "--operators", list_of(tmp_path, "Relu")) == [
        ("again", "Identity", "operator"),
        ("same", "Identity", "operator"),
    ]
    limited(parse(text), tmp_path)


def test_bodies_keep_to_the_limits(tmp_path):
    text = """g (float[2,8] x, bool c) => (float[2,8] y) {
      y = If(c) <then_branch = t () => (float[2,8] a) { a = HardSwish(x) },
                 else_branch = e () => (float[2,8] b) {
                   r = Reshape(x, high) p = Transpose<perm=[0,3,2,1,4]>(r)
                   b = Reshape(p, low) }> }"""
    model = parse(text, high=sizes(2, 2, 2, 2, 1), low=sizes(2, 8))
    limited(model, tmp_path, allowed=EDGE | {"If"})


LOCAL = """<ir_version: 10, opset_import: ["": 17, "own": 1]>
g (float[2,8] x) => (float[2,8] y) { [first] a = own.Block(x) y = own.Block(a) }
<domain: "own", opset_import: ["": 17]>
Block (v) => (w) { s = Constant<value_ints=[2,2,2,2,1]>() r = Reshape(v, s)
  h = %s(r) back = Constant<value_ints=[2,8]>() w = Reshape(h, back) }"""


def test_a_local_function_is_inlined_unless_it_is_listed(tmp_path):
    model = onnx.parser.parse_model(LOCAL % "LeakyRelu")
    limited(model, tmp_path)
    assert attempt(model, tmp_path, "--max-rank", 4).returncode == 0
    assert_within(tmp_path / "out.onnx", EDGE | {"LeakyRelu"})
    assert attempt(model, tmp_path, "--operators", list_of(tmp_path, "own.Block")).returncode == 0
    assert [node.op_type for node in onnx.load(tmp_path / "out.onnx").graph.node] == ["Block"] * 2


def test_an_obstacle_in_a_function_is_named_by_its_call(tmp_path):
    assert obstacles(onnx.parser.parse_model(LOCAL % "Sin"), tmp_path, *LIMITS) == [
        ("first", "own.Block", "operator"),
        ("y", "own.Block", "operator"),
    ]


def test_only_the_nodes_without_a_way_out_are_named(tmp_path):
    nodes = """[fine] a = Gelu(x) [sine] b = Sin(a) high = Reshape(b, s)
               [volume] c = Conv(high, w) d = Relu(c) low = Reshape(d, back) y = Cos(low)"""
    weights = {"s": sizes(-1, 2, 4, 4, 6), "back": sizes(-1, 8, 4, 6), "w": normal(2, 2, 1, 1, 1)}
    assert obstacles(on_image(nodes, **weights), tmp_path, *LIMITS) == [
        ("sine", "Sin", "operator"),
        ("volume", "Conv", "rank"),
        ("y", "Cos", "operator"),
    ]


def test_an_input_or_an_output_above_the_rank_is_named(tmp_path):
    text = "g (float[1,2,2,2,2] x) => (float[1,2,2,2,2] y) { y = Relu(x) }"
    assert obstacles(parse(text), tmp_path, "--max-rank", 4) == [
        ("x", "input", "rank"),
        ("y", "Relu", "rank"),
    ]


SPELLED_NORM = """m = ReduceMean<axes=[2]>(x) c = Sub(x, m) q = Mul(c, c)
  r = ReduceMean<axes=[2]>(q) e = Add(r, tiny) d = Sqrt(e) u = Div(c, d) n = Mul(u, g)"""


@pytest.mark.parametrize("norm", ["n = LayerNormalization(x, g)", SPELLED_NORM])
def test_self_attention_loses_its_guard_and_keeps_its_nans(norm, tmp_path):
    model = parse(
        f"""g (float[2,4,6] x) => (float[2,2,4,3] y) {{ {norm}
          p = MatMul(n, w) h = Reshape(p, heads) v = Transpose<perm=[0,2,1,3]>(h)
          k = Transpose<perm=[0,2,3,1]>(h) raw = MatMul(v, k) s = Add(raw, mask) a = Softmax(s)
          nan = IsNaN(a) kept = Where(nan, zero, a) y = MatMul(kept, v) }}""",
        tiny=np.float32(1e-5),
        g=normal(6),
        w=normal(6, 6),
        heads=sizes(2, 4, 2, 3),
        mask=np.where(np.tri(4, k=-1), 0, -np.inf).astype(np.float32),
        zero=np.float32(0),
    )
    result, report = limited(model, tmp_path)
    assert report["steps"]["tested"] == 1
    spoiled = {"x": normal(2, 4, 6)}
    spoiled["x"][1, 2, 3] = np.inf
    before, after = (Session(each, "none").run(spoiled)[0] for each in (model, result))
    assert np.isnan(before[1]).all()
    np.testing.assert_allclose(after, before, atol=1e-5)


def test_any_other_guard_against_nan_goes_only_with_fast_math(tmp_path):
    model = on_image("p = Softmax(x) n = IsNaN(p) y = Where(n, zero, p)", zero=np.float32(0))
    assert [kind for _, kind, _ in obstacles(model, tmp_path, *LIMITS)] == ["IsNaN", "Where"]
    limited(model, tmp_path, "--fast-math")


@pytest.mark.parametrize(
    "flags",
    [
        "--tune",
        "--objective memory",
        "--opset 13",
        "--disable all",
        "--node-limit 0 --iter-limit 0 --time-limit 0",
        "--max-growth 1 --extractor greedy",
        "--target portable",
        "--rule-table --explain",
    ],
)
def test_no_option_lifts_the_limits(flags, tmp_path):
    model = normalized_windows()
    done = attempt(model, tmp_path, *LIMITS, *flags.split())
    assert done.returncode == 0, done.stderr
    assert difference(model, assert_within(tmp_path / "out.onnx"), feeds_for(model)) < 1e-5


def test_variants_and_compared_orders_keep_to_the_limits(tmp_path):
    assert attempt(normalized_windows(), tmp_path, *LIMITS, "--variants", 3).returncode == 0
    done = run("compare", tmp_path / "in.onnx", *LIMITS, "--orders", 2, "--write", tmp_path / "all")
    assert done.returncode == 0, done.stderr
    written = [path for path in tmp_path.rglob("*.onnx") if path.name != "in.onnx"]
    assert len(written) > 4
    for path in written:
        assert_within(path)


def test_the_summary_names_the_price(tmp_path):
    model = parse(
        """g (float[64,256] x) => (float[64,256] y) {
          ones = ConstantOfShape<value=float[1] {1}>(s) mask = Trilu(ones) y = Mul(x, mask) }""",
        s=sizes(64, 256),
    )
    assert "larger than --max-growth allows" in attempt(model, tmp_path, *LIMITS).stdout
    assert_within(tmp_path / "out.onnx")
    gated = on_image("y = HardSwish(x)")
    assert "dearer than the input" in attempt(gated, tmp_path, *LIMITS, *GENERIC).stdout


def list_of(folder, text):
    (folder / "mine.txt").write_bytes(text.encode())
    return folder / "mine.txt"


def test_a_list_is_read_as_people_type_it(tmp_path):
    text = "\ufeff# My chip\r\n\r\n  Mul\t# and so on\r\nai.onnx.Add\u00a0\rClip\nLSTM\nmy.own.Op"
    done = attempt(on_image("y = HardSwish(x)"), tmp_path, "--operators", list_of(tmp_path, text))
    assert done.returncode == 0, done.stderr
    assert_within(tmp_path / "out.onnx", {"Mul", "Add", "Clip"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Add\r\n\r\nMatmul", "mine.txt:3: ONNX has no operator 'Matmul'; did you mean 'MatMul'?"),
        ("RELU", "mine.txt:1: ONNX has no operator 'RELU'; did you mean 'Relu'?"),
        ("Add Mul", "mine.txt:1: expected one operator"),
        ("# nothing\n", "mine.txt: there is no operator in it"),
    ],
)
def test_a_slip_in_the_list_is_named(text, message, tmp_path):
    done = attempt(on_image("y = Relu(x)"), tmp_path, "--operators", list_of(tmp_path, text))
    assert done.returncode == 2
    assert message in done.stderr


def test_the_limits_of_a_profile_and_of_the_options_both_hold(tmp_path):
    profile = json.loads((ROOT / "cost" / "profiles" / "generic.json").read_text())
    target = tmp_path / "chip.json"
    target.write_text(json.dumps(profile | {"operators": sorted(EDGE), "max_rank": 4}))
    wider = ["--operators", list_of(tmp_path, "\n".join(EDGE | {"LayerNormalization"}))]
    for flags in ([], [*wider, "--max-rank", 6]):
        assert attempt(normalized_windows(), tmp_path, "--target", target, *flags).returncode == 0
        assert_within(tmp_path / "out.onnx")
    narrower = ["--operators", list_of(tmp_path, "Relu")]
    assert attempt(normalized_windows(), tmp_path, "--target", target, *narrower).returncode == 3
    target.write_text(json.dumps(profile | {"operators": ["Add", "conv"]}))
    done = attempt(normalized_windows(), tmp_path, "--target", target)
    assert "/operators/1: ONNX has no operator 'conv'; did you mean 'Conv'?" in done.stderr


def test_a_folder_is_done_again_when_the_list_changes(tmp_path):
    (tmp_path / "zoo").mkdir()
    onnx.save(on_image("y = HardSwish(x)"), tmp_path / "zoo" / "gate.onnx")
    onnx.save(on_image("y = Sin(x)"), tmp_path / "zoo" / "sine.onnx")

    def outcomes(operators):
        done = run("optimize", tmp_path / "zoo", tmp_path / "out", *operators, "--json", "-")
        return done.returncode, json.loads(done.stdout)["models"]

    listed = ["--operators", list_of(tmp_path, "\n".join(EDGE))]
    code, (gate, sine) = outcomes(listed)
    assert (code, gate["status"], sine["obstacles"][0]["operator"]) == (3, "optimized", "Sin")
    assert_within(tmp_path / "out" / "gate.onnx")
    assert not (tmp_path / "out" / "sine.onnx").exists()
    assert outcomes(listed)[1][0]["status"] == "skipped"
    code, models = outcomes(["--operators", list_of(tmp_path, "Sin\nHardSwish")])
    assert (code, [model["status"] for model in models]) == (0, ["optimized", "optimized"])


NORMALIZED = "({0}[N,3,4] x, {0}[3,4] s) => ({0}[N,3,4] y) {{ y = {1}<axis=1>(x, s) }}"
NEWER = {
    "layer": (NORMALIZED.format("float", "LayerNormalization"), 13),
    "half_layer": (NORMALIZED.format("float16", "LayerNormalization"), 13),
    "half_rms": (NORMALIZED.format("float16", "RMSNormalization"), 13),
    "before_a_step": ("(float[N,20] x) => (float[N,20] y) { g = Gelu(x) y = Floor(g) }", 13),
    "comparison": ("(int32[N,60] a, int32[60] b) => (bool[N,60] y) { y = LessOrEqual(a, b) }", 11),
    "shared_keys": (
        """(float[N,N,8] q, float[N,5,4] k, float[N,5,6] v, float[1,1,N,5] m) => (float[N,N,12] y) {
          y = Attention<q_num_heads=4, kv_num_heads=2>(q, k, v, m) }""",
        17,
    ),
    "rotary": (
        """(float[N,N,8] x, float[N,N,2] c, float[N,N,2] s) => (float[N,N,8] y) {
          y = RotaryEmbedding<num_heads=2>(x, c, s) }""",
        13,
    ),
    "steps": (
        """(float[N,7] x) => (float[N,3] y) <int64[1] a = {6}, int64[1] b = {-99}, int64[1] c = {1},
          int64[1] d = {-3}> { y = Slice(x, a, b, c, d) }""",
        9,
    ),
}


@pytest.mark.parametrize("name", NEWER)
def test_an_older_opset_takes_the_same_ways_out(name, tmp_path):
    text, opset = NEWER[name]
    model = parse("g " + text, 23)
    done = attempt(model, tmp_path, "--opset", opset)
    assert done.returncode == 0, done.stderr
    result = onnx.load(tmp_path / "out.onnx")
    onnx.checker.check_model(result, full_check=True)
    assert result.opset_import[0].version == opset
    assert difference(model, result, feeds_for(model)) < (1e-2 if "half" in name else 1e-5)


def normalized_layer():
    return parse(
        """g (float[1,4,4,8] x) => (float[1,4,4,8] y) {
             n = LayerNormalization(x, scale, shift) y = MatMul(n, w)
           }""",
        scale=normal(8),
        shift=normal(8, seed=1),
        w=normal(8, 8),
    )


def test_a_norm_is_not_fused_and_taken_apart_for_ever(tmp_path):
    _, report = limited(normalized_layer(), tmp_path, allowed=EDGE - {"Div"} | {"Reciprocal"})
    assert report["saturation"]["stop_reason"] == "saturated"
    assert report["saturation"]["enodes"] < 1000


def test_an_obstacle_names_what_its_way_out_lacks(tmp_path):
    (tmp_path / "list.txt").write_text("\n".join(EDGE - {"Div"}))
    done = attempt(normalized_layer(), tmp_path, "--operators", tmp_path / "list.txt")
    assert done.returncode == 3
    assert "the ways round it stop at Div" in done.stderr
