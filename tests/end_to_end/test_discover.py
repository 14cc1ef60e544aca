"""What a user of `discover` may rely on."""

import json
import re
import shutil
import signal
import subprocess
import sys

import pytest

from bench.discovery import PAIRS
from bench.program import PROGRAM, ROOT
from tests.end_to_end.test_optimize import optimize, run, save

QUICK = ("--effort", "0.1")


def pair(name):
    return PAIRS / f"{name}.before.onnxtxt"


def discover(*arguments):
    done = run("discover", *arguments, "--json", "-")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture
def rules(tmp_path):
    return tmp_path / "found.rules"


@pytest.mark.parametrize("name", ["common_right_factor", "shared_filters"])
def test_optimize_saves_what_discover_says(name, rules, tmp_path):
    found = discover(pair(name), rules, *QUICK)["rules"]
    result = optimize(pair(name), tmp_path / "out.onnx", "--rules", rules)
    plain = optimize(pair(name), tmp_path / "out.onnx")
    assert result["check"]["status"] == "passed" and not result["fallbacks"]
    saving = plain["cost"]["after"] - result["cost"]["after"]
    assert 0 < saving == pytest.approx(sum(rule["saves"] for rule in found))
    assert all(rule["equation"] in rules.read_text() for rule in found)


def test_what_the_enabled_rules_derive_is_not_found_again(rules):
    model = pair("gathered_rows")
    assert discover(model, rules, *QUICK)["rules"] == []
    assert len(discover(model, rules, "--disable", "less_work", *QUICK)["rules"]) == 1


def test_a_rule_serves_other_sizes_and_ranks_and_later_models(rules, tmp_path):
    other = save(
        tmp_path / "other.onnx",
        """(float[batch,40,96] x) => (float[?,?,?] y) {
           z = Tanh(x) a = MatMul(x, w) b = MatMul(z, w) y = Add(a, b) }""",
        w=(96, 48),
    )
    report = discover(pair("common_right_factor"), other, rules, "--dim", "batch=2", *QUICK)
    (rule,) = report["rules"]
    assert rule["name"] in optimize(other, tmp_path / "out.onnx", "--rules", rules)["rules_used"]


def test_a_dynamic_size_of_one_is_not_relied_on(rules, tmp_path):
    model = save(
        tmp_path / "rows.onnx",
        """(float[batch,256,64] x) => (float[?,?,?] y) {
           t = Tanh(x) y = ReduceMax<axes=[1]>(t) }""",
    )
    assert discover(model, rules, "--dim", "batch=1", *QUICK)["rules"]


def test_a_form_that_may_overflow_is_reported_and_not_written(rules):
    report = discover(pair("exponential_of_outer_sum"), rules, *QUICK)
    assert report["rules"] == []
    assert "exp(x) * exp(z)" in report["models"][0]["rejected"][0]["equation"]


def test_a_rule_that_optimize_would_leave_out_is_not_written(rules):
    # The original overflows on large values, and the cheaper Softmax does not.
    model = pair("spelled_softmax")
    report = discover(model, rules, *QUICK)
    assert any("fails the check" in form["reason"] for form in report["models"][0]["rejected"])
    assert not any(rule["equation"].endswith("= softmax(x)") for rule in report["rules"])


def test_a_run_repeats_on_any_number_of_threads(rules):
    def written(jobs):
        report = discover(pair("halves_of_relu"), rules, "--seed", "7", "--jobs", jobs, *QUICK)
        return report, rules.read_text()

    first = written("1")
    assert first[0]["rules"] and first == written("3")


def test_a_time_limit_ends_it_with_a_file(rules):
    report = discover(pair("linear_attention"), rules, "--effort", "1e5", "--time-limit", "0.5")
    assert report["models"][0]["stop_reason"] == "time limit"
    assert rules.read_text().startswith("version 2")


def test_ctrl_c_keeps_what_was_found(rules):
    # The second model keeps it busy.
    models = [pair("root_of_square"), *[pair("weighted_total")] * 50]
    command = [PROGRAM, "discover", *models, rules]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert b"saves" in process.stdout.readline()
        process.send_signal(signal.SIGINT)
        _, notes = process.communicate(timeout=60)
    assert process.returncode == 0 and b"interrupted" in notes
    assert run("verify", rules).returncode == 0


def test_a_model_is_never_taken_for_the_output(tmp_path):
    last = shutil.copy(pair("clamp"), tmp_path)
    done = run("discover", pair("blend"), last)
    assert done.returncode == 2 and ".rules" in done.stderr
    assert (tmp_path / pair("clamp").name).read_text() == pair("clamp").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["missing.onnx"], "missing.onnx"), (["--disable", "pols"], "did you mean 'pools'")],
)
def test_bad_input_is_named_before_the_search(arguments, message, rules):
    done = run("discover", pair("blend"), *arguments, rules)
    assert done.returncode == 2 and message in done.stderr
    assert not rules.exists()


def test_the_known_rules_are_not_overwritten(rules):
    rules.write_text("rule own match Y = Identity(X) build Y = X\n")
    assert run("discover", pair("blend"), rules, "--rules", rules).returncode == 2
    assert "rule own" in rules.read_text()


def test_no_rule_is_lost_to_a_run_that_finds_nothing(rules):
    rules.write_text("rule own match Y = Identity(X) build Y = X\n")
    assert run("discover", pair("blend"), rules, "--time-limit", "0").returncode == 2
    assert "rule own" in rules.read_text()
    rules.unlink()
    discover(pair("blend"), rules, "--time-limit", "0")
    assert run("verify", rules).returncode == 0
    assert discover(pair("blend"), rules, *QUICK)["rules"]
    found = rules.read_text()
    assert not discover(pair("blend"), rules, "--time-limit", "0")["rules"]
    assert rules.read_text() == found


def test_the_benchmark_ends_on_its_headline(tmp_path):
    for path in PAIRS.glob("root_of_square.*"):
        shutil.copy(path, tmp_path)
    flags = ["--part=pairs", f"--pairs={tmp_path}", f"--out={tmp_path}"]
    command = [sys.executable, "-m", "bench.discovery", *flags]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert re.search(r"discovery: 1 of 1 pairs found\n$", done.stdout), done.stderr
