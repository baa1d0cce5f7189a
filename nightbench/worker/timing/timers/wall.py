"""The host's clock around one call, and on a GPU around the wait for it too."""

from __future__ import annotations

import time
from collections.abc import Sequence

from ..call import Call
from .base import Timer


class Wall(Timer):
    name = "wall"

    def time(self, calls: Sequence[Call]) -> list[float]:
        return [self._time(call) for call in self.rig.steps(calls)]

    def _time(self, call: Call) -> float:
        self.rig.stage(call)
        self.rig.synchronise()
        began = time.perf_counter_ns()
        call.run()
        if not call.on_cpu:
            self.rig.synchronise()
        return max(1, time.perf_counter_ns() - began) / 1e3
