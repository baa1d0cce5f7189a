"""Reads a compiled Triton kernel from the files that its cache holds."""

import functools
import hashlib
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_INSTRUCTION_BYTES = 16  # from Volta on
# Bank 0 holds the arguments. The other banks hold constants that the compiler moved out of the code.
_CODE = re.compile(rb"\.text\.|\.nv\.constant[1-9]")
_ACCESS = re.compile(r"\b(ld|st)\.global(?:\.[\w:]+)*?(?:\.v(\d))?\.[bfsu](\d+)\s")
_ASYNC_COPY = re.compile(r"\bcp\.async\.c[ag]\.shared\.global\S*\s+\[[^]]*\],\s*\[[^]]*\],\s*(\w+)")
# Of a matrix instruction's types, the accumulator's comes first.
_SUM = re.compile(r"\b(?:add|sub|fma|mma|wgmma\.mma_async)(?:\.\w+)*?\.(b?f16|f32|f64)(?:x2)?\b")

cubins: dict[str, Path] = {}  # by their hash, for `explain`


@functools.cache
def facts(cubin: Path) -> dict[str, Any]:
    """Fields of a `Launch`. Paths, line numbers and names lie in sections that the hash leaves out."""
    sections = [(name, data) for name, data in _sections(cubin.read_bytes()) if _CODE.match(name)]
    code_hash = hashlib.sha256(b"".join(sorted(data for _, data in sections))).hexdigest()[:16]
    cubins[code_hash] = cubin
    size = sum(len(data) for name, data in sections if name.startswith(b".text."))
    ptx = cubin.with_suffix(".ptx")
    found = _of_ptx(ptx.read_text()) if ptx.is_file() else {}
    return found | {"code_hash": code_hash, "instructions": size // _INSTRUCTION_BYTES}


def _of_ptx(ptx: str) -> dict[str, Any]:
    widths = {"ld": {8 * int(size, 0) for size in _ASYNC_COPY.findall(ptx)}, "st": set()}
    for kind, lanes, bits in set(_ACCESS.findall(ptx)):
        widths[kind].add(int(lanes or 1) * int(bits))
    sum_types = sorted(set(_SUM.findall(ptx)))
    return {"load_bits": sorted(widths["ld"]), "store_bits": sorted(widths["st"]), "sum_types": sum_types}


def _sections(elf: bytes) -> Iterator[tuple[bytes, bytes]]:
    """The name and the contents of each section of a 64-bit ELF file."""
    if not elf.startswith(b"\x7fELF\x02"):
        raise ValueError("it is no 64-bit ELF file")
    table, stride, count, of_names = struct.unpack_from("<Q10x3H", elf, 0x28)
    headers = [struct.unpack_from("<I20xQQ", elf, table + index * stride) for index in range(count)]
    names = headers[of_names][1]
    for name, start, size in headers:
        yield elf[names + name : elf.index(0, names + name)], elf[start : start + size]
