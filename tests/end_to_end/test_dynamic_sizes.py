"""Respellings at sizes that only a run knows, tried at other sizes than they were priced at."""

import numpy as np
import pytest

from tests.end_to_end.small_models import attention, difference, normal, operators, optimize, parse


def filters(*shape):
    return normal(*shape) / np.sqrt(np.prod(shape[1:]), dtype=np.float32)


def assert_agrees(model, result, *shapes):
    for shape in shapes:
        assert difference(model, result, {"x": normal(*shape)}) < 1e-4, shape


def test_a_vocoder_stays_in_images_at_a_length_that_depends_on_data(tmp_path):
    model = parse(
        """g (float[N,32,T] x) => (float[N,32,?] y) {
          first = Constant<value = int64 {0}>()
          item = Gather(x, first) row = Gather(item, first)
          zero = Constant<value = float {0}>() loud = Greater(row, zero)
          kept = Compress<axis = 2>(x, loud)
          a = Conv<pads = [2, 2]>(kept, v, b) c = LeakyRelu(a)
          up = ConvTranspose<strides = [4], pads = [2, 2]>(c, u, b)
          d = LeakyRelu(up) e = Conv<pads = [3, 3], dilations = [3]>(d, w, b) y = Add(e, up) }""",
        v=filters(32, 32, 3),
        u=filters(32, 32, 8),
        w=filters(32, 32, 3),
        b=normal(32),
    )
    np.savez(tmp_path / "x.npz", x=normal(1, 32, 2000))
    result, report = optimize(model, tmp_path, "--inputs", tmp_path / "x.npz")
    assert "ConvTranspose" not in operators(result)
    assert {"conv_transpose_by_phases", "activation_at_rank_4"} <= set(report["rules_used"])
    assert_agrees(model, result, (1, 32, 3), (3, 32, 41))


@pytest.mark.parametrize("rule", ["winograd", "winograd_four_rows", "winograd_two_rows"])
def test_winograd_takes_free_sides(rule, tmp_path):
    model = parse(
        """g (float[N,256,H,W] x) => (float[N,256,H,W] y) {
          t = Tanh(x) y = Conv<pads = [1, 1, 1, 1]>(t, w, b) }""",
        w=filters(256, 256, 3, 3),
        b=normal(256),
    )
    flags = ["--dim=H=24", "--dim=W=24", "--max-growth=5", "--disable=winograd"]
    if rule == "winograd":
        flags[-1] = "--disable=winograd_four_rows,winograd_two_rows"
    else:
        flags.append(f"--enable={rule}")
    result, report = optimize(model, tmp_path, *flags)
    assert rule in report["rules_used"]
    assert_agrees(model, result, (1, 256, 1, 1), (2, 256, 7, 10), (1, 256, 8, 3), (0, 256, 4, 4))


def test_a_table_is_resized_by_products(tmp_path):
    model = parse(
        """g (float[N,64,H,W] x) => (float[N,64,H,W] y) {
          sides = Shape<start = 2>(x) lead = Constant<value = int64[2] {1, 64}>()
          sizes = Concat<axis = 0>(lead, sides)
          r = Resize<mode = "cubic">(table, "", "", sizes) y = Add(x, r) }""",
        table=normal(1, 64, 9, 9),
    )
    result, report = optimize(model, tmp_path, "--dim=H=16", "--dim=W=16")
    assert "resize_as_products" in report["rules_used"]
    assert_agrees(model, result, (1, 64, 9, 9), (2, 64, 1, 30), (0, 64, 4, 5))


@pytest.mark.parametrize("opset", [11, 17])
def test_a_tied_embedding_is_stored_once_and_read_by_a_conv(opset, tmp_path):
    table = normal(20000, 128) / 8
    model = parse(
        """g (int64[N,T] ids) => (float[N,T,20000] y) {
          e = Gather(table, ids) t = Tanh(e) y = MatMul(t, head) }""",
        opset,
        table=table,
        head=table.T,
    )
    result, report = optimize(model, tmp_path, "--dim=T=1")
    assert report["bytes"]["after"] < 0.51 * report["bytes"]["before"]
    assert "MatMul" not in operators(result)
    for shape in [(1, 1), (2, 5), (0, 3), (3, 0), (0, 0)]:
        ids = np.arange(np.prod(shape)).reshape(shape)
        assert difference(model, result, {"ids": ids}) < 1e-5


