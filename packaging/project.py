"""The project's name, version and Python metadata."""

import re
import sys
from pathlib import Path
from typing import Any

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

ROOT = Path(__file__).resolve().parent.parent


def _table() -> dict[str, Any]:
    table: dict[str, Any] = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    return table


def version() -> str:
    found = re.search(
        r"project\(onnxsat VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text("utf-8")
    )
    if found is None:
        raise RuntimeError("CMakeLists.txt does not state the project's version")
    return found[1]


def stem() -> str:
    return f"{_table()['name']}-{version()}"


def core_metadata() -> str:
    table = _table()
    lines = [
        "Metadata-Version: 2.2",
        f"Name: {table['name']}",
        f"Version: {version()}",
        f"Summary: {table['description']}",
        f"Requires-Python: {table['requires-python']}",
        *(f"Requires-Dist: {requirement}" for requirement in table["dependencies"]),
    ]
    for extra, requirements in table["optional-dependencies"].items():
        lines.append(f"Provides-Extra: {extra}")
        lines += [f'Requires-Dist: {needed}; extra == "{extra}"' for needed in requirements]
    return "\n".join(lines) + "\n"


def write_dist_info(parent: Path) -> Path:
    folder = parent / f"{stem()}.dist-info"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "METADATA").write_text(core_metadata(), "utf-8")
    scripts = "".join(f"{name} = {target}\n" for name, target in _table()["scripts"].items())
    (folder / "entry_points.txt").write_text(f"[console_scripts]\n{scripts}", "utf-8")
    return folder
