"""CUDA events, queued behind a blocking kernel so that the host's launch cost stays out."""

from collections.abc import Sequence

import torch

from ..harness import Call, Harness
from .base import Timer, Untimeable

_FIRST_BLOCK_CYCLES = 200_000  # about 0.1 ms
_MOST_BLOCK_CYCLES = 1_000_000_000


class Events(Timer):
    name = "events"

    def __init__(self, harness: Harness) -> None:
        super().__init__(harness)
        self._start, self._end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        self._block_cycles: dict[str, int] = {}

    def time(self, calls: Sequence[Call]) -> list[float]:
        return [self._time(call) for call in self.harness.steps(calls)]

    def _time(self, call: Call) -> float:
        cycles = self._block_cycles.get(call.name, _FIRST_BLOCK_CYCLES)
        while cycles <= _MOST_BLOCK_CYCLES:
            self.harness.stage(call)
            torch.cuda._sleep(cycles)
            self._start.record()
            call.run()
            self._end.record()
            queued_in_time = not self._start.query()
            self.harness.synchronise()
            if queued_in_time:
                self._block_cycles[call.name] = cycles
                return 1e3 * float(self._start.elapsed_time(self._end))
            cycles *= 2
        raise Untimeable(call.name, "the call waits for the GPU, so events would count host time; use cupti")