def test_heads_that_share_a_cache_do_not_repeat_it(tmp_path):
    model = parse(
        """g (float[1,8,L,32] q, float[1,2,1,S,32] k, float[1,2,1,S,32] v) => (float[1,8,L,32] y) {
          many = Constant<value = int64[5] {1, 1, 4, 1, 1}>()
          heads = Constant<value = int64[4] {1, 8, -1, 32}>() c = Constant<value = float {0.2}>()
          k1 = Expand(k, many) k2 = Reshape(k1, heads) k3 = Transpose<perm = [0, 1, 3, 2]>(k2)
          v1 = Expand(v, many) v2 = Reshape(v1, heads)
          k4 = Mul(k3, c) s = MatMul(q, k4) p = Softmax(s) y = MatMul(p, v2) }"""
    )
    result, _ = optimize(model, tmp_path, "--dim=L=1", "--dim=S=500")
    assert "Expand" not in operators(result)
    feeds = {"q": normal(1, 8, 3, 32), "k": normal(1, 2, 1, 7, 32)}
    assert difference(model, result, feeds | {"v": normal(1, 2, 1, 7, 32, seed=1)}) < 1e-5


@pytest.mark.parametrize("flag", ["--runtime-ops", "--opset=23"])
def test_fused_attention_steps_aside_when_there_is_no_data(flag, tmp_path):
    model = attention(dynamic=True)
    result, report = optimize(model, tmp_path, flag, "--dim=tokens=256")
    assert "fuse_unmasked_attention" in report["rules_used"] and operators(result)["If"] == 1
    width = model.graph.input[0].type.tensor_type.shape.dim[2].dim_value
    assert_agrees(model, result, (2, 5, width), (0, 5, width))


@pytest.mark.parametrize(
    ("equation", "a", "b"),
    [
        ("bhqd,bhkd->bhqk", (2, 3, 4, 5), (2, 3, 6, 5)),
        ("bqhd,hde->beq", (2, 4, 3, 5), (3, 5, 6)),
        ("...c,dc->...d", (2, 3, 4), (5, 4)),
        ("i,ij->j", (3,), (3, 4)),
        ("ij,ij->", (3, 4), (3, 4)),
    ],
)
def test_an_einsum_is_a_matmul_to_the_rules(equation, a, b, tmp_path):
    rank = np.einsum(equation, normal(*a), normal(*b)).ndim
    declared = f"[{','.join('?' * rank)}]" if rank else ""
    model = parse(
        f"""g (float{list(a)} x) => (float{declared} y) {{
          n = Neg(x) m = Neg(n) o = Neg(m) p = Neg(o) q = Neg(p) r = Neg(q)
          y = Einsum<equation = "{equation}">(r, w) }}""",
        w=normal(*b),
    )
    result, _ = optimize(model, tmp_path)
    assert "Einsum" not in operators(result)
    assert_agrees(model, result, a)


def test_a_conv_tells_the_rank_that_inference_lost(tmp_path):
    model = parse(
        """g (float[N,32,T,1] x) => (float[?,?,?] y) {
          s = Squeeze(x) y = Conv<pads = [3, 3]>(s, w) }""",
        w=filters(32, 32, 7),
    )
    np.savez(tmp_path / "x.npz", x=normal(2, 32, 500, 1))
    result, report = optimize(model, tmp_path, "--inputs", tmp_path / "x.npz")
    assert "conv_at_rank_4" in report["rules_used"]
    assert_agrees(model, result, (3, 32, 9, 1))


