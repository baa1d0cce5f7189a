"""Verdicts over many nights. An outcome is the verdict, the exit code and whether a message goes out."""

import itertools
import math
import random
import statistics

import pytest
from nights import Nights, attempt, store_night, thrice
from noisy_rows import World, nights_until_told
from verdicts import simulate

from nightbench.analysis.noise import SMALLEST, noise_of
from nightbench.records import IMPORTED, Ceiling, Source
from nightbench.report.alerts import alerts
from nightbench.stats import Scatter
from nightbench.store.store import Store

SAME, ALARM, STILL_OPEN = ("same", 0, False), ("regressed", 1, True), ("regressed", 0, False)
UNEXPLAINED = ("unsure", 0, True)


def on(torch):
    return {"outcomes": {"ours": {"sources": [Source(name="torch", version=torch)]}}}


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ((100, None), (1000, None)),
        ((100, 120), (200, 240)),
        ((100, 120), (130, 96)),
        ((100, 120), (110, 84)),
        ((100, 120), (300, "error")),
        ((100, 120), (103, 120)),
    ],
)
def test_a_slower_commit_is_a_regression_whatever_its_baseline_did(night, first, second):
    night(*first)
    found = night(*second)
    assert (found.outcome, found.ours.cause) == (ALARM, "commit")
    assert found.ours.slowdown == pytest.approx(second[0] / 100 - 1) == found.ours.rematch
    assert (found.ours.baseline_change is None) == (second[1] in (None, "error", 120))
    assert night(*second).outcome == STILL_OPEN and night.rematched == ["n1"]


def test_a_page_whose_every_row_is_still_open_says_that_nothing_is_new(tmp_path):
    night = Nights(Store(tmp_path), steady=0)
    assert night.outcomes(100, 130, 130)[1:] == [ALARM, STILL_OPEN]
    assert night.page("What changed").strip() == "- No new move in the rows that were timed."


def test_a_renamed_baseline_hides_no_loss(night):
    night()
    assert night(300, times={"renamed": 120}).outcome == ALARM


def test_a_baseline_that_moves_with_a_regression_is_listed_too(night):
    night()
    assert "theirs moved by +100.0%" in night(130, 240).ours.verdict_reason
    assert night(130, 240).outcome == STILL_OPEN and "the baseline `theirs` moved" in night.page("Still open")
    assert night.outcomes((130, 120), (130, 120)) == [("baseline_moved", 0, False), STILL_OPEN]
    assert "**regressed**" in night.page("Still open") and "baseline" not in night.page("Still open")


def test_a_loss_that_both_sides_share_each_night_adds_up_in_steps(night):
    found = [night(100 * 1.03**day, 120 * 1.03**day) for day in range(16)]
    assert [each.outcome for each in found[1:]] == [ALARM] * 15
    assert "55.8% slower, in 15 steps" in night.page("Still open")


@pytest.mark.parametrize("theirs", [100, None])
def test_a_faster_machine_hides_no_loss(tmp_path, night, theirs):
    night = Nights(night.store, steady=2 if theirs else 3)
    night(100, theirs and 120)
    assert night(100, theirs, machine=1 / 1.2).outcome == ALARM


@pytest.mark.parametrize("timer", ["cupti", "wall"])
@pytest.mark.parametrize("theirs", [None, 120])
@pytest.mark.parametrize("already_slower", [1, 1.5], ids=["sound", "with an open regression"])
def test_slow_nights_in_the_first_week_hide_no_later_loss(night, timer, theirs, already_slower):
    night(100, theirs, timer=timer)
    ours = 100 * already_slower
    for machine in (1, 1.3, 1, 1.3, 1):
        night(ours * machine, theirs and theirs * machine, machine=machine, timer=timer)
    assert night(ours * 1.1, theirs, timer=timer).outcome == ALARM


def test_a_loss_in_the_first_nights_does_not_become_the_reference(night):
    assert night.outcomes(100, 104.5, 107, 108.5)[1:] == [ALARM] * 3


@pytest.mark.parametrize("disturbed_us", [100, 200])
def test_a_disturbed_start_hides_no_loss(night, disturbed_us):
    for _ in range(3):
        night(disturbed_us, code=100, disturbed="a neighbour")
    assert night(200).outcome == ALARM


