"""Compares the code that Triton made of a kernel, at each stage."""

import difflib
import re
from collections import Counter
from pathlib import Path

STAGES = ("ttgir", "ptx", "sass")

# Paths, line numbers and addresses, which differ where the code does not.
_PLACES = {
    "ttgir": re.compile(r"^#loc.*| loc\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)", re.MULTILINE),
    "ptx": re.compile(
        r"^\s*\.section\s+\.debug(?s:.*)|//.*|^\s*\.(?:loc|file)\s.*|^\$L__tmp\d+:", re.MULTILINE
    ),
    "sass": re.compile(r"/\*[0-9a-f]{4,}\*/|//.*"),
}
_INSTRUCTION = re.compile(r"^\s*(?:@!?U?P\w+\s+)?([A-Z][A-Z0-9_]+)([\w.]*)[^;]*;", re.MULTILINE)
_WIDTH = re.compile(r"\.(?:[US]8|[US]16|64|128|256)\b")
_ACCESSES = ("LD", "ST")


def without_places(text: str, stage: str) -> str:
    lines = (line.rstrip() for line in _PLACES[stage].sub("", text).splitlines())
    return "".join(f"{line}\n" for line in lines if line)


def instruction_mix(sass: str) -> dict[str, int]:
    """How often each opcode stands in the code, not how often it runs. Loads and stores keep their width."""
    found = Counter(
        opcode + ("".join(_WIDTH.findall(rest)) if opcode.startswith(_ACCESSES) else "")
        for opcode, rest in _INSTRUCTION.findall(without_places(sass, "sass"))
    )
    del found["NOP"]  # padding
    return dict(found.most_common())


def write_diff(a: Path, b: Path, file: Path) -> bool:
    """False, with nothing written, if the two are the same."""
    old, new = (each.read_text().splitlines(keepends=True) for each in (a, b))
    if old != new:
        file.write_text("".join(difflib.unified_diff(old, new, f"a/{a.name}", f"b/{b.name}")))
    return old != new
