"""What a call costs a Python loop."""

import statistics
import time
from typing import NamedTuple

from .harness import Call, Harness

_BURST_US, _MOST_CALLS, _BURSTS = 1500, 50, 5
_AGREEING = 1.02
_LOOP_STEPS = 3000


class HostTime(NamedTuple):
    call_us: float  # the wall time per call of back-to-back calls, with one final wait
    bound: bool  # The host sets that pace.
    loop_us: float  # of a fixed Python loop in between, since a core is slower while its sibling is busy


def host_time(call: Call, device_us: float, harness: Harness) -> HostTime:
    """The caller detaches the profiler first."""
    # A call with a setup cannot run back to back, so it is timed singly.
    count = 1 if call.setup else max(1, min(int(_BURST_US / device_us), _MOST_CALLS))
    queued_us, done_us, loop_us = [], [], []
    for _ in harness.steps([call] * (_BURSTS if device_us < _BURST_US else 1)):
        if call.setup:
            call.setup()
        harness.synchronise()
        began = time.perf_counter()
        for _ in range(count):
            call.run()
        queued_us.append(1e6 * (time.perf_counter() - began) / count)
        harness.synchronise()
        done_us.append(1e6 * (time.perf_counter() - began) / count)
        loop_us.append(_loop_us())
        if len(done_us) > _BURSTS / 2 and max(done_us) < _AGREEING * min(done_us):
            break  # The rest could not move the median out from among these.
    bound = statistics.median(queued_us) > device_us
    return HostTime(statistics.median(done_us), bound, statistics.median(loop_us))


def _loop_us() -> float:
    began = time.perf_counter()
    for _ in range(_LOOP_STEPS):
        pass
    return 1e6 * (time.perf_counter() - began)
