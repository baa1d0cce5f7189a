"""Reading machine code for what ptxas can do to wgmma."""

import re

_INSTRUCTION = re.compile(r"/\*([0-9a-f]{4,})\*/\s+(@!?U?P\w+ )?([A-Z][\w.]*) *([^;]*);")
_NO_RESULT = ("ST", "RED", "BAR", "BRX", "R2UR", "R2P", "WARPSYNC", "NANOSLEEP", "CCTL", "LDGSTS")


def is_serialised(code):
    """When ptxas serialises wgmma, every one of them signals the scoreboard."""
    return all("gsb0" in line for line in re.findall(r"[HQ]GMMA.*", code))


def _written(opcode, operands):
    result = re.match(r"(?:U?P\w+, )?R(\d+)\b", operands)
    if not result or opcode.startswith(_NO_RESULT) or "SETP" in opcode:
        return set()
    if columns := re.match(r".GMMA\.64x(\d+)", opcode):
        count = int(columns[1]) // 2
    elif opcode.endswith(".4") or ".128" in opcode:
        count = 4
    else:
        count = 2 if opcode.endswith(".2") or opcode == "CS2R" or re.search(r"\.(64|WIDE)", opcode) else 1
    return set(range(int(result[1]), int(result[1]) + count))


def overwritten_operands(code):
    """The addresses of instructions that write a register which a wgmma in flight has as its left operand.

    ptxas before 13.3 is reported to do so: https://github.com/triton-lang/triton/issues/9433. Every path is
    followed, with the registers of each group of wgmma that has not been waited for. The last group is open.
    """
    program = {int(at, 16): rest for at, *rest in _INSTRUCTION.findall(code)}
    found, seen, paths = set(), set(), [(0, (frozenset(),))]
    while paths:
        at, groups = state = paths.pop()
        if at not in program or state in seen:
            continue
        seen.add(state)
        guard, opcode, operands = program[at]
        if not all(map(_written(opcode, operands).isdisjoint, groups)):
            found.add(at)
        if "GMMA" in opcode:
            if left := re.match(r"R\d+, R(\d+), gdesc", operands):
                groups = (*groups[:-1], groups[-1].union(range(int(left[1]), int(left[1]) + 4)))
            if "gsb0" in operands:
                groups = (*groups[-8:], frozenset())
        elif opcode.startswith("WARPGROUP.DEPBAR"):
            groups = groups[-1 - int(operands.split(",")[1], 16) :]
        if opcode.startswith("BRA"):
            paths.append((int(operands.split()[-1], 16), groups))
        elif opcode.startswith("BRX"):  # Warps take their roles by a table, with nothing in flight.
            paths += [(target, groups) for target in program]
        if guard or "," in operands or not opcode.startswith(("BRA", "EXIT")):
            paths.append((at + 16, groups))
    return sorted(found)
