"""A user's rule that is right over the reals still may not change what a machine computes."""

import numpy as np
import pytest

from bench.inference import Session
from bench.judge import Failure
from tests.end_to_end.small_models import optimize, parse


def with_rule(text, model, folder):
    (folder / "own.rules").write_text(f"rule own\n{text}\n")
    return optimize(model, folder, "--rules", str(folder / "own.rules"))


def test_a_rule_that_turns_a_comparison_with_nan_round_is_refused(tmp_path):
    model = parse("g (float[4] a, float[4] b) => (bool[4] y) { l = Less(a, b) y = Not(l) }")
    rule = "scope rank <= 1 match Y = Not(Less(A, B)) build Y = GreaterOrEqual(A, B)"
    with pytest.raises(Failure, match="holds a NaN"):
        with_rule(rule, model, tmp_path)


def test_a_rule_that_undoes_integer_arithmetic_that_wraps_is_refuted(tmp_path):
    model = parse(
        "g (int32[2] x) => (int32[2] y) <int32 two = {2}> { d = Mul(x, two) y = Div(d, two) }"
    )
    rule = "scope any type, rank <= 1 match Y = Div(Mul(X, 2), 2) build Y = X"
    with pytest.raises(Failure, match="is refuted"):
        with_rule(rule, model, tmp_path)


def test_a_rule_that_asks_nothing_of_its_readers_still_keeps_an_epsilon(tmp_path):
    model = parse(
        """g (float[2] x) => (float[2] y) <float less = {-1}, float tiny = {1e-8}> {
          d = Add(x, less) e = Add(d, tiny) y = Log(e) }"""
    )
    rule = """scope rank <= 1 match Y = Add(Add(X, A), B)
        prefer const(A), const(B), modest(largest(A)) build Y = Add(X, Add(A, B))"""
    result, report = with_rule(rule, model, tmp_path)
    assert not report["fallbacks"]
    assert np.isfinite(Session(result).run({"x": np.ones(2, np.float32)})[0]).all()
