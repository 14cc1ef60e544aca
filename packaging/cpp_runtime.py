"""Makes a bundle's libstdc++ a private library, with its own name and symbol versions.

manylinux counts every need for a version called GLIBCXX_ or CXXABI_ as a need of the system, even
if the wheel carries the library that has it. The bundled libraries come built against a recent
libstdc++, so they cannot link it statically, as manylinux's own compilers do.
"""

import re
import sys
from pathlib import Path

from bundle import libraries_within, run_tool

USUAL_NAME, OWN_NAME = "libstdc++.so.6", "libstdc++-onnxsat.so.6"
# Each is as long as the one that it replaces, so that nothing moves in the file.
OWN_PREFIXES = {b"GLIBCXX_": b"OURSCXX_", b"CXXABI_": b"OURABI_"}


def _elf_hash(name: bytes) -> bytes:
    value = 0
    for byte in name:
        value = (value << 4) + byte
        value = (value ^ (value >> 24 & 0xF0)) & 0x0FFFFFFF
    return value.to_bytes(4, sys.byteorder)


def _sections(binary: Path) -> dict[str, slice]:
    table = run_tool("readelf", "--section-headers", "--wide", binary)
    rows = re.findall(r"\] (\.\S+) +\S+ +\w+ (\w+) (\w+) ", table)
    return {name: slice(int(at, 16), int(at, 16) + int(size, 16)) for name, at, size in rows}


def _rename_versions(binary: Path) -> None:
    """A version is its name in the string table, and that name's hash where it is listed."""
    data, sections = bytearray(binary.read_bytes()), _sections(binary)
    strings = bytes(data[sections[".dynstr"]]).split(b"\0")
    hashes = {}
    for position, name in enumerate(strings):
        for usual, own in OWN_PREFIXES.items():
            if name.startswith(usual):
                strings[position] = own + name.removeprefix(usual)
                hashes[_elf_hash(name)] = _elf_hash(strings[position])
    data[sections[".dynstr"]] = b"\0".join(strings)
    for listing in (".gnu.version_r", ".gnu.version_d"):
        place = sections.get(listing, slice(0, 0))
        for at in range(place.start, place.stop, 4):
            word = bytes(data[at : at + 4])
            data[at : at + 4] = hashes.get(word, word)
    binary.write_bytes(data)


def make_private(bundle: Path) -> None:
    """Not for a bundle that other C++ programs link to, since they bring the usual one."""
    library = (bundle / "lib" / USUAL_NAME).rename(bundle / "lib" / OWN_NAME)
    _rename_versions(library)
    run_tool("patchelf", "--set-soname", OWN_NAME, library)
    for binary in (*bundle.glob("bin/*"), *bundle.glob("lib/*")):
        if USUAL_NAME in run_tool("patchelf", "--print-needed", binary).split():
            _rename_versions(binary)
            run_tool("patchelf", "--replace-needed", USUAL_NAME, OWN_NAME, binary)
    program = bundle / "bin" / "onnxsat"
    libraries_within(program, bundle)
    # Every symbol is bound now, so that one which no longer resolves cannot fail later.
    run_tool("env", "LD_BIND_NOW=1", program, "--version")
