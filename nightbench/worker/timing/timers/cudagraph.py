"""A CUDA graph of the flush and the call, with timing events inside it."""

from collections.abc import Sequence

import torch

from ..harness import Call, Harness
from .base import Timer, Untimeable


class CudaGraph(Timer):
    name = "cudagraph"

    def __init__(self, harness: Harness) -> None:
        super().__init__(harness)
        self._start, self._end = (torch.cuda.Event(enable_timing=True, external=True) for _ in range(2))
        self._stream = torch.cuda.Stream()
        self._graphs: dict[tuple[Call, int | None], torch.cuda.CUDAGraph] = {}

    def time(self, calls: Sequence[Call]) -> list[float]:
        return [self._time(call) for call in self.harness.steps(calls)]

    def _time(self, call: Call) -> float:
        key = (call, self.harness.lead_calls.get(call.name))
        if key not in self._graphs:
            self._graphs[key] = self._capture(call)
        self._graphs[key].replay()
        self.harness.synchronise()
        return 1e3 * float(self._start.elapsed_time(self._end))

    def _capture(self, call: Call) -> torch.cuda.CUDAGraph:
        graph = torch.cuda.CUDAGraph()
        self.harness.synchronise()
        with torch.cuda.stream(self._stream):
            self.harness.stage(call)
            call.run()  # Libraries set up their workspace for a new stream, which a capture forbids.
            self.harness.synchronise()
            try:
                graph.capture_begin()
                try:
                    self.harness.stage(call)
                    self._start.record()
                    self.returned[call] = call.run()
                    self._end.record()
                finally:
                    graph.capture_end()
            except RuntimeError as error:
                cause = str(error.__context__ or error).splitlines()[0]
                raise Untimeable(call.name, f"the call cannot be captured in a CUDA graph: {cause}") from None
        return graph