@pytest.mark.parametrize("start", [{"disturbed": "a neighbour"}, {}])
def test_a_slow_first_night_gives_way_to_the_next(night, start):
    night(150, code=100, **start)
    assert night.outcomes(100, 100, 100) == [SAME] * 3
    night.rematched.clear()
    assert night().outcome == SAME and not night.rematched
    assert night(150).outcome == ALARM


@pytest.mark.parametrize("card", [1, 1.03, 1 / 1.04])
def test_a_new_card_hides_no_loss_and_raises_no_alarm(night, card):
    night.outcomes(*[100] * 6)
    found = night(104 * card, 120 * card, machine=card, device_uuid="GPU-1")
    assert (found.outcome, len(found.message), found.ours.slowdown) == (ALARM, 1, pytest.approx(0.04))
    assert found.results["steady0", "ours"].verdict == ("same" if card == 1 else "machine_moved")
    assert night.outcomes((104, 120)) == [STILL_OPEN]


@pytest.mark.parametrize("card", [1, 1 / 1.04])
def test_a_rematch_that_a_new_card_misses_is_made_up_for(night, card):
    night.outcomes(*[100] * 6)
    on_it = {"ours": 104 * card, "theirs": 120 * card, "machine": card, "device_uuid": "GPU-1"}
    assert not any(night(**on_it, obstacle="the budget was spent").message for _ in range(2))
    proven = night(**on_it)
    assert proven.outcome == ALARM and f"mine {5:012d}..{8:012d}" in proven.ours.changed
    assert [night(**on_it).outcome for _ in range(2)] == [STILL_OPEN] * 2


def test_a_row_that_cannot_be_rematched_takes_up_a_new_card_after_three_nights(night):
    night()
    for _ in range(6):
        assert not night(103, device_uuid="GPU-1", obstacle="no repo").message
    assert night.rematched.count("n1") == 4


@pytest.mark.parametrize(
    ("ours", "driver", "told"), [(150, "590", True), (103, "590", False), (150, "580", False)]
)
def test_a_new_card_hides_no_large_loss_after_an_upgrade(night, ours, driver, told):
    night(driver="580")
    found = night(ours, commit=False, device_uuid="GPU-1", driver=driver)
    assert (found.ours.cause, bool(found.message)) == ("environment" if told else "machine", told)


@pytest.mark.parametrize(
    ("since", "told"),
    [({"obstacle": "no repo"}, True), ({"commit": False, "driver": "590"}, True), ({"commit": False}, False)],
)
def test_a_loss_that_is_always_disturbed_is_told_on_its_second_night_if_anything_changed(night, since, told):
    night(driver="580")
    found = night.outcomes(200, 200, 200, **{"disturbed": "a neighbour", "driver": "580"} | since)
    assert found == [("unsure", 0, False), ("unsure", 0, told), ("unsure", 0, False)]


def test_a_disturbed_night_does_not_make_a_told_loss_news_again(night):
    night()
    found = [night(200, obstacle="no repo", disturbed=by) for by in (None, "a neighbour", None)]
    assert [each.outcome for each in found] == [ALARM, ("unsure", 0, False), STILL_OPEN]


def test_a_card_that_is_known_is_held_to_its_own_times(night):
    night()
    for _ in range(2):
        night(103, code=100, device_uuid="GPU-1")
    night.rematched.clear()
    assert [night(100).outcome, night(103, code=100, device_uuid="GPU-1").outcome] == [SAME] * 2
    assert not night.rematched


def test_a_lucky_night_moves_nothing(night):
    night()
    found = night.outcomes(*[100] * 11, 97, 100, 100, commit=False)
    assert {outcome[1:] for outcome in found} == {(0, False)} and found[-2:] == [SAME] * 2


def test_each_step_keeps_its_own_size_date_and_commits(night):
    night.outcomes(100, *[130] * 9, 133.9, 133.9)
    first, second = (line for line in night.page("Still open").splitlines() if line.startswith("  - "))
    assert all(part in first for part in ("2026-01-02", "30.0% slower", f"{0:012d}..{1:012d}"))
    assert all(part in second for part in ("2026-01-11", "3.0% slower", f"{9:012d}..{10:012d}"))