def test_no_sum_of_unlike_shapes_enters_the_blocked_layout(tmp_path):
    model = parse(
        """g (float[N,32,H,W] x, float[N,32,P,Q] z) => (float[N,32,?,?] y) {
          up = ConvTranspose<strides = [2, 2], pads = [1, 1, 1, 1]>(x, u)
          skip = Conv(z, w) sum = Add(up, skip) y = Conv(sum, w) }""",
        u=filters(32, 32, 4, 4),
        w=filters(32, 32, 1, 1),
    )
    result, _ = optimize(model, tmp_path, "--dim=H=16", "--dim=W=16", "--dim=P=32", "--dim=Q=32")
    for batch in (0, 2):
        feeds = {"x": normal(batch, 32, 3, 4), "z": normal(batch, 32, 6, 8)}
        assert difference(model, result, feeds) < 1e-4


def test_a_sum_does_not_follow_a_fold_into_the_blocked_layout(tmp_path):
    model = parse(
        """g (float[N,32,H,W] x) => (float[N,32,?,?] y) {
          a = Conv<pads = [1, 1, 1, 1]>(x, w, b) twice = Add(a, a)
          v = BatchNormalization(twice, b, b, b, spread)
          mean = GlobalAveragePool(v) c = Conv(mean, u) y = Add(v, c) }""",
        w=filters(32, 32, 3, 3),
        u=filters(32, 32, 1, 1),
        b=normal(32),
        spread=abs(normal(32)) + 1,
    )
    result, _ = optimize(model, tmp_path)
    assert_agrees(model, result, (0, 32, 4, 4), (2, 32, 4, 4))


def test_a_norm_over_two_axes_is_not_joined_to_its_sum(tmp_path):
    model = parse(
        """g (float[N,T,16] x) => (float[N,T,16] y) {
          same = Identity(x) p = MatMul(same, w) sum = Add(p, x)
          y = LayerNormalization<axis = 1>(sum, b, b) }""",
        w=filters(16, 16),
        b=normal(16),
    )
    result, _ = optimize(model, tmp_path)
    assert "Identity" not in operators(result)
    assert_agrees(model, result, (2, 1, 16), (2, 5, 16))


def test_a_constant_channel_keeps_its_bias_through_a_norm(tmp_path):
    model = parse(
        """g (float[N,16,T] x) => (float[N,16,T] y) <float epsilon = {1e-12}> {
          a = Conv(x, w, b) mean = ReduceMean<axes = [2]>(a) c = Sub(a, mean) square = Mul(c, c)
          v = ReduceMean<axes = [2]>(square) ve = Add(v, epsilon) spread = Sqrt(ve)
          n = Div(c, spread) y = Add(n, shift) }""",
        w=filters(16, 16, 1),
        b=10 * normal(16),
        shift=normal(16, 1),
    )
    result, _ = optimize(model, tmp_path)
    assert_agrees(model, result, (2, 16, 1), (1, 16, 50))


@pytest.mark.parametrize(("taps", "dilation"), [(3, 1), (5, 2), (11, 3)])
def test_winograd_takes_a_signal_whose_length_depends_on_data(taps, dilation, tmp_path):
    pad = taps // 2 * dilation
    model = parse(
        f"""g (float[N,384,T] x) => (float[N,384,?] y) <float low = {{-1}}> {{
          all = ReduceSum<keepdims = 0>(x, sides) loud = Greater(all, low)
          kept = Compress<axis = 2>(x, loud) t = Tanh(kept)
          y = Conv<pads = [{pad}, {pad}], dilations = [{dilation}]>(t, w, b) }}""",
        sides=np.array([0, 1]),
        w=filters(384, 384, taps),
        b=normal(384),
    )
    np.savez(tmp_path / "x.npz", x=normal(1, 384, 500))
    result, report = optimize(model, tmp_path, "--inputs", tmp_path / "x.npz", "--max-growth=3")
    assert "winograd_signal" in report["rules_used"]
    assert_agrees(model, result, (1, 384, 6), (3, 384, 41), (0, 384, 9))


