"""Runs one implementation flat out, for `sustained`.

At the power cap the clock depends on what a kernel draws. Sides that alternated call by call would share one
clock, which hides that, so each runs alone before its timed call.
"""

import random
import time
from collections.abc import Callable

from .. import current_impl
from . import graphs
from .harness import Call, Harness

TURN_S = 0.1  # The clock follows a change of load within about this long.
_HEAT_S = (1.5, 2.5)
_REPLAYED_BELOW_US = 1000  # A Python loop may leave the card idle between shorter calls.
_GRAPH_US, _MOST_CALLS_A_GRAPH = 1000, 100
_QUEUED_S = 0.01  # between two waits for the card


class Load:
    def __init__(self, call: Call, time_us: float, harness: Harness) -> None:
        self._name, self._harness = call.name, harness
        self._launch: Callable[[], object] = call.once
        self.note: str | None = None
        if time_us < _REPLAYED_BELOW_US:
            self._capture(call, min(int(_GRAPH_US / time_us), _MOST_CALLS_A_GRAPH))
        self._launches = 1
        self._launches = max(1, int(_QUEUED_S / min(self.run(_QUEUED_S))))

    def heat(self) -> None:
        """After a pause an H200's clock dips at 0.8 s, by up to a fifth, and less at each second after that.

        So wait out the first dip, and for a random time, or the others would fall on one side in every row.
        """
        self.run(random.SystemRandom().uniform(*_HEAT_S))  # The shared generator is seeded for the inputs.

    def run(self, seconds: float) -> list[float]:
        """For at least that long. It gives the seconds of each equal part of the work."""
        current_impl.report(self._name)
        parts_s: list[float] = []
        while sum(parts_s) < seconds:
            began = time.perf_counter()
            for _ in range(self._launches):
                self._launch()
            self._harness.synchronise()
            parts_s.append(time.perf_counter() - began)
        return parts_s

    def _capture(self, call: Call, count: int) -> None:
        def calls() -> None:
            for _ in range(count):
                call.once()

        current_impl.report(call.name)
        try:
            self._launch = graphs.capture(calls).replay
        except graphs.NotCapturable:
            self.note = f"the card may idle between calls of {call.name}, which a CUDA graph cannot capture"
