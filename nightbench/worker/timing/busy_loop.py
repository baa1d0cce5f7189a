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
_GRAPH_US = 1000  # Shorter calls are replayed from a graph this long, since Python may not keep up.
_MOST_CALLS_A_GRAPH = 100
_BATCH_S = 0.01  # between two waits for the card


class BusyLoop:
    def __init__(self, call: Call, time_us: float, harness: Harness) -> None:
        self._name, self._harness = call.name, harness
        self._launch: Callable[[], object] = call.once
        self.note: str | None = None
        if time_us < _GRAPH_US:
            self._capture(call, min(int(_GRAPH_US / time_us), _MOST_CALLS_A_GRAPH))
        # Measured, since `time_us` leaves out the call's setup and the host.
        self._launches_a_batch = max(1, int(_BATCH_S / min(self._batches(1, _BATCH_S))))

    def heat(self) -> None:
        """Run until the clock has settled.

        An H200's clock dips by up to a fifth 0.8 s after work resumes, and less at each later second.
        The length is random, so that the later dips do not fall on the same side in every row.
        """
        self.run(random.SystemRandom().uniform(*_HEAT_S))  # The shared generator is seeded for the inputs.

    def run(self, seconds: float) -> None:
        self._batches(self._launches_a_batch, seconds)

    def _batches(self, launches: int, seconds: float) -> list[float]:
        """Launch and wait, until `seconds` have passed. It gives each batch's time."""
        current_impl.report(self._name)
        times_s: list[float] = []
        while sum(times_s) < seconds:
            began = time.perf_counter()
            for _ in range(launches):
                self._launch()
            self._harness.synchronise()
            times_s.append(time.perf_counter() - began)
        return times_s

    def _capture(self, call: Call, count: int) -> None:
        def calls() -> None:
            for _ in range(count):
                call.once()

        current_impl.report(call.name)
        try:
            self._launch = graphs.capture(calls).replay
        except graphs.NotCapturable:
            self.note = f"the card may idle between calls of {call.name}, which a CUDA graph cannot capture"
