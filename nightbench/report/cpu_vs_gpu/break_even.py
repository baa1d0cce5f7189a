"""Where the faster device changes along a series. Nothing is said of sizes beyond those measured."""

import itertools
from collections.abc import Sequence
from typing import Literal, NamedTuple

Winner = Literal["CPU", "GPU", "too close", "not compared"]
_Winners = Sequence[tuple[float, Winner]]  # with each one's size
CLEAR_LEAD = 1.5  # what it takes to win without an interval


class SpeedUp(NamedTuple):
    """The CPU's time over the GPU's, with its 95% interval if there is one."""

    value: float
    low: float | None = None
    high: float | None = None


def winner(speed_up: SpeedUp | None) -> Winner:
    if speed_up is None:
        return "not compared"
    low, high = speed_up.low or speed_up.value / CLEAR_LEAD, speed_up.high or speed_up.value * CLEAR_LEAD
    return "GPU" if low > 1 else "CPU" if high < 1 else "too close"


def describe(winners: _Winners, parameter: str) -> str:
    sentences = [_finding(winners, parameter)]
    if close := _sizes(winners, "too close"):
        sentences.append(f"At {parameter} = {close} the two are too close to call.")
    if missing := _sizes(winners, "not compared"):
        sentences.append(f"At {parameter} = {missing} they were not compared.")
    return " ".join(sentences)


def _finding(winners: _Winners, parameter: str) -> str:
    decided = sorted((size, device) for size, device in winners if device in ("CPU", "GPU"))
    changes = [(before, after) for before, after in itertools.pairwise(decided) if before[1] != after[1]]
    if len(changes) == 1:
        (small, first), (large, second) = changes[0]
        return (
            f"The break-even lies between {parameter} = {small}, where the {first} is faster, "
            f"and {parameter} = {large}, where the {second} is."
        )
    if changes:
        places = ", ".join(f"between {small} and {large}" for (small, _), (large, _) in changes)
        return (
            f"There is no single break-even: the order flips {len(changes)} times in {parameter}, {places}."
        )
    for device in ("CPU", "GPU"):
        if won := _sizes(winners, device):
            if len(winners) == 1:
                return f"The {device} is faster at {parameter} = {won}. One size gives no break-even."
            everywhere = all(found == device for _, found in winners)
            where = "every measured size, " if everywhere else ""
            return f"No break-even was found: the {device} is faster at {where}{parameter} = {won}."
    return "No break-even was found: no size has a clear winner."


def _sizes(winners: _Winners, outcome: str) -> str:
    return ", ".join(str(size) for size, found in sorted(winners) if found == outcome)
