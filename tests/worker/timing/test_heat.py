"""Heating, on a clock that only the load moves."""

from types import SimpleNamespace

import pytest

from nightbench.worker.timing import heat


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=100.0)
    monkeypatch.setattr(heat, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    monkeypatch.setattr(heat, "_hot_until", 0.0)
    return clock


def heated(clock, time_us=lambda seconds: 10):
    began = clock.now

    def run_for(seconds):
        clock.now += seconds
        return [time_us(clock.now - began)]

    return heat.heat(run_for), clock.now - began


def test_a_card_stays_hot_from_one_row_to_the_next_but_not_through_a_pause(clock):
    assert heated(clock) == (True, 2.25)
    clock.now += 2
    assert heated(clock) == (True, 0.5)
    clock.now += 6
    assert heated(clock) == (True, 2.25)


def test_a_hot_card_still_waits_for_its_clock_to_settle(clock):
    heated(clock)
    assert heated(clock, lambda seconds: 10 + min(seconds, 1)) == (True, 1.25)


def test_times_that_keep_drifting_are_given_up_on_and_leave_no_credit(clock):
    assert heated(clock, lambda seconds: 10 + seconds) == (False, 10)
    assert heated(clock) == (True, 2.25)