def test_a_regression_is_listed_until_it_is_undone_even_while_the_row_fails(night):
    _, first, second = (night(ours).run.run_id for ours in (100, 120, 140))
    assert night("error").outcome == (None, 3, True)
    assert first in night.page("Still open") and second in night.page("Still open")
    assert night.outcomes(120, 120) == [("improved", 0, False), STILL_OPEN]
    assert first in night.page("Still open") and second not in night.page("Still open")
    assert night.outcomes(100, 100) == [("improved", 0, False), SAME] and "Still open" not in night.page()


def test_a_proven_improvement_moves_the_reference(night):
    assert night.outcomes(100, 80, 80, 100)[1:] == [("improved", 0, False), SAME, ALARM]


def test_a_trial_is_judged_and_changes_nothing(night):
    night()
    assert night(120, trial=True).code == 1 and night.outcomes(100, 120) == [SAME, ALARM]


def test_creep_is_caught_against_the_references_commit(night):
    night.outcomes(*[100] * 15)
    found = [night(100 + 0.22 * day) for day in range(1, 6)]
    assert [each.outcome for each in found] == [SAME] * 4 + [ALARM]
    assert found[-1].ours.changed == [f"mine {16:012d}..{19:012d}"]


def test_a_baseline_alone_is_named_and_hides_no_later_loss(night):
    night()
    moved = night(100, 200)
    assert (moved.outcome, moved.ours.cause) == (("baseline_moved", 0, False), "baseline")
    assert night(100, 200).ours.since_run == moved.run.run_id and night.rematched == ["n1"]
    slow = night(110, 200)
    assert (slow.outcome, slow.ours.reference_ratio) == (ALARM, pytest.approx(1.2))


def test_a_baseline_that_moves_too_little_to_name_is_not_rematched_for_ever(night):
    night.outcomes(*[100] * 15, *[(100, 118.4)] * 9)
    night.rematched.clear()
    assert night(100, 118.4).outcome == SAME and not night.rematched


def test_a_machine_is_named_with_its_size_and_followed_from_its_second_night(night):
    night.outcomes(*[100] * 3)
    found = night(115, 138, machine=1.15)
    assert (found.outcome, found.ours.cause) == (("machine_moved", 0, False), "machine")
    assert "the machine moved by +15.0%" in night.page("What changed")
    assert night(115, 120).outcome == ALARM  # as the machine recovers
    assert night.outcomes(*[(115 * 1.15, 138)] * 3, machine=1.15) == [STILL_OPEN] * 3
    assert night(115 * 1.15, 138, machine=1.15).results["steady0", "ours"].verdict == "same"


@pytest.mark.parametrize(("memory", "outcome"), [(1 / 1.15, ("machine_moved", 0, False)), (1, UNEXPLAINED)])
def test_the_machine_is_named_only_if_its_ceilings_agree(night, memory, outcome):
    night(ceilings=[Ceiling(name="memory", measured=3e12)])
    assert (
        night(115, 138, machine=1.15, ceilings=[Ceiling(name="memory", measured=3e12 * memory)]).outcome
        == outcome
    )


@pytest.mark.parametrize("change", [on("2.12"), on("2.11") | {"driver": "590"}])
def test_a_loss_after_an_upgrade_is_the_environments(night, change):
    night(driver="580", **on("2.11"))
    found = night(120, code=100, **{"driver": "580"} | change)
    assert (found.outcome, found.ours.cause) == (ALARM, "environment")
    assert night(120, code=100, **{"driver": "580"} | change).outcome == STILL_OPEN


def test_an_unexplained_loss_is_told_once_and_never_becomes_the_reference(night):
    night()
    assert night.outcomes(*[120] * 20, commit=False) == [UNEXPLAINED] + [("unsure", 0, False)] * 19
    assert "**unsure**" in night.page("Still open")
    assert night.outcomes(150, 100, commit=False) == [UNEXPLAINED, SAME]


def test_a_small_commit_does_not_cover_a_large_unexplained_loss(night):
    night()
    assert night.outcomes(150, 150, code=103) == [ALARM, UNEXPLAINED]


@pytest.mark.parametrize(("code", "then"), [(None, STILL_OPEN), (100, UNEXPLAINED)])
def test_a_suspect_without_a_rematch_is_judged_by_its_times_and_tried_again(night, code, then):
    night()
    found = night(200, 240, code=code, obstacle="the budget was spent")
    assert (found.outcome, found.ours.cause, found.ours.confirmed) == (ALARM, None, False)
    assert "judged by its times, since the budget was spent" in found.message[0]
    assert night(200, 240, code=code, obstacle="the budget was spent").outcome == STILL_OPEN
    proven = night(200, 240, code=code)
    assert (proven.outcome, proven.ours.cause) == (then, None if code else "commit")
    assert night.rematched == ["n1"] * 3


