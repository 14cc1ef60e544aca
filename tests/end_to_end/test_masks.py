"""Rows that a mask blanks out entirely give what they gave before, and no new NaN."""

import numpy as np
import pytest

from bench.inference import Session
from tests.end_to_end.small_models import (
    FEATURES,
    TOKENS,
    attention,
    difference,
    normal,
    operators,
    optimize,
    parse,
)

LOWEST = float(np.finfo(np.float32).min)
DIALECTS = {
    "standard": ([], None),
    "opset_23": (["--opset", "23"], "Attention"),
    "runtime_ops": (["--runtime-ops"], "MultiHeadAttention"),
}


def masks():
    full = np.ones((2, TOKENS), np.int64)
    left_padded, one_blank = full.copy(), full.copy()
    left_padded[0, :5] = 0
    one_blank[1] = 0
    return [full, left_padded, one_blank, 0 * full]


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("causal", [False, True], ids=["encoder", "decoder"])
@pytest.mark.parametrize(
    ("fill", "guard"), [(-np.inf, True), (LOWEST, True), (LOWEST, False), (-1e4, False)]
)
def test_padding_masks_give_the_same_outputs(fill, guard, causal, dialect, tmp_path):
    flags, fused = DIALECTS[dialect]
    model = attention(fill=fill, guard=guard, causal=causal)
    result, _ = optimize(model, tmp_path, *flags)
    if fused and causal:
        assert fused in operators(result)
    for mask in masks():
        feeds = {"x": normal(2, TOKENS, FEATURES), "attention_mask": mask}
        assert np.isfinite(Session(result, "all").run(feeds)[0]).all()
        # Beside -1e4, a score keeps three decimals.
        assert difference(model, result, feeds) < (1e-3 if fill == -1e4 else 1e-5)


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
def test_a_mask_of_minus_infinity_may_come_as_an_input(dynamic, dialect, tmp_path):
    model = attention(fill="given", guard=True, dynamic=dynamic)
    result, _ = optimize(model, tmp_path, *DIALECTS[dialect][0])
    for mask in masks():
        bias = np.where(mask, 0, -np.inf).astype(np.float32)[:, None, None]
        assert difference(model, result, {"x": normal(2, TOKENS, FEATURES), "bias": bias}) < 1e-5


def filled_attention(choice, fill, element):
    heads = "[1,16,64,8]"
    return parse(
        f"""g ({element}{heads} q, {element}{heads} k, float{heads} v, bool[1,1,64,64] mask)
        => (float{heads} y) {{
          fq = Cast<to=1>(q) fk = Cast<to=1>(k)
          t = Transpose<perm=[0,1,3,2]>(fk) raw = MatMul(fq, t) s = {choice}
          p = Softmax(s) nan = IsNaN(p) w = Where(nan, zero, p) y = MatMul(w, v)
        }}""",
        fill=np.float32(fill),
        zero=np.float32(0),
    )


def heads_and_mask():
    mask = normal(1, 1, 64, 64) > 0
    mask[..., 0, :], mask[..., 1, :] = False, True
    return {name: normal(1, 16, 64, 8, seed=ord(name)) for name in "qkv"} | {"mask": mask}


@pytest.mark.parametrize("fill", [-np.inf, LOWEST])
@pytest.mark.parametrize("choice", ["Where(mask, raw, fill)", "Where(mask, fill, raw)"])
def test_a_fill_becomes_a_mask_and_gives_the_same_in_blank_rows(choice, fill, tmp_path):
    model = filled_attention(choice, fill, "int32")
    result, _ = optimize(model, tmp_path, "--opset", "23")
    assert "Add" in operators(result)
    feeds = heads_and_mask()
    feeds |= {name: feeds[name].astype(np.int32) for name in "qk"}
    assert difference(model, result, feeds) < 1e-5


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_fill_still_overwrites_the_scores_of_a_key_of_nan(dialect, tmp_path):
    model = filled_attention("Where(mask, raw, fill)", LOWEST, "float")
    result, _ = optimize(model, tmp_path, *DIALECTS[dialect][0])
    feeds = heads_and_mask()
    feeds["k"][:, :, 5] = np.nan
    feeds["mask"][..., 5] = False
    assert difference(model, result, feeds) < 1e-5


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("spoiled", ["q", "k", "v"])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_guard_works_whatever_made_the_nan(bad, spoiled, dialect, tmp_path):
    rows = f"float[2,192,{FEATURES}]"
    model = parse(
        f"""g ({rows} q, {rows} k, {rows} v) => ({rows} y)
        <int64[4] split = {{0,0,4,16}}, int64[3] join = {{0,0,64}}, float zero = {{0}}> {{
          q1 = Reshape(q, split) q2 = Transpose<perm=[0,2,1,3]>(q1)
          k1 = Reshape(k, split) k2 = Transpose<perm=[0,2,3,1]>(k1)
          v1 = Reshape(v, split) v2 = Transpose<perm=[0,2,1,3]>(v1)
          s = MatMul(q2, k2) p = Softmax(s) nan = IsNaN(p) w = Where(nan, zero, p)
          o = MatMul(w, v2) t = Transpose<perm=[0,2,1,3]>(o) y = Reshape(t, join)
        }}"""
    )
    result, report = optimize(model, tmp_path, *DIALECTS[dialect][0])
    assert any(rule.startswith("guard_") for rule in report["rules_used"])
    feeds = {name: normal(2, 192, FEATURES, seed=ord(name)) / 4 for name in "qkv"}
    feeds[spoiled][0, 3, 2] = bad
    before, after = (Session(each, "all").run(feeds)[0] for each in (model, result))
    np.testing.assert_allclose(after, before, atol=1e-5)
