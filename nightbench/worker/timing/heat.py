"""Loads the card until its times are steady, before `sustained` sampling."""

import statistics
import time
from collections.abc import Callable, Sequence

_WINDOW_S, _STEADY = 0.5, 0.01
_LEAST_S, _MOST_S = 2.0, 10.0
_STAYS_HOT_S = 5.0  # enough to sample one row and check the next

_hot_until = 0.0


def heat(time_calls: Callable[[], Sequence[float]]) -> bool:
    """Whether two windows in a row came to agree. A cool card must work for longer, as it drifts slowly."""
    global _hot_until
    began, levels = time.perf_counter(), []
    least_s = 0 if began < _hot_until else _LEAST_S
    while (now := time.perf_counter()) < began + _MOST_S:
        window: list[float] = []
        while time.perf_counter() < now + _WINDOW_S:
            window += time_calls()
        levels.append(statistics.fmean(window))
        steady = len(levels) > 1 and abs(levels[-1] / levels[-2] - 1) < _STEADY
        if steady and time.perf_counter() > began + least_s:
            _hot_until = time.perf_counter() + _STAYS_HOT_S
            return True
    return False
