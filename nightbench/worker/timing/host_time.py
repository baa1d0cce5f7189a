"""What a call costs a Python loop.

A core is up to 1.5 times slower while its sibling is busy, for milliseconds or for a whole night. So the
quickest burst counts, and a fixed loop of launches beside each burst tells how fast the host was.
"""

import statistics
import time
from typing import NamedTuple

from .harness import Call, Harness

_BURST_US, _MOST_CALLS, _BURSTS = 1500, 50, 7
_KEEPS_UP = 1.1  # times the device time
_LOOP_LAUNCHES = 16  # An empty loop would not do: it slows by 1.9 when a launch slows by 1.45.


class HostTime(NamedTuple):
    call_us: float  # the wall time per call of back-to-back calls, with one final wait
    bound: bool  # The host sets that pace.
    loop_us: float  # what the fixed loop takes on a host that needs `call_us` to queue the call


def host_time(call: Call, device_us: float, harness: Harness) -> HostTime:
    """The caller detaches the profiler first."""
    # A call with a setup cannot run back to back, so it is timed singly.
    count = 1 if call.setup else max(1, min(int(_BURST_US / device_us), _MOST_CALLS))
    queued_us, done_us, loop_over_call = [], [], []
    for _ in harness.steps([call] * (_BURSTS if device_us < _BURST_US else 1)):
        if call.setup:
            call.setup()
        before_us = _loop_us(harness)
        began = time.perf_counter()
        for _ in range(count):
            call.run()
        queued_us.append(1e6 * (time.perf_counter() - began) / count)
        harness.synchronise()
        done_us.append(1e6 * (time.perf_counter() - began) / count)
        loop_over_call.append((before_us + _loop_us(harness)) / 2 / queued_us[-1])
        if queued_us[-1] < device_us / 2 and done_us[-1] < _KEEPS_UP * device_us:
            break  # The device sets the pace, on a slower host too.
    return HostTime(
        min(done_us), min(queued_us) > device_us, min(done_us) * statistics.median(loop_over_call)
    )


def _loop_us(harness: Harness) -> float:
    harness.mark()  # The first launch after a rest takes longer.
    harness.synchronise()
    began = time.perf_counter()
    for _ in range(_LOOP_LAUNCHES):
        harness.mark()
    queued_us = 1e6 * (time.perf_counter() - began)
    harness.synchronise()
    return queued_us
