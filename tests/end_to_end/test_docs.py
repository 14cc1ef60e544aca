"""The commands and the Python that the manual shows do run, and its links and options exist."""

import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

from bench.program import PROGRAM, ROOT
from tests.end_to_end.test_optimize import EXAMPLE, optimize, run

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# CI runs these as steps of its own, or in test_distributions.py.
RUN_ELSEWHERE = re.compile(r"\./dev (?!run)|cmake |pip |tar ")


def blocks(language):
    return [
        pytest.param(block, id=f"{page.name}:{number}")
        for page in PAGES
        for number, block in enumerate(re.findall(rf"(?ms)^```{language}\n(.*?)^```", text(page)))
    ]


def text(page):
    return page.read_text("utf-8")


def commands():
    in_blocks = [block.values[0] for block in blocks("sh")]
    in_tables = re.findall(r"\| `(onnxsat [^`]*)` \|", text(PAGES[0]))
    for script in in_blocks + in_tables:
        lines = [line for line in script.splitlines() if not RUN_ELSEWHERE.match(line)]
        if lines:
            script = "\n".join(lines).replace("./dev run", "onnxsat")
            marks = [pytest.mark.slow] if "calibrate" in script else []
            yield pytest.param(script, id=lines[0][:50], marks=marks)


@pytest.fixture
def in_a_readers_folder(tmp_path):
    """Runs a command beside the files that the manual takes for granted."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "zoo").mkdir()
    optimize(EXAMPLE, tmp_path / "in.onnx", "--disable=all")
    for name in ("model", "before", "after", "zoo/model"):
        shutil.copy(tmp_path / "in.onnx", tmp_path / f"{name}.onnx")
    np.savez(tmp_path / "sample.npz", image=np.ones((2, 2, 16, 16), np.float32))
    environment = os.environ | {
        "PATH": f"{PROGRAM.parent}:{os.environ['PATH']}",
        "PYTHONPATH": str(ROOT / "python"),
        "ONNXSAT_PROGRAM": str(PROGRAM),
    }
    return lambda *command: subprocess.run(
        command, cwd=tmp_path, env=environment, capture_output=True, text=True
    )


@pytest.mark.parametrize("script", list(commands()))
def test_commands_succeed(script, in_a_readers_folder):
    done = in_a_readers_folder("bash", "-ec", script)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("session", blocks("console"))
def test_sessions_print_what_is_shown(session, in_a_readers_folder):
    lines = session.splitlines()
    script = "\n".join(line[2:] for line in lines if line.startswith("$ "))
    shown = [line for line in lines if not line.startswith("$ ")]
    assert in_a_readers_folder("bash", "-c", script).stdout.splitlines() == shown


@pytest.mark.parametrize("program", blocks("python"))
def test_python_runs(program, in_a_readers_folder, tmp_path):
    (tmp_path / "shown.py").write_text(f"import onnxsat\n{program}")
    done = in_a_readers_folder(sys.executable, "shown.py")
    assert done.returncode == 0, done.stderr


def test_every_option_is_in_the_manual():
    manual = "".join(map(text, PAGES))
    names = re.findall(r"(?m)^  ([a-z]+) ", run("--help").stdout)
    assert "optimize" in names
    options = {word for name in names for word in re.findall(r"--[a-z-]+", run(name, "-h").stdout)}
    assert [option for option in sorted(options) if option not in manual] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([\w./-]*)(?:#([\w-]+))?\)", text(page)):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", text(target))
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
