"""The stored `inputs_hash`: a summary of the timed inputs' values, and whether two are one workload.

A true hash would change with the random numbers that torch draws, and with the rounding of whatever made the
inputs. So this is a few statistics of each input, which are compared within their sampling error.
"""

import json
import math
from collections.abc import Sequence
from typing import NamedTuple

_FEWEST_TO_SAMPLE = 8


class Values(NamedTuple):
    """Of a sample of one input's finite values. A statistic is None where it says nothing of the workload."""

    size: int
    zeros: float | None = None  # their share
    rising: float | None = None  # the share that exceed the one before
    mean: float | None = None
    spread: float | None = None  # the mean distance from the mean


def same_inputs(one: str | None, other: str | None) -> bool:
    """Whether the values may come from one distribution. Nothing is known against a missing summary."""
    if one is None or other is None or one == other:
        return True
    ours, theirs = ([Values(*entry) for entry in json.loads(text)] for text in (one, other))
    return len(ours) == len(theirs) and not any(map(_differing, ours, theirs))


def encode(timed: Sequence[Values], under_another_seed: Sequence[Values]) -> str:
    others = under_another_seed if len(under_another_seed) == len(timed) else timed
    rounded = [
        [size, *(x and float(f"{x:.3g}") for x in rest)] for size, *rest in map(_stable, timed, others)
    ]
    return json.dumps(rounded, separators=(",", ":"))


def _stable(timed: Values, other: Values) -> Values:
    """Without the statistics that a change of seed alone moves."""
    moved = _differing(timed, other)
    return Values(timed.size, None if "zeros" in moved else timed.zeros) if moved else timed


def _differing(a: Values, b: Values) -> list[str]:
    size = min(a.size, b.size)
    # A few numbers are no sample: they are settings, such as a length, and have to match.
    error = 1 / math.sqrt(size) if size >= _FEWEST_TO_SAMPLE else 0
    spread = max(a.spread or 0, b.spread or 0)
    rounding = 0.02 * max(abs(a.mean or 0), abs(b.mean or 0))
    allowed = {
        "zeros": 0.05 + 3 * error,
        "rising": 0.05 + 3 * error,
        "mean": rounding + spread * (0.25 * bool(error) + 8 * error),
        "spread": spread * (1 - 0.98 * math.exp(-0.4 * bool(error) - 6 * error)),
    }
    pairs = ((name, getattr(a, name), getattr(b, name)) for name in allowed)
    return [name for name, x, y in pairs if x is not None and y is not None and abs(x - y) > allowed[name]]