def test_a_gain_without_a_rematch_moves_no_reference(night):
    night()
    assert night.outcomes(80, 80, obstacle="gone")[0][0] == "improved" and night(100).outcome == SAME


@pytest.mark.parametrize(
    ("tonight", "remark"),
    [
        ([attempt(times={"theirs": 100, "ours": 150})], "it was not rerun"),
        ([*thrice(times={"theirs": 100, "ours": 150})[:2], attempt(round=2)], "the reruns disagree"),
        (thrice(times={"theirs": 100, "ours": 150}, disturbed="a neighbour"), "it was disturbed"),
    ],
)
def test_a_loss_in_doubt_is_unsure_with_the_reason(night, tonight, remark):
    store_night(night.store, [attempt()])
    ours = store_night(night.store, tonight)[1]["n1", "ours"]
    assert (ours.verdict, ours.confirmed) == ("unsure", False) and ours.verdict_reason.endswith(remark)


@pytest.mark.parametrize("change", [{"params": '{"n": 2}'}, {"inputs": "float32[2]"}, {"timer": "events"}])
def test_another_setup_has_a_history_of_its_own(night, change):
    night()
    assert [night(200, **change).ours.verdict, night().outcome] == ["new", SAME]


def test_the_first_night_of_a_new_method_is_rematched_against_the_old_reference(night):
    for _ in range(3):
        night(method_version=1)
    lost = night(101, code=103)  # The new method reads 2% less, which nearly hides the loss.
    assert (lost.outcome, lost.ours.cause, lost.ours.slowdown) == (ALARM, "commit", pytest.approx(0.03))


def test_what_a_new_method_moves_is_no_news_and_the_next_night_goes_by_it(night):
    for _ in range(8):
        night(method_version=1)
    assert [night(103, commit=False).outcome, night(103, commit=False).outcome] == [SAME, SAME]
    assert night(106, code=103).outcome == ALARM


def test_a_rematch_that_the_first_night_of_a_method_misses_is_made_up_for(night):
    night(method_version=1)
    assert night(100, code=104, obstacle="time ran out").outcome == ("unsure", 0, False)
    assert night(100, commit=False).outcome == ALARM


def test_a_row_that_cannot_be_rematched_takes_up_a_new_method_after_three_nights(night):
    night(55, method_version=1)
    verdicts = [night(us, obstacle="no repo").ours.verdict for us in (34, 34, 34, 34, 34, 45)]
    assert verdicts == ["unsure"] * 3 + ["machine_moved", "same", "regressed"]


def test_a_loss_with_both_a_new_method_and_a_new_driver_is_told(night):
    for _ in range(8):
        night(method_version=1, driver="580")
    told = [night(104.5, commit=False, driver="590").outcome for _ in range(2)]
    assert told == [("unsure", 0, True), ("unsure", 0, False)]


def test_a_baseline_that_a_new_method_moves_is_not_listed(night):
    for _ in range(8):
        night(method_version=1)
    assert [night(100, 125, commit=False).outcome for _ in range(2)] == [SAME, SAME]


def test_an_open_regression_outlasts_the_method(night):
    night(method_version=1)
    night(110, method_version=1)
    assert night(110).outcome == ("regressed", 0, False)


def test_a_gpu_against_a_cpu_is_judged_by_its_own_time(night):
    row = {"outcomes": {"theirs": {"on_cpu": True}}, "timer": "wall"}
    night(34, 347, **row)
    assert [night(34, 500, **row).outcome[1:], night(55, 347, **row).outcome] == [(0, False), ALARM]


def test_an_imported_row_may_name_the_baseline_but_is_never_confirmed(night):
    def imported(*times):
        rows = [
            attempt(f"n{n}", times={"theirs": [t], "ours": [o]}, timer=IMPORTED)
            for n, (o, t) in enumerate(times)
        ]
        return [result for result in store_night(night.store, rows)[1].values() if result.verdict]

    imported((94.3, 95.2), (186, 199), (50, 50))
    found = imported((95, 156), (188, 177), (70, 50))
    assert [(r.verdict, r.confirmed) for r in found] == [("baseline_moved", False)] * 2 + [("unsure", False)]


