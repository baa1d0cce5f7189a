import math
import random
import statistics

import pytest
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st

from nightbench import stats

seeded = settings(derandomize=True, deadline=None, max_examples=100, database=None)
pairs = st.lists(st.tuples(st.floats(1, 1e6), st.floats(1, 1e6)), min_size=2, max_size=40)


@seeded
@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 20))))
def test_busy_time_is_the_size_of_the_union(spans):
    covered = {tick for start, length in spans for tick in range(start, start + length)}
    assert stats.busy_time((start, start + length) for start, length in spans) == len(covered)


@seeded
@given(pairs, st.floats(0.1, 10), st.booleans())
def test_a_ratio_inverts_and_scales(samples, factor, paired):
    a, b = zip(*samples, strict=True)
    forward, back = (stats.sampled_ratio(*sides, paired=paired) for sides in ((a, b), (b, a)))
    scaled = stats.sampled_ratio([factor * x for x in a], b, paired=paired)
    assert forward.value * back.value == pytest.approx(1)
    assert scaled.value == pytest.approx(factor * forward.value)
    assert scaled.margin == pytest.approx(forward.margin, abs=1e-6)


@seeded
@given(pairs)
def test_the_centre_is_scipys_trimmed_mean(samples):
    logs = [math.log(a / b) for a, b in samples]
    found = stats.sampled_ratio(*zip(*samples, strict=True), paired=True)
    assert found.log == pytest.approx(scipy.stats.trim_mean(logs, 0.2), abs=1e-9)


@pytest.mark.parametrize("freedom", [*range(1, 12), 30, 1000])
def test_t_quantile(freedom):
    assert stats.t_quantile(freedom) == pytest.approx(scipy.stats.t.ppf(0.975, freedom), rel=0.003)


@pytest.mark.parametrize("count", [6, 30, 200])
def test_the_interval_covers_as_often_as_it_says_despite_drift_and_outliers(count):
    rng, covered = random.Random(count), 0

    def noise():
        return rng.gauss(1, 0.01) * (rng.uniform(1.05, 1.6) if rng.random() < 0.02 else 1)

    for _ in range(1000):
        drift = [1 + 0.2 * index / count for index in range(count)]
        low, high = stats.sampled_ratio(
            [110 * d * noise() for d in drift], [100 * d * noise() for d in drift], paired=True
        ).bounds
        covered += low <= 1.1 <= high
    assert 925 <= covered <= 975


def test_a_step_finer_than_the_clock_tick_is_resolved():
    rng = random.Random(0)
    a, b = ([0.032 * round(rng.gauss(mean, 0.04) / 0.032) for _ in range(4000)] for mean in (6.024, 6.012))
    assert statistics.median(a) == statistics.median(b)
    assert stats.sampled_ratio(a, b, paired=True).value == pytest.approx(1.002, abs=0.0005)


def test_one_sample_has_no_interval_and_identical_ones_still_have_that_between_processes():
    assert stats.ratio([2.0], [1.0], paired=True, wall=False).bounds == (None, None)
    long, short = (stats.ratio([us] * 9, [us] * 9, paired=True, wall=False).margin for us in (1000.0, 5.0))
    assert 0 < long < short
