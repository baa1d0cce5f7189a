"""The host's clock around one call, and on a GPU around the wait for it too."""

import time
from collections.abc import Sequence

from ..harness import Call
from .base import Timer


class Wall(Timer):
    name = "wall"

    def time(self, calls: Sequence[Call]) -> list[float]:
        return [self._time(call) for call in self.harness.steps(calls)]

    def _time(self, call: Call) -> float:
        self.harness.stage(call)
        self.harness.synchronise()
        began = time.perf_counter_ns()
        call.run()
        if not call.on_cpu:
            self.harness.synchronise()
        return max(1, time.perf_counter_ns() - began) / 1e3
