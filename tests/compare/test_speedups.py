"""Verdicts between two versions, on seeded noise."""

import math
import random
from collections import Counter

import pytest

from nightbench.compare.side_by_side import _needs_a_pair
from nightbench.compare.speedups import TOO_FEW_PAIRS, Pair, judge, wants_more_turns
from nightbench.records import Attempt, Measurement


def attempt(us=100.0, *, role="candidate", status="ok", value=None, **context):
    samples = [] if value or status != "ok" else [us] * 4
    line = Measurement(impl="ours", role=role, status=status, reason="why", samples_us=samples, value=value)
    return Attempt(kernel="k", config="c", mode="fwd", device="gpu", measurements=[line], **context)


def pair(a, b, **shared):
    return Pair([attempt(a, **shared)] * 2, [attempt(b, **shared)] * 2)


def noisy_pair(rng, slowdown, spread, **context):
    """A spread between processes, noise between attempts, and now and then a slow one."""
    taken, levels = Pair([], []), [100 * factor * rng.gauss(1, spread) for factor in (1, slowdown)]
    while not taken.a or (len(taken.a) < 4 and wants_more_turns(taken)):
        for side, level in zip(taken, levels, strict=True):
            outlier = rng.uniform(1.05, 1.6) if rng.random() < 0.02 else 1
            side.append(attempt(level * outlier * rng.gauss(1, 0.002), **context))
    return taken


def simulate(rng, slowdown, tests, spread=0.0021, **context):
    pairs = [noisy_pair(rng, slowdown, spread, **context)]
    (first,) = judge(pairs, tests)
    fewest = 3 if first.verdict == "unsure" and first.seems_to_move else 1  # with the default reruns
    while (change := judge(pairs, tests)[0]).reason == TOO_FEW_PAIRS or len(pairs) < fewest:
        pairs.append(noisy_pair(rng, slowdown, spread, **context))
    return change


def test_ten_runs_of_identical_code_raise_nothing_and_the_intervals_cover():
    rng = random.Random(1)
    changes = [simulate(rng, 1, 100) for _ in range(10 * 100)]
    assert {change.verdict for change in changes} == {"same"}
    assert sum(change.speedup_low < 1 < change.speedup_high for change in changes) > 0.93 * len(changes)


def test_three_percent_of_100_us_is_confirmed_among_400_lines():
    rng = random.Random(2)
    verdicts = Counter(simulate(rng, 1.03, 400).verdict for _ in range(200))
    assert verdicts["regressed"] >= 198


def test_five_percent_of_wall_time_is_found_and_equal_code_is_the_same():
    rng = random.Random(3)
    slower, equal = (
        Counter(simulate(rng, slowdown, 10, 0.007, timer="wall").verdict for _ in range(100))
        for slowdown in (1.05, 1)
    )
    assert slower["regressed"] >= 97 and not slower["same"]
    assert equal["same"] >= 98 and set(equal) <= {"same", "unsure"}


@pytest.mark.parametrize("spread", [0.01, 0.03, 0.1])
def test_processes_that_scatter_neither_hide_a_loss_nor_make_one_up(spread):
    rng = random.Random(4)
    slower, equal = (
        Counter(simulate(rng, slowdown, 10, spread, timer="wall").verdict for _ in range(40))
        for slowdown in (1.1, 1)
    )
    assert slower["same"] <= 1 and set(equal) <= {"same", "unsure"}


@pytest.mark.parametrize("timer", ["cupti", "wall", "self-timed"])
def test_a_row_is_held_to_its_own_scatter(timer):
    def verdict(*times):
        return judge([pair(100, time, timer=timer) for time in times], 12)[0].verdict

    assert verdict(200, 210, 225) == "unsure"
    assert verdict(200, 210, 225, 205, 215, 208) == verdict(200, 200, 200) == "regressed"


def test_device_times_that_scatter_by_three_percent_raise_no_alarm():
    rng = random.Random(5)
    assert {simulate(rng, 1, 12, 0.03).verdict for _ in range(240)} <= {"same", "unsure"}


@pytest.mark.parametrize(
    ("pairs", "verdict", "reason"),
    [
        ([pair(100, 100.9)] * 3, "same", None),
        ([pair(100, 100.4)], "same", None),
        ([pair(100, 100.9)], "unsure", TOO_FEW_PAIRS),
        ([pair(100, 110)], "unsure", TOO_FEW_PAIRS),
        ([pair(100, 110), pair(100, 110), pair(100, 100)], "unsure", TOO_FEW_PAIRS),
        ([pair(100, 110), pair(110, 100)] * 10, "unsure", "its times scatter too widely"),
        ([pair(100, 110), *[pair(100, 100)] * 4], "same", None),
        ([pair(110, 100)] * 3, "improved", None),
        ([pair(100, 110, role="baseline")] * 3, "baseline_moved", None),
        ([pair(100, 103, disturbed="a neighbour")] * 3, "unsure", TOO_FEW_PAIRS),
        ([pair(100, 200, disturbed="a neighbour")] * 3, "regressed", None),
        ([pair(100, 115, timer="wall", disturbed="a busy CPU")] * 3, "unsure", TOO_FEW_PAIRS),
        ([pair(100, 100, timer="wall")], "unsure", TOO_FEW_PAIRS),
        ([pair(100, 100, timer="wall")] * 2, "same", None),
        ([pair(100, 105, timer="wall")] * 3, "unsure", TOO_FEW_PAIRS),
        ([pair(100, 105, timer="wall")] * 6, "regressed", None),
        ([pair(1, 1.02)] * 3, "unsure", TOO_FEW_PAIRS),
        ([pair(100, 100), Pair([attempt()], [attempt(status="wrong")])], "wrong", "in B: why"),
        ([pair(1, 1, status="wrong")], "wrong", "in both: why"),
        ([Pair([attempt(status="wrong")], [attempt()])], "fixed", "wrong in A: why"),
        ([Pair([attempt(status="oom")], [attempt()])], "failed", "oom in A: why"),
        ([Pair([attempt()], [attempt(status="skipped")])], "skipped", "in B: why"),
        (
            [Pair([attempt(timer="cupti")], [attempt(timer="events")])],
            "not_comparable",
            "the timers differ: cupti in A, events in B",
        ),
    ],
)
def test_verdicts(pairs, verdict, reason):
    (change,) = judge(pairs, 1)
    assert (change.verdict, change.reason) == (verdict, reason)


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize(
    ("role", "slowdown", "verdict"), [("baseline", 1.2, "baseline_moved"), ("candidate", 0.7, "improved")]
)
def test_a_clear_move_gets_the_pairs_that_prove_it(role, slowdown, verdict, late):
    rng, verdicts = random.Random(6), Counter()
    for _ in range(50):
        pairs = [noisy_pair(rng, slowdown, 0.0021, role=role)]
        while _needs_a_pair(change := judge(pairs, 240)[0], late=late):
            pairs.append(noisy_pair(rng, slowdown, 0.0021, role=role))
        verdicts[change.verdict] += 1
    assert verdicts[verdict] >= (40 if late else 48)


def test_more_lines_need_more_pairs():
    assert [judge([pair(10, 10.13)] * 3, tests)[0].verdict for tests in (1, 1000)] == ["regressed", "unsure"]


def test_a_lower_rate_is_a_regression_and_is_never_shown_as_a_time():
    rates = Pair(*([attempt(value=value, timer="self-timed")] * 2 for value in (300, 150)))
    (change,) = judge([rates] * 3, 1)
    assert (change.verdict, change.a_us) == ("regressed", None)
    assert math.isclose(change.speedup, 0.5) and math.isclose(change.a_value, 300)
