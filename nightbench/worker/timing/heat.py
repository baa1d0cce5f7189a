"""Loads the card until its times are steady, before `sustained` sampling."""

import statistics
import time
from collections.abc import Callable, Sequence

_WINDOW_S, _STEADY = 0.25, 0.01
_LEAST_S, _MOST_S = 2.0, 10.0
_STAYS_HOT_S = 5.0  # enough to sample one row and check the next

_hot_until = 0.0


def heat(run_for: Callable[[float], Sequence[float]]) -> bool:
    """Whether two windows in a row came to agree. A cool card must work for longer, as it drifts slowly."""
    global _hot_until
    began, levels = time.perf_counter(), []
    least_s = 0 if began < _hot_until else _LEAST_S
    while time.perf_counter() < began + _MOST_S:
        levels.append(statistics.fmean(run_for(_WINDOW_S)))
        steady = len(levels) > 1 and abs(levels[-1] / levels[-2] - 1) < _STEADY
        if steady and time.perf_counter() > began + least_s:
            _hot_until = time.perf_counter() + _STAYS_HOT_S
            return True
    return False
