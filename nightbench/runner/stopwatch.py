"""Where a run's wall time goes."""

import os
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from ..records import Attempt, Phase


def _now() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


class Stopwatch:
    """Runs from the start of this process, since imports and Prefect's start are part of the wait."""

    def __init__(self) -> None:
        started_ticks = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[19])
        self._began = self._last = started_ticks / os.sysconf("SC_CLK_TCK")
        self._seconds: dict[str, float] = defaultdict(float)

    @property
    def total_s(self) -> float:
        return _now() - self._began

    @property
    def phases(self) -> list[Phase]:
        return [Phase(name=name, seconds=seconds) for name, seconds in self._seconds.items()]

    def lap(self, name: str) -> None:
        """Charge the time since the last lap to `name`."""
        self._last, before = _now(), self._last
        self._seconds[name] += self._last - before

    def lap_of_rows(self, attempts: Sequence[Attempt], devices: int) -> None:
        """Split the time since the last lap into checking, timing and what lay between the rows."""
        self.lap("load and store")
        for name, field in (("check", "check_s"), ("time", "timing_s")):
            seconds = sum(getattr(attempt, field) or 0 for attempt in attempts if not attempt.replaced)
            self._seconds[name] += seconds / devices
            self._seconds["load and store"] -= seconds / devices