def test_residual_blocks_with_free_sides_get_winograd_and_take_an_empty_batch(tmp_path):
    same = "Conv<pads = [1, 1, 1, 1]>"
    model = parse(
        f"""g (float[N,3,H,W] x) => (float[N,64,?,?] y) {{
          a = Conv<pads = [3, 3, 3, 3], strides = [2, 2]>(x, u, b) e = Relu(a)
          r = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1], strides = [2, 2]>(e)
          h = {same}(r, v, b) i = Relu(h) c = {same}(i, w, b) s = Add(c, r) t = Relu(s)
          d = {same}(t, v, b) q = Relu(d) f = {same}(q, w, b) y = Add(f, t) }}""",
        u=filters(64, 3, 7, 7),
        v=2 * filters(64, 64, 3, 3),
        w=filters(64, 64, 3, 3),
        b=normal(64),
    )
    result, report = optimize(model, tmp_path, "--max-growth=2.5")
    assert "winograd_four_rows" in report["rules_used"]
    assert_agrees(model, result, (0, 3, 19, 19), (2, 3, 19, 34))


def test_a_bottleneck_gains_as_much_with_free_sides_as_with_fixed_ones(tmp_path):
    model = parse(
        """g (float[N,4,H,W] x) => (float[N,512,?,?] y) {
          a = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(x, u) r = Conv(a, up) n = Conv(r, down, b)
          t = Relu(n) c = Conv<pads = [1, 1, 1, 1]>(t, w, b) d = Relu(c) e = Conv(d, up)
          s = Add(e, r) y = Relu(s) }""",
        u=filters(128, 4, 3, 3),
        up=filters(512, 128, 1, 1),
        down=filters(128, 512, 1, 1),
        w=filters(128, 128, 3, 3),
        b=normal(128),
    )
    flags = ["--max-growth=2", "--disable=all", "--enable=winograd_four_rows"]
    free = optimize(model, tmp_path, *flags, "--dim=H=112", "--dim=W=112")[1]["cost"]
    fixed = optimize(model, tmp_path, *flags, "--input-shape=x:1,4,112,112")[1]["cost"]
    assert free["after"] < 1.03 * fixed["after"] < free["before"]


def test_no_float16_sum_follows_a_fold_into_the_blocked_layout(tmp_path):
    weights = {"u": filters(4, 2, 3, 3), "w": filters(4, 2, 2, 2), "scale": normal(4, 1, 1)}
    model = parse(
        """g (float16[N,2,H,W] x) => (float16[N,4,?,?] y) {
          a = Conv(x, u) c = Conv<dilations = [2, 2]>(x, w)
          scaled = Mul(scale, c) y = Add(a, scaled) }""",
        **{name: value.astype(np.float16) for name, value in weights.items()},
    )
    result, _ = optimize(model, tmp_path)
    assert difference(model, result, {"x": np.zeros((0, 2, 4, 5), np.float16)}) == 0


def test_declared_summands_do_not_contradict_a_wrong_inference(tmp_path):
    model = parse("""g (float[1,8,6,W] x) => (float[1,8,?,?] y) {
      p = MaxPool<kernel_shape = [2, 2], strides = [2, 2], pads = [0, 0, 1, 1], ceil_mode = 1>(x)
      same = Identity(p) y = Add(same, p) }""")
    result, _ = optimize(model, tmp_path)
    assert "Identity" not in operators(result)
    assert_agrees(model, result, (1, 8, 6, 5))


@pytest.mark.parametrize("axes", ["0, -1", "-1, 1", "-2, -1", "1, 2"])
def test_a_reduction_of_an_empty_tensor_keeps_its_shape(axes, tmp_path):
    model = parse(f"""g (float[2,3,T] x) => (float[?,?,?] y) {{
      same = Identity(x) y = ReduceL1<axes = [{axes}]>(same) }}""")
    result, report = optimize(model, tmp_path)
    assert not report["fallbacks"]
    assert_agrees(model, result, (2, 3, 0), (2, 3, 4))
