"""A timed call, and the state that it starts from, whichever timer is used."""

import functools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import torch

from ...method import Method
from .. import current_impl
from ..launches.log import LaunchLog
from .cooldown import Cooldown
from .monitor import CpuMonitor, gpu_monitor

_FLUSH_ROW = 4096


@dataclass(frozen=True, eq=False)
class Call:
    """One implementation bound to one copy of its inputs."""

    name: str
    run: Callable[[], object]
    setup: Callable[[], object] | None = None  # untimed, before each run: a forward pass, or restoring inputs
    on_cpu: bool = False  # so there is no GPU work to wait for
    # Untimed. It is told whether no call since can have overwritten the result, and what a replay writes to.
    check: Callable[[bool, object], None] | None = None

    def once(self) -> None:
        if self.setup:
            self.setup()
        self.run()


@functools.cache
def _flush_buffer(device_index: int) -> torch.Tensor:
    cache_bytes = torch.cuda.get_device_properties(device_index).L2_cache_size
    return torch.zeros(2 * cache_bytes // (8 * _FLUSH_ROW), _FLUSH_ROW, dtype=torch.float64, device="cuda")


def gpu_uuid() -> str:
    return f"GPU-{torch.cuda.get_device_properties(torch.cuda.current_device()).uuid}"


class Harness:
    """The CPU's harness: there is no cache to flush and no queue to wait for."""

    on_gpu = False
    checks_each_call = True
    note: str | None = None

    def __init__(self, method: Method) -> None:
        self.method = method
        self.cooldown = Cooldown(CpuMonitor(), resting=False)
        self.kept_warm: set[str] = set()  # implementations that run once, untimed, before each timed call
        self.checking_s = 0.0
        self.launches = LaunchLog()

    def synchronise(self) -> None:
        pass

    def mark(self) -> None:
        """Put a kernel in the trace that separates one call's work from what follows."""

    def flush(self) -> None:
        """Leave the cache as the method asks. This marks the trace too."""

    def untimed_before(self, call: Call) -> bool:
        return bool(call.setup or self.keeps_warm(call))

    def stage(self, call: Call, *, fenced: bool = False) -> None:
        """Queue all that comes before a timed run. Fences keep the call's other streams between the marks."""
        if self.untimed_before(call):
            self.mark()
            if fenced:
                self.synchronise()
            if self.keeps_warm(call):
                call.once()
            if call.setup:
                call.setup()
            if fenced:
                self.synchronise()
        self.flush()

    def steps(self, calls: Sequence[Call]) -> Iterator[Call]:
        """Rest the device, yield a call for a timer to stage and run, and wait for the device."""
        for call in calls:
            self.cooldown.rest()
            began = time.perf_counter()
            current_impl.report(call.name)
            yield call
            self.synchronise()
            self.cooldown.worked(began)
            if self.checks_each_call:
                self.check([call], {})
        current_impl.report(None)

    def check(self, calls: Sequence[Call], returned: Mapping[Call, object]) -> None:
        """Check the results that these calls have left."""
        began, latest = time.perf_counter(), {call.name: call for call in calls}
        for call in dict.fromkeys(calls):
            if call.check:
                current_impl.report(call.name)
                intact = call is (latest[call.name] if call in returned else calls[-1])
                call.check(intact, returned.get(call))
        self.checking_s += time.perf_counter() - began

    def keeps_warm(self, call: Call) -> bool:
        return call.name in self.kept_warm or (self.on_gpu and self.method.cache == "warm")


class GpuHarness(Harness):
    on_gpu = True
    # After a check's kernels the next call takes 0.4 us longer, although the flush comes between them.
    checks_each_call = False

    def __init__(self, method: Method) -> None:
        super().__init__(method)
        card = gpu_monitor(gpu_uuid())
        self.cooldown = Cooldown(card, resting=method.regime == "burst")
        if not card.available:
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


def harness_for(device: str, method: Method) -> Harness:
    return GpuHarness(method) if device == "cuda" else Harness(method)
