"""A ratio's interval follows the row's own spread between processes."""

import itertools
import math
import random

import pytest
from nights import attempt, store_night

from nightbench import stats
from nightbench.store.store import Store


def margin(result):
    return math.log(result.ratio_high / result.ratio_low) / 2


def night_of(store, *rows):
    """Each row is the times of its attempts."""
    attempts = [
        attempt(f"n{n}", round=index, times={"theirs": 120, "ours": us})
        for n, times in enumerate(rows)
        for index, us in enumerate(times)
    ]
    results = store_night(store, attempts)[1]
    return [results[f"n{n}", "ours"] for n in range(len(rows))]


def test_nights_narrow_a_steady_row_and_widen_a_restless_one(tmp_path):
    store = Store(tmp_path)
    first, *_, last = (night_of(store, [100], [100 + 0.4 * (-1) ** day]) for day in range(8))
    assert margin(first[0]) == pytest.approx(margin(first[1]), rel=0.01)
    assert margin(last[0]) < 0.7 * margin(first[0]) and margin(last[1]) > 2 * margin(first[1])


def test_a_jump_widens_it_and_a_wild_night_only_so_far(tmp_path):
    store = Store(tmp_path)
    *_, (steady, jumpy, wild) = (
        night_of(store, *([100 + by * (day == 2)] for by in (0, 1.5, 50))) for day in range(6)
    )
    assert 2 * margin(steady) < margin(jumpy) < margin(wild) < 0.04


def test_reruns_that_disagree_widen_it_on_the_first_night(tmp_path):
    agreeing, scattered = night_of(Store(tmp_path), [100, 100, 100], [99, 100, 101])
    assert margin(scattered) > 0.012 > 3 * margin(agreeing)


def test_a_noisy_night_is_not_narrowed_by_a_steady_past():
    samples = [[100, 104, 96, 102, 98, 100], [100] * 6]
    found = stats.ratio(*samples, paired=True, wall=False, own=stats.Scatter.of_changes([0] * 60))
    assert found.margin == stats.sampled_ratio(*samples, paired=True).margin


@pytest.mark.parametrize("spread", [0.0005, 0.002, 0.006])
def test_after_two_weeks_it_covers_whatever_the_rows_spread(spread):
    rng, covered = random.Random(0), 0
    for _ in range(500):
        *past, tonight = (rng.gauss(0, spread) for _ in range(15))
        own = stats.Scatter.of_changes([after - before for before, after in itertools.pairwise(past)])
        found = stats.ratio([100 * math.exp(tonight)] * 4, [100] * 4, paired=True, wall=False, own=own)
        covered += abs(found.log) <= found.margin
    assert covered >= 450
