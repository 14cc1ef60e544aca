"""Small models in the spellings that exporters use, and a way to optimize and compare them."""

import json
from collections import Counter

import numpy as np
import onnx
import onnx.parser

from bench.inference import Session, worst_error
from bench.judge import load_valid
from bench.program import onnxsat

HEADS, WIDTH, TOKENS = 4, 16, 48
FEATURES = HEADS * WIDTH

SCALINGS = {
    "divided": "raw = MatMul(q, k) scores = Div(raw, four)",
    "queries": "qs = Mul(q, quarter) scores = MatMul(qs, k)",
    "both": "qs = Mul(q, half) ks = Mul(k, half) scores = MatMul(qs, ks)",
}


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, dtype=np.float32)


def parse(text, opset=17, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]>\n{text}')
    for name, value in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return model


def attention(scaling="both", fill=None, guard=False, causal=False, dynamic=False):
    """One layer. `fill` is the score of padding; "given" takes the additive mask as an input."""
    batch, tokens = ("batch", "tokens") if dynamic else (2, TOKENS)
    inputs = f"float[{batch},{tokens},{FEATURES}] x"
    weights = {f"w{name}": normal(FEATURES, FEATURES, seed=ord(name)) / 8 for name in "qkvo"}
    lines = [
        f"{name}0 = MatMul(x, w{name}) {name}1 = Reshape({name}0, split) "
        f"{name} = Transpose<perm=[{order}]>({name}1)"
        for name, order in [("q", "0,2,1,3"), ("k", "0,2,3,1"), ("v", "0,2,1,3")]
    ]
    lines.append(SCALINGS[scaling])
    if fill == "given":
        inputs += f", float[{batch},1,1,{tokens}] bias"
    elif fill is not None:
        inputs += f", int64[{batch},{tokens}] attention_mask"
        weights["fill"] = np.float32(fill)
        lines.append("flat = Cast<to=9>(attention_mask) seen = Unsqueeze(flat, middle)")
        if causal:
            weights["earlier"] = np.tri(TOKENS, dtype=bool)
            lines.append("visible = And(seen, earlier)")
        lines.append(f"bias = Where({'visible' if causal else 'seen'}, zero, fill)")
    lines.append("p = Softmax(scores)" if fill is None else "s = Add(scores, bias) p = Softmax(s)")
    lines.append("nan = IsNaN(p) w = Where(nan, zero, p)" if guard else "w = Identity(p)")
    return parse(
        f"""g ({inputs}) => (float[{batch},{tokens},{FEATURES}] y)
        <int64[4] split = {{0,0,{HEADS},{WIDTH}}}, int64[3] join = {{0,0,{FEATURES}}},
         int64[2] middle = {{1,2}}, float zero = {{0}}, float half = {{0.5}},
         float quarter = {{0.25}}, float four = {{4}}> {{
          {" ".join(lines)}
          o = MatMul(w, v) t = Transpose<perm=[0,2,1,3]>(o) r = Reshape(t, join)
          y = MatMul(r, wo)
        }}""",
        **weights,
    )


def optimize(model, folder, *flags):
    """The result, which has passed the program's own check, and the report."""
    source, result = folder / "in.onnx", folder / "out.onnx"
    onnx.save(model, source)
    report = json.loads(onnxsat("optimize", source, result, *flags, "--json", "-"))
    assert report["check"]["status"] == "passed"
    return load_valid(result), report


def operators(model):
    return Counter(node.op_type for node in model.graph.node)


def difference(model, result, feeds, level="all"):
    return worst_error(Session(model, level).run(feeds), Session(result, level).run(feeds))
