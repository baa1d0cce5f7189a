"""The state that every timed call starts from, whichever timer watches it."""

from __future__ import annotations

import functools
import time
from collections.abc import Iterator, Sequence

import torch

from ...method import Method
from .. import blame
from .call import Call
from .pace import Pace
from .watch import CpuWatch, watch

_FLUSH_ROW = 4096


@functools.cache
def _flush_buffer(device_index: int) -> torch.Tensor:
    cache_bytes = torch.cuda.get_device_properties(device_index).L2_cache_size
    return torch.zeros(2 * cache_bytes // (8 * _FLUSH_ROW), _FLUSH_ROW, dtype=torch.float64, device="cuda")


def gpu_uuid() -> str:
    return f"GPU-{torch.cuda.get_device_properties(torch.cuda.current_device()).uuid}"


class Rig:
    """The CPU's rig: there is no cache to flush and no queue to wait for."""

    on_gpu = False
    note: str | None = None

    def __init__(self, method: Method) -> None:
        self.method = method
        self.pace = Pace(CpuWatch(), resting=False)
        self.lead_calls: dict[str, int] = {}  # untimed calls before each timed one, by implementation

    def synchronise(self) -> None:
        pass

    def mark(self) -> None:
        """Put a kernel in the trace that separates one call's work from what follows."""

    def flush(self) -> None:
        """Leave the cache as the method asks. This marks the trace too."""

    def untimed_before(self, call: Call) -> bool:
        return bool(call.setup or self._lead(call))

    def stage(self, call: Call, *, fenced: bool = False) -> None:
        """Queue all that comes before a timed run. Fences keep the call's other streams between the marks."""
        if self.untimed_before(call):
            self.mark()
            if fenced:
                self.synchronise()
            for _ in range(self._lead(call)):
                call.once()
            if call.setup:
                call.setup()
            if fenced:
                self.synchronise()
        self.flush()

    def steps(self, calls: Sequence[Call]) -> Iterator[Call]:
        """Yield each call for a timer to stage and run, then wait for the device and rest it."""
        for call in calls:
            began = time.perf_counter()
            blame.running(call.name)
            yield call
            self.synchronise()
            self.pace.worked(began)
        blame.running(None)

    def _lead(self, call: Call) -> int:
        return self.lead_calls.get(call.name, int(self.on_gpu and self.method.cache == "warm"))


class GpuRig(Rig):
    on_gpu = True

    def __init__(self, method: Method) -> None:
        super().__init__(method)
        card = watch(gpu_uuid())
        self.pace = Pace(card, resting=method.regime == "burst")
        if card.blind:
            self.note = "NVML is not available to the worker, so clocks and neighbours were not watched"
        self._buffer = _flush_buffer(torch.cuda.current_device())
        self._sums = self._buffer.new_empty(len(self._buffer))
        self._one_row, self._one_sum = self._buffer[:1], self._sums[:1]

    def synchronise(self) -> None:
        torch._C._cuda_synchronize()  # The public wrapper's device switching costs as much as a launch.

    def mark(self) -> None:
        torch.nansum(self._one_row, 1, out=self._one_sum)

    def flush(self) -> None:
        # Reading evicts without leaving dirty lines, whose write-back the timed kernel would pay for.
        # A float64 nansum does it in one kernel, under a name that benchmarks do not launch.
        if self.method.cache == "cold":
            torch.nansum(self._buffer, 1, out=self._sums)
        else:
            self.mark()


def rig_for(device: str, method: Method) -> Rig:
    return GpuRig(method) if device == "cuda" else Rig(method)