@pytest.mark.parametrize(("scatter", "rematched"), [(0.002, ["n1"]), (0.05, [])])
def test_a_rows_own_noise_decides_what_is_suspect(night, scatter, rematched):
    chance = random.Random(0)
    for _ in range(20):
        night(100 * math.exp(chance.gauss(0, scatter)), code=100)
    night.rematched.clear()
    night(102, code=100)
    assert night.rematched == rematched


def test_the_deviation_is_found_through_creep_and_outliers():
    chance, found = random.Random(1), []
    for _ in range(200):
        nights = [0.001 * day + chance.gauss(0, 0.004) for day in range(61)]
        nights[chance.randrange(61)] += chance.uniform(0.05, 0.5)
        found.append(
            noise_of([b - a for a, b in itertools.pairwise(nights)], timer="cupti", rows=1).deviation
        )
    assert statistics.median(found) == pytest.approx(0.004, rel=0.05) and max(found) < 0.006


def test_certainty_takes_more_with_more_rows_and_less_with_more_nights():
    def certain(nights, rows):
        return noise_of([0.01, -0.01] * (nights // 2), timer="cupti", rows=rows).certain

    assert certain(60, 2000) > certain(60, 200) < certain(10, 200)
    assert noise_of([0.0] * 9, timer="cupti", rows=200).suspect == SMALLEST


@pytest.mark.parametrize("first_night", [1, 2, 12])
@pytest.mark.parametrize("changed", ["sha", "driver", None])
def test_a_young_rows_scatter_delays_a_loss_by_one_night_at_most(tmp_path, changed, first_night):
    store, chance, told = Store(tmp_path), random.Random(first_night), []
    for day in range(first_night + 2):
        lost = day >= first_night
        sha, driver = (str(int(lost and changed == name)) for name in ("sha", "driver"))
        times = (100 * (1 + 0.08 * lost) * chance.gauss(1, 0.004) for _ in range(3))
        attempts = [attempt(round=n, times={"ours": us}, driver=driver) for n, us in enumerate(times)]
        run, results = store_night(store, attempts, sources=[Source(name="mine", sha=sha)])
        told.append(bool(alerts(run, list(results.values()))))
    assert any(told) and not any(told[:first_night])


def test_one_outlier_among_the_attempts_excuses_no_loss_on_a_row_that_is_known_to_be_steady():
    outlier = Scatter.of([0, 0, 0.4])
    young, known = (noise_of([0.003, -0.003] * n, timer="cupti", rows=1, tonight=outlier) for n in (1, 10))
    assert young.most_by_chance > 0.4 and known.most_by_chance < 0.02
    assert young.suspect == known.suspect == SMALLEST


def test_a_short_simulation_is_quiet_and_catches_steps_and_creep():
    found = simulate(seed=0, rows=30, nights=45)
    assert not found.verdicts["regressed"] and max(found.creeps) < 0.03
    assert statistics.fmean(hit for hits in found.caught.values() for hit in hits) > 0.95


@pytest.mark.parametrize("timer", ["self-timed", "wall", "cupti"])
def test_times_that_scatter_by_a_third_do_not_fail_their_first_nights(timer):
    chance = random.Random(0)
    nights = [
        night for _ in range(8) for night in itertools.islice(World(chance, 0.3, timer=timer).nights(), 5)
    ]
    assert sum(any(result.newly_regressed for result in night.results) for night in nights) <= 2


def test_a_lucky_first_night_is_seldom_told_as_a_loss_while_nothing_changes():
    chance = random.Random(0)
    nights = [n for _ in range(10) for n in itertools.islice(World(chance, 0.3, changing=None).nights(), 5)]
    assert sum(bool(alerts(night.run, night.results)) for night in nights) <= 10


@pytest.mark.parametrize(
    ("deviation", "loss", "changing", "by_night"),
    [(0.005, 0.1, "commit", 1), (0.3, 4, "commit", 1), (0.005, 0.1, "driver", 2), (0.03, 0.5, None, 2)],
)
def test_a_rows_scatter_hides_no_clear_loss(deviation, loss, changing, by_night):
    chance = random.Random(1)
    assert max(nights_until_told(World(chance, deviation, loss, changing)) for _ in range(5)) <= by_night
