"""The check for cached results, on a simulated core that another process shares."""

import random

from nightbench.worker.check import new_data

SLICE_US = 4000


class SharedCore:
    """A wall timer. A call is its own length, and waits a slice whenever its process has used one up."""

    name = "wall"

    def __init__(self, used_us):
        self._used_us = used_us

    def time(self, calls):
        times = []
        for length_us in calls:
            lost, self._used_us = divmod(self._used_us + length_us, SLICE_US)
            times.append(length_us + lost * SLICE_US)
        return times


def test_time_slices_pass_for_no_cache_and_hide_none(monkeypatch):
    rng = random.Random(0)
    monkeypatch.setattr(new_data.random, "SystemRandom", lambda: rng)
    for length_us in range(1000, 6000, 3):
        assert not new_data._slower(length_us, length_us, SharedCore(rng.uniform(0, SLICE_US))), length_us
        assert new_data._slower(length_us, 20, SharedCore(rng.uniform(0, SLICE_US))), length_us
