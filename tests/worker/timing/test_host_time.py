"""Host time, with the CPU standing in for a device that keeps up."""

import time

from nightbench.method import Method
from nightbench.worker.timing.harness import Call, Harness
from nightbench.worker.timing.host_time import host_time


def test_a_call_is_host_bound_if_queueing_it_outlasts_its_device_time():
    call = Call("ours", lambda: time.sleep(0.001))
    slow, quick = (host_time(call, device_us, Harness(Method())) for device_us in (500, 60e6))
    assert (slow.bound, quick.bound) == (True, False)
    assert slow.call_us >= 1000 and slow.loop_us > 0
