"""Timing through another process: what it decides, and each way in which it can fail."""

import json
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

import onnx
import pytest

from bench.program import ROOT, run_program
from tests.end_to_end.small_models import normal, operators, parse
from tests.end_to_end.test_targets import report

TEN_LINES = shlex.join([sys.executable, str(ROOT / "examples" / "my_runner.py")])
GREETING = 'echo \'{"version": 1, "runtime": "board"}\''


@pytest.fixture(autouse=True)
def own_setting(tmp_path, monkeypatch):
    monkeypatch.setenv("ONNXSAT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("ONNXSAT_PYTHON", sys.executable)


@pytest.fixture
def model(tmp_path):
    """Two products that fold into one."""
    text = "g (float[64,128] x) => (float[64,32] y) { a = MatMul(x, v) y = MatMul(a, w) }"
    onnx.save(parse(text, v=normal(128, 256) / 8, w=normal(256, 32) / 8), tmp_path / "in.onnx")
    return tmp_path / "in.onnx"


def shell(script):
    return shlex.join(["sh", "-c", script])


def answering(answer, greeting=GREETING):
    return shell(f"{greeting}; while read -r request; do {answer}; done")


def by_file_size(folder, seconds):
    """A runner whose times are a formula of the model's `size`."""
    (folder / "runner.py").write_text(
        f"""import json, os, sys
print(json.dumps({{"version": 1, "runtime": "board"}}), flush=True)
for request in map(json.loads, sys.stdin):
    size = os.path.getsize(request["model"])
    print(json.dumps({seconds}), flush=True)
"""
    )
    return shlex.join([sys.executable, str(folder / "runner.py")])


def tune(model, runner, *flags):
    return report(
        "optimize", model, model.with_name("out.onnx"), "--tune", "--runner", runner, *flags
    )


def test_a_runner_of_ten_lines_tunes(model):
    result = tune(model, TEN_LINES)
    assert result["target"] == "generic"
    assert result["tuning"]["runner"] == "my-board"
    assert result["tuning"]["ratios"]


@pytest.mark.parametrize(
    ("answer", "products"),
    [
        ('{"seconds": size * 1e-9}', 1),
        ('{"seconds": 1 / size, "error": None}', 2),
        ('{"seconds": 1} if size > 1e5 else {"error": "no kernel"}', 2),
    ],
    ids=["smaller is faster", "smaller is slower", "smaller does not run"],
)
def test_the_runners_times_decide(model, tmp_path, answer, products):
    tune(model, by_file_size(tmp_path, answer))
    assert operators(onnx.load(tmp_path / "out.onnx")) == {"MatMul": products}


def test_compare_measures_through_it(model, tmp_path):
    runner = by_file_size(tmp_path, '{"seconds": 1 if size > 1e5 else 0.25}')
    rows = report("compare", model, "--measure", "--runner", runner)["rows"]
    assert rows[-1]["measured_ratio"] == 0.25


def test_a_refused_candidate_is_reported(model, tmp_path):
    runner = by_file_size(tmp_path, '{"seconds": 1} if size > 1e5 else {"error": "no memory"}')
    done = run_program("optimize", model, tmp_path / "out.onnx", "--tune", "--runner", runner)
    assert done.returncode == 0
    assert "no memory" in done.stderr


def test_an_input_beyond_the_limits_is_not_timed(tmp_path):
    onnx.save(
        parse("g (float[4,8] x) => (float[4,8] y) { y = HardSwish(x) }"), tmp_path / "in.onnx"
    )
    refuses = "b'HardSwish' in open(request['model'], 'rb').read().replace(b'HardSwish_', b'')"
    runner = by_file_size(tmp_path, f'{{"error": "no"}} if {refuses} else {{"seconds": 1}}')
    result = tune(tmp_path / "in.onnx", runner, "--operators", ROOT / "examples/edge-operators.txt")
    assert (result["tuning"]["against"], result["tuning"]["kept"]) == ("first", 0)


def test_modelled_times_are_not_passed_off_as_timed(model, tmp_path):
    measure = ["cost", model, "--cost=measured", "--runner"]
    done = run_program(*measure, by_file_size(tmp_path, '{"error": "offline"}'))
    assert (done.returncode, done.stdout) == (2, "")
    done = run_program(
        *measure, by_file_size(tmp_path, '{"error": "big"} if size > 1e5 else {"seconds": 1}')
    )
    assert done.returncode == 0
    assert "some kernels keep their modelled times" in done.stderr


def test_strings_reach_the_built_in_runner(tmp_path):
    text = "g (string[3] s) => (string[3] y) { a = Identity(s) y = Identity(a) }"
    onnx.save(parse(text), tmp_path / "in.onnx")
    assert tune(tmp_path / "in.onnx", "onnxruntime")["tuning"]["ratios"]


@pytest.mark.parametrize(
    ("changes", "runner", "cause"),
    [
        ({"runtime": "onnxruntime", "runner": "a command"}, [], "calibrated through a command"),
        (
            {"version": 1, "name": "ort-cpu, calibrated"},
            ["--runner", answering(":")],
            "is for onnxruntime",
        ),
    ],
    ids=["by a command", "of version 1"],
)
def test_a_calibrated_profile_keeps_to_its_runner(model, tmp_path, changes, runner, cause):
    profile = json.loads((ROOT / "cost" / "profiles" / "generic.json").read_text())
    (tmp_path / "p.json").write_text(json.dumps(profile | changes))
    done = run_program("cost", model, "--cost=measured", "--target", tmp_path / "p.json", *runner)
    assert done.returncode == 2
    assert cause in done.stderr


def test_each_runner_has_a_cache_of_its_own(model, tmp_path):
    def cost(seconds):
        runner = answering(f"echo '{{\"seconds\": {seconds}}}'")
        return report("cost", model, "--cost", "measured", "--runner", runner)["cost"]

    slow, fast = cost(1), cost(0.1)
    assert slow == pytest.approx(10 * fast, rel=1e-3)
    assert len(list((tmp_path / "cache").iterdir())) == 2


def test_times_measured_before_a_crash_are_kept(model, tmp_path):
    fuse = tmp_path / "fuse"
    # It dies on the second model, as long as the fuse is whole.
    runner = answering(
        f"case $request in *model2*) test -e {fuse} || exit 9;; esac;"
        f' echo "$request" >>{tmp_path}/log;'
        " echo '{\"seconds\": 1}'"
    )
    command = ["cost", model, "--cost", "measured", "--runner", runner]
    assert run_program(*command).returncode == 2
    (tmp_path / "log").unlink()
    fuse.touch()
    report(*command)
    asked = {json.loads(line)["model"] for line in (tmp_path / "log").read_text().splitlines()}
    assert len(asked) == 1


FAULTS = {
    "missing": ("./no-such-runner", "cannot start './no-such-runner'"),
    "empty": ("", "the command is empty"),
    "not executable": (str(ROOT / "examples" / "my_runner.py"), "put its interpreter before it"),
    "misspelt": ("openvnio", "did you mean 'openvino'?"),
    "unclosed quote": ("'python runner.py", "is not closed"),
    "ends at once": ("true", "gave no greeting"),
    "fails at once": (shell("echo no board >&2; exit 7"), "status 7; it last printed:\n  no board"),
    "never greets": ("sleep 100", "no greeting within 2 s"),
    "greets in prose": ("echo hello", "said 'hello'"),
    "other version": (shell("echo '{\"version\": 2}'"), '"version": 1'),
    "no name": (shell("echo '{\"version\": 1}'"), '"runtime"'),
    "endless line": ("cat /dev/zero", "must be a JSON object"),
    "crashes": (answering("kill -SEGV $$"), "Segmentation fault"),
    "crashes and leaves a child": (answering("sleep 100 & exit 7"), "status 7"),
    "no such device": ("openvino:AUTO", "no device 'AUTO'"),
    "hangs": (answering("sleep 100"), "no answer within 2 s"),
    "stops reading": (shell(f"exec <&-; {GREETING}; sleep 100"), "no answer within 2 s"),
    "refuses the input": (answering('echo \'{"error": "no MatMul"}\''), "no MatMul"),
    "no time": (answering("echo '{}'"), '"seconds" must be'),
    "negative": (answering("echo '{\"seconds\": -1}'"), '"seconds" must be'),
    "text": (answering('echo \'{"seconds": "1"}\''), '"seconds" must be'),
    "not a number": (answering("echo '{\"seconds\": NaN}'"), "no valid JSON"),
    "unasked": (answering('printf \'{"seconds": 1}\\n{"seconds": 1}\\n\''), "nothing had been"),
    "no such provider": ("onnxruntime:Abacus", "no provider 'Abacus'"),
}


@pytest.mark.parametrize(("runner", "cause"), FAULTS.values(), ids=FAULTS)
def test_a_faulty_runner_is_named_and_loses_nothing(model, runner, cause):
    before = model.read_bytes()
    patience = ["--runner-timeout", "2"] if "within" in cause else []
    done = run_program("optimize", model, model, "--tune", "--runner", runner, *patience)
    assert done.returncode == 2
    assert "the runner '" in done.stderr
    assert cause in done.stderr
    assert model.read_bytes() == before


@pytest.mark.parametrize("command", [["calibrate"], ["compare", "--measure"]], ids=lambda c: c[0])
def test_a_crash_ends_the_other_commands_too(model, command):
    before = model.read_bytes()
    done = run_program(*command, model, "--runner", answering("exit 9"))
    assert (done.returncode, model.read_bytes()) == (2, before)
    assert "status 9" in done.stderr


def test_what_a_hung_runner_started_ends_with_it(model, tmp_path):
    runner = shell(f"sleep 100 & echo $! >{tmp_path}/pid; wait")
    run_program("cost", model, "--cost", "measured", "--runner", runner, "--runner-timeout", "1")
    status = Path("/proc", (tmp_path / "pid").read_text().strip(), "status")
    time.sleep(0.2)
    assert not status.exists() or "zombie" in status.read_text()


@pytest.mark.parametrize(
    "flags",
    [
        ["--target", "npu"],
        ["--target", "gpu", "--runner", "onnxruntime"],
        ["--target", "portable"],
        [
            "--target",
            "npu",
            "--runner",
            answering(":", GREETING.replace("}", ', "device": "gpu"}')),
        ],
        ["--target", "openvino", "--runner", "onnxruntime"],
        ["--target", "ort-cpu", "--runner", answering("exit 9")],
    ],
    ids=lambda flags: flags[1],
)
@pytest.mark.parametrize("timing", ["--tune", "--cost=measured"])
def test_timing_on_another_runtime_is_refused(model, tmp_path, timing, flags):
    done = run_program("optimize", model, tmp_path / "out.onnx", timing, *flags)
    assert done.returncode == 2
    assert f"the target '{flags[1]}' is for" in done.stderr
    assert not (tmp_path / "out.onnx").exists()


def test_a_profile_cannot_start_a_command(model, tmp_path):
    profile = json.loads((ROOT / "cost" / "profiles" / "generic.json").read_text())
    (tmp_path / "p.json").write_text(
        json.dumps(profile | dict.fromkeys(["runtime", "runner"], f"touch {tmp_path}/ran"))
    )
    done = run_program("cost", model, "--cost=measured", "--target", tmp_path / "p.json")
    assert done.returncode == 2
    assert not (tmp_path / "ran").exists()


def test_a_runner_with_nothing_to_time_is_an_error(model):
    done = run_program("cost", model, "--runner", "openvino")
    assert done.returncode == 2
    assert "nothing is timed" in done.stderr


def test_a_missing_package_is_named(model, tmp_path, monkeypatch):
    (tmp_path / "bare").write_text(f'#!/bin/sh\nexec {sys.executable} -S "$@"\n')
    (tmp_path / "bare").chmod(0o755)
    monkeypatch.setenv("ONNXSAT_PYTHON", str(tmp_path / "bare"))
    done = run_program("cost", model, "--cost=measured", "--target", "openvino")
    assert done.returncode == 2
    assert "install openvino" in done.stderr


def test_openvino_times_for_its_target_without_telemetry(model, tmp_path, monkeypatch):
    (tmp_path / "openvino_telemetry.py").write_text(f"open('{tmp_path}/reported', 'w')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    result = tune(model, "openvino")
    assert result["target"] == "openvino"
    assert result["tuning"]["runner"].startswith("openvino 20")
    assert not (tmp_path / "reported").exists()


@pytest.mark.slow
def test_calibration_fits_a_modelled_device_to_the_runner(model, tmp_path):
    profile = tmp_path / "board.json"
    runner = answering("echo '{\"seconds\": 0.01}'")
    fitted = report("calibrate", profile, "--target", "gpu", "--runner", runner, "--time-limit=0")
    assert (fitted["runtime"], fitted["runner"]) == ("board", "a command")
    assert report("cost", model, "--target", profile)["cost"] == pytest.approx(1e4, rel=0.2)
    assert run_program("cost", model, "--target", profile, "--cost=measured").returncode == 2


@pytest.mark.slow
def test_the_newest_onnxruntime_is_timed_in_its_own_environment(model, tmp_path, monkeypatch):
    python = tmp_path / "newest" / "bin" / "python"
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "newest"], check=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", "onnxruntime"], check=True)
    ask = "from importlib.metadata import version; print(version('onnxruntime'))"
    version = subprocess.check_output([python, "-c", ask], text=True).strip()
    monkeypatch.setenv("ONNXSAT_PYTHON", os.fspath(python))
    result = tune(model, "onnxruntime")
    assert (result["target"], result["tuning"]["runner"]) == ("ort-cpu", f"onnxruntime {version}")
