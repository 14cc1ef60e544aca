"""`audit`, on passes with a fault of each kind, and on some without."""

import json
import os
import select
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from bench.inference import Session, load_feeds, worst_error
from bench.program import PROGRAM
from tests.end_to_end.test_optimize import run

# Each edits the bytes of a model, which is far quicker than importing onnx.
PASSES = {
    "relu_as_tanh": "data = data.replace(b'\\x22\\x04Relu', b'\\x22\\x04Tanh')",
    "unknown_operator": "data = data.replace(b'\\x22\\x03Abs', b'\\x22\\x03Xyz')",
    "dies_on_abs": "assert b'\\x22\\x03Abs' not in data, 'no Abs, please'",
}


def command_for(name):
    code = (
        f"import sys, time; data = open(sys.argv[1], 'rb').read(); {PASSES[name]}; "
        "open(sys.argv[2], 'wb').write(data)"
    )
    return shlex.join([sys.executable, "-S", "-c", code, "{in}", "{out}"])


def audit(command, folder, *flags):
    done = run("audit", "--run", command, folder, "--json", "-", *flags)
    report = json.loads(done.stdout)
    assert done.returncode == (1 if report["findings"] else 0), done.stderr
    return report


def types_in(finding):
    return [node.op_type for node in onnx.load(finding["before"]).graph.node]


def test_a_copy_has_no_fault(tmp_path):
    report = audit("cp {in} {out}", tmp_path, "--only=conv", "--count=61")
    assert (report["findings"], report["models"], report["changed"]) == ([], 61, 0)


def test_onnxsat_has_none_where_it_changes_models(tmp_path):
    command = shlex.join([str(PROGRAM), "optimize", "--no-check", "{in}", "{out}"])
    report = audit(command, tmp_path, "--only=transpose_twice", "--only=clip_of_relu", "--count=12")
    assert report["findings"] == []
    assert report["changed"] > 0


def test_a_wrong_result_is_shrunk_and_reported_once(tmp_path):
    report = audit(command_for("relu_as_tanh"), tmp_path, "--only=clip_of_relu", "--count=20")
    [finding] = [finding for finding in report["findings"] if finding["kind"] == "wrong"]
    assert types_in(finding) == ["Relu"]
    assert finding["seen"] > 1
    feeds = load_feeds(Path(finding["inputs"]))
    before, after = (Session(Path(finding[side])).run(feeds) for side in ("before", "after"))
    assert worst_error(before, after) > 1e-2
    text = Path(finding["report"]).read_text()
    assert "Tanh(" in text
    for name, data in feeds.items():
        printed = text.split("inputs.npz:")[1].split(f" {name} = {{")[1].split("}")[0]
        assert np.array_equal(np.array(printed.split(", "), data.dtype), data.ravel())
    assert report["faulty"] > 0


@pytest.mark.parametrize(
    ("name", "kind", "words"),
    [("unknown_operator", "invalid", "Xyz"), ("dies_on_abs", "crash", "no Abs, please")],
)
def test_a_failure_is_traced_to_its_node(name, kind, words, tmp_path):
    report = audit(command_for(name), tmp_path, "--only=idempotent", "--count=70")
    [finding] = report["findings"]
    assert (finding["kind"], types_in(finding)) == (kind, ["Abs"])
    assert words in Path(finding["report"]).read_text()


def test_the_prover_finds_what_the_data_does_not_reach(tmp_path):
    (tmp_path / "pass.py").write_text(
        """import sys, onnx
model = onnx.load(sys.argv[1])
far = {t.name for t in model.graph.initializer if (onnx.numpy_helper.to_array(t) == 5000).any()}
for node in model.graph.node:
    if node.op_type == "Clip" and node.input[2] in far:
        del node.input[2]
onnx.save(model, sys.argv[2])"""
    )
    (tmp_path / "far.rules").write_text(
        "rule far scope rank <= 1 match Y = Clip<min=-5000, max=5000>(X) build Y = X"
    )
    command = shlex.join([sys.executable, str(tmp_path / "pass.py"), "{in}", "{out}"])
    flags = ["--rules", tmp_path / "far.rules", "--count=3"]
    [finding] = audit(command, tmp_path / "found", *flags)["findings"]
    assert (finding["kind"], finding["by_proof"]) == ("wrong", True)


