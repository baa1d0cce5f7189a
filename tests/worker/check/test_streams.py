"""Made-up traces with the gaps that an H200 gave, for a kernel of 1 us on a side stream."""

import pytest

from nightbench.worker.check.streams import unjoined
from nightbench.worker.timing.timers.traced import Activity


def trace(end_us):
    """The second mark starts at 0."""
    marks = [Activity(-9000, -8998, "mark", 7), Activity(0, 2.4, "mark", 7)]
    return sorted([*marks, Activity(-4.5, -3.6, "copy", 7), Activity(end_us - 1, end_us, "ours", 53)])


@pytest.mark.parametrize("end_us", [2.6, 1.0, 0.1, -0.4])
def test_work_that_is_not_joined_is_found_even_in_the_callers_hardware_queue(end_us):
    assert unjoined(trace(end_us)).name == "ours"


@pytest.mark.parametrize("end_us", [-1.0, -1.4])
def test_joined_work_passes(end_us):
    assert unjoined(trace(end_us)) is None
