"""A CUDA graph of the flush and the call, with timing events inside it."""

from collections.abc import Sequence

import torch

from ..graphs import NotCapturable, capture
from ..harness import Call, Harness
from .base import Timer, Untimeable


class CudaGraph(Timer):
    name = "cudagraph"

    def __init__(self, harness: Harness) -> None:
        super().__init__(harness)
        self._start, self._end = (torch.cuda.Event(enable_timing=True, external=True) for _ in range(2))
        self._graphs: dict[Call, torch.cuda.CUDAGraph] = {}

    def time(self, calls: Sequence[Call]) -> list[float]:
        return [self._time(call) for call in self.harness.steps(calls)]

    def _time(self, call: Call) -> float:
        if call not in self._graphs:
            try:
                self._graphs[call] = capture(lambda: self._run(call))
            except NotCapturable as error:
                raise Untimeable(call.name, f"the call cannot be captured in a CUDA graph: {error}") from None
        self._graphs[call].replay()
        self.harness.synchronise()
        return 1e3 * float(self._start.elapsed_time(self._end))

    def _run(self, call: Call) -> None:
        self.harness.stage(call)
        self._start.record()
        self.returned[call] = call.run()
        self._end.record()