def after_the_first_run(words, folder):
    script = f'if [ -e "$2" ]; then {words}; fi; touch "$2"; cp "$0" "$1"'
    return shlex.join(["sh", "-c", script, "{in}", "{out}", str(folder / "began")])


def test_a_command_that_hangs_is_ended(tmp_path):
    flags = ["--only=square", "--count=1", "--timeout=0.5"]
    [finding] = audit(after_the_first_run("sleep 600", tmp_path), tmp_path, *flags)["findings"]
    assert finding["kind"] == "crash"
    assert "did not end" in finding["message"]


def test_the_time_limit_holds_while_shrinking(tmp_path):
    command = after_the_first_run("sleep 1; exit 1", tmp_path)
    report = audit(command, tmp_path, "--only=fuse_gelu", "--count=1", "--time-limit=1")
    # The Relu, the model, and its confirmation.
    assert report["runs"] <= 3
    assert "time limit" in report["stopped"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_the_commands_children_end_with_the_audit(number, tmp_path):
    os.mkfifo(tmp_path / "line")
    script = '(echo; exec sleep 20) > "$2" & wait'
    command = shlex.join(["sh", "-c", script, "{in}", "{out}", str(tmp_path / "line")])
    with (
        subprocess.Popen(
            [PROGRAM, "audit", "--run", command, tmp_path],
            env={**os.environ, "TMPDIR": str(tmp_path)},
            # A job in the background inherits that some of them are ignored.
            preexec_fn=lambda: number == signal.SIGKILL or signal.signal(number, signal.SIG_DFL),
        ) as process,
        (tmp_path / "line").open("rb", buffering=0) as line,
    ):
        assert line.read(1) == b"\n"
        process.send_signal(number)
        assert select.select([line], [], [], 10)[0], "the child still holds the pipe"


def test_the_command_meets_no_shell(tmp_path):
    witness = tmp_path / "witness"
    command = f"true {{in}} {{out}} ; touch {witness} $(touch {witness})"
    assert "it wrote no model" in run("audit", "--run", command, tmp_path / "found").stderr
    assert not witness.exists()


def test_a_mistyped_command_is_bad_input(tmp_path):
    done = run("audit", "--run", "cp --no-such-flag {in} {out}", tmp_path)
    assert done.returncode == 2
    assert "\n    cp: " in done.stderr
    assert "without a shell" in done.stderr
    assert not list(tmp_path.iterdir())


def test_a_command_that_changes_nothing_is_pointed_out(tmp_path):
    done = run("audit", "--run", "cp {in} {out}", tmp_path, "--only=square", "--count=2")
    assert "changed no model" in done.stderr


def test_a_seed_repeats_its_findings(tmp_path):
    def model(folder, seed):
        flags = ["--only=clip_of_relu", "--count=4", f"--seed={seed}"]
        finding = audit(command_for("relu_as_tanh"), tmp_path / folder, *flags)["findings"][0]
        return Path(finding["before"]).read_bytes()

    assert model("a", 1) == model("b", 1) != model("c", 2)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--run", "cp {in}"], "no {out}"),
        (["--run", "cp '{in} {out}"], "not closed"),
        (["--run", "no-such-optimizer {in} {out}"], "cannot start 'no-such-optimizer'"),
        (["--run", "cp {in} {out}", "--only", "sqare"], "did you mean 'square'"),
        ([], "--run"),
    ],
)
def test_bad_arguments_are_named(flags, message, tmp_path):
    done = run("audit", tmp_path, *flags)
    assert done.returncode == 2
    assert message in done.stderr
