"""Host time, with the CPU standing in for a device that keeps up."""

import time

import pytest

from nightbench.method import Method
from nightbench.worker.timing.harness import Call, Harness
from nightbench.worker.timing.host_time import host_time


def test_a_call_is_host_bound_if_queueing_it_outlasts_its_device_time():
    call = Call("ours", lambda: time.sleep(0.001))
    slow, quick = (host_time(call, device_us, Harness(Method())) for device_us in (500, 60e6))
    assert (slow.bound, quick.bound) == (True, False)
    assert slow.call_us >= 1000 and slow.loop_us > 0


class SharedHost(Harness):
    """On a clock of its own, a launch takes 10 us, times the slowness of each burst in turn."""

    def __init__(self, patch, *slowness):
        super().__init__(Method())
        self.now, self.waits_s, self.bursts, self.slowness = 0, 0, 0, slowness
        patch.setattr(time, "perf_counter", lambda: self.now)

    def steps(self, calls):
        for call in calls:
            self.bursts += 1
            yield call

    def synchronise(self):
        self.now, self.waits_s = self.now + self.waits_s, 0

    def mark(self, launches=1):
        self.now += launches * 10e-6 * self.slowness[(self.bursts - 1) % len(self.slowness)]


@pytest.mark.parametrize("slowness", [(1,), (1.5,), (1.5, 1.5, 1), (1, 1.5)])
def test_the_quickest_burst_counts_and_the_loop_keeps_its_proportion(monkeypatch, slowness):
    host = SharedHost(monkeypatch, *slowness)
    found = host_time(Call("ours", lambda: host.mark(launches=4)), 20, host)
    assert found == pytest.approx((40 * min(slowness), True, 160 * min(slowness)))


@pytest.mark.parametrize(("device_us", "bursts"), [(30, 1), (15, 7)])
def test_one_burst_is_enough_if_a_slower_host_would_keep_up_too(monkeypatch, device_us, bursts):
    host = SharedHost(monkeypatch, 1)
    assert not host_time(Call("ours", host.mark), device_us, host).bound and host.bursts == bursts


def test_a_call_that_the_device_holds_up_keeps_that_proportion_too(monkeypatch):
    host = SharedHost(monkeypatch, 1)

    def queue():
        host.mark(launches=2)
        host.waits_s += 10e-6

    found = host_time(Call("ours", queue), 30, host)
    assert found == pytest.approx((30, False, 30 * 16 / 2))
