"""Verdicts over many nights: references, noise, open regressions and `accept`."""

import itertools
import math
import random
import re
import statistics

import pytest
from nights import attempt, new_run, store_night, thrice
from projects import cli
from verdicts import simulate

from nightbench.analysis import accepting, night, noise
from nightbench.records import IMPORTED, Source
from nightbench.report import dashboard
from nightbench.report.pages import latest_pages
from nightbench.store.history import History
from nightbench.store.store import Store, UnreadableFile


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "results")


def tonight(store, ours=100, theirs=100, trial=False, sources=(), **fields):
    """The candidate's result, with the run's exit code."""
    attempts = thrice(times={"theirs": theirs, "ours": ours}, **fields)
    run, found = store_night(store, attempts, trial=trial, sources=list(sources))
    return found["n1", "ours"], night.exit_code(run, list(found.values()))


def verdicts(store, *times):
    nights = (tonight(store, *each) if isinstance(each, tuple) else tonight(store, each) for each in times)
    return [(result.verdict, code) for result, code in nights]


def page(store):
    return latest_pages(store)["nvidia-h100.md"]


@pytest.mark.parametrize(
    ("card", "outcome"), [("GPU-0", ("unsure", False, 0)), (None, ("regressed", True, 1))]
)
def test_a_gpu_that_moves_against_a_cpu_raises_no_alarm(store, card, outcome):
    row = {"outcomes": {"theirs": {"on_cpu": True}}, "timer": "wall", "device_uuid": card}
    tonight(store, 34, 347, **row)
    result, code = tonight(store, 55, 360, **row)
    assert (result.verdict, result.confirmed, code) == outcome
    assert ("different devices" in result.verdict_reason) == bool(card)


def test_a_busy_cpu_is_not_taken_for_a_move_of_the_card(store):
    def night_of(cpu_us, ours_us):
        on_cpu = {"times": {"theirs": cpu_us, "ours": cpu_us}, "outcomes": {"theirs": {"on_cpu": True}}}
        others = [attempt(f"n{size}", "both", **on_cpu) for size in range(2, 8)]
        return store_night(store, [*thrice(times={"theirs": 100, "ours": ours_us}), *others])[1]

    night_of(100, 100)
    assert night_of(120, 120)["n1", "ours"].verdict == "regressed"


def test_a_regression_alerts_once_and_stays_open_until_it_is_fixed(store):
    tonight(store)
    assert tonight(store, 120, trial=True)[1] == 1
    first, code = tonight(store, 120)
    assert (first.since_run, first.confirmed, code) == (first.run_id, True, 1)
    assert verdicts(store, "error", 120) == [(None, 3), ("regressed", 0)]
    assert f"**regressed** since run `{first.run_id}`" in page(store).partition("## Still open")[2]
    assert verdicts(store, 140, 120, 120) == [("regressed", 1), ("improved", 0), ("regressed", 0)]
    fix, _ = tonight(store)
    assert fix.verdict == "improved" and fix.verdict_reason.endswith("is fixed")
    assert verdicts(store, 100) == [("same", 0)] and "Still open" not in page(store)


def test_each_of_two_regressions_is_listed_until_it_is_undone_even_while_the_row_fails(store):
    _, first, second = (tonight(store, ours)[0] for ours in (100, 120, 140))
    tonight(store, "error")
    assert all(f"since run `{result.run_id}`" in page(store) for result in (first, second))
    assert verdicts(store, 120, 120) == [("improved", 0), ("regressed", 0)]
    assert f"since run `{first.run_id}`" in page(store) and f"since run `{second.run_id}`" not in page(store)


def test_a_second_card_neither_raises_an_alarm_nor_closes_one(store):
    verdicts(store, *[100] * 7)
    assert {tonight(store, 103, device_uuid="GPU-1")[0].verdict for _ in range(5)} == {"same"}
    other = Store(store.folder.with_name("other"))
    assert verdicts(other, *[100] * 10, 101.5)[-1] == ("regressed", 1)
    assert [tonight(other, 101.5, device_uuid="GPU-1")[0].standing for _ in range(2)] == [True, True]


def test_a_peer_that_joins_on_the_slow_night_does_not_make_it_look_fixed(store):
    def night_of(ours, theirs, **peer):
        return store_night(store, thrice(times={"theirs": theirs, **peer, "ours": ours}))[1]["n1", "ours"]

    night_of(100, 100)
    found = [night_of(150, theirs, late=300) for theirs in ("error", 100, "error", 100)]
    assert [(r.verdict, r.standing) for r in found[1:]] == [("regressed", False), *[("regressed", True)] * 2]


def test_a_regression_on_the_night_that_the_machine_recovers_is_not_blamed_on_the_baseline(store):
    assert verdicts(store, 100, (115, 115), (115, 100))[1:] == [("machine_moved", 0), ("regressed", 1)]


def test_accept_spares_a_row_without_its_baseline_and_a_run_that_is_under_way(store):
    def accept():
        return accepting.accept(store, None, "why", lambda _: True)

    verdicts(store, 100, (100, "error"))
    assert not accept()
    tonight(store)
    assert accept()
    assert verdicts(store, 150) == [("regressed", 1)] and "**regressed**" in page(store)
    assert verdicts(store, 150) == [("regressed", 0)]


def test_stored_tracks_are_matched_on_text_that_must_not_change(store):
    tonight(store, cache="cold")
    (track,) = History.of(store, "NVIDIA H100").tracks.values()
    assert track.setup == '{"cache": "cold", "method_version": 1, "params": "{}", "timer": "cupti"}'


def test_a_confirmed_improvement_moves_the_reference_so_that_losing_it_is_a_regression(store):
    assert verdicts(store, 100, 80, 80, 100)[1:] == [("improved", 0), ("same", 0), ("regressed", 1)]


def test_a_moved_baseline_neither_moves_the_reference_nor_hides_a_later_regression(store):
    assert verdicts(store, 100, (100, 164), (100, 164))[1:] == [("baseline_moved", 0)] * 2
    slow, code = tonight(store, 110, 164)
    assert (slow.verdict, code, slow.reference_ratio) == ("regressed", 1, 1)
    back, code = tonight(store, 110, 100)
    assert (back.verdict, code) == ("baseline_moved", 0) and back.verdict_reason.endswith("still open")
    assert verdicts(store, 110, 100, 100) == [("regressed", 0), ("improved", 0), ("same", 0)]


def test_a_peer_that_goes_missing_neither_closes_a_regression_nor_reports_it_again(store):
    def with_peers(ours, theirs):
        run, found = store_night(store, thrice(times={"theirs": theirs, "slow": 500, "ours": ours}))
        return found["n1", "ours"].verdict, night.exit_code(run, list(found.values()))

    nights = [with_peers(*times) for times in ((100, 100), (120, 100), (120, "skipped"), (120, 100))]
    assert nights[1:] == [("regressed", 1), ("regressed", 0), ("regressed", 0)]


@pytest.mark.parametrize(("scatter", "verdict"), [(0.002, "regressed"), (0.03, "same")])
def test_a_rows_own_noise_decides_what_counts(store, scatter, verdict):
    chance = random.Random(0)
    history = [tonight(store, 100 * math.exp(chance.gauss(0, scatter)))[0] for _ in range(12)]
    assert history[3].threshold == pytest.approx(0.05)
    assert tonight(store, 103)[0].verdict == verdict


def test_creep_adds_up_against_the_reference_and_names_the_commits_since_it_began(store):
    def at(commit):
        return [Source(name="mine", sha=f"{commit:012d}")]

    for _ in range(10):
        tonight(store, sources=at(0))
    found = [tonight(store, 100 + 0.22 * day, sources=at(day))[0] for day in range(1, 6)]
    assert [result.verdict for result in found] == ["same"] * 4 + ["regressed"]
    assert abs(found[-1].change) < 0.003 and found[-1].changed == [f"mine {1:012d}..{5:012d}"]


def test_another_card_is_allowed_five_percent_and_named(store):
    for _ in range(10):
        tonight(store, driver="580")
    assert tonight(store, 103, device_uuid="GPU-1")[0].verdict == "same"
    moved, _ = tonight(store, 115, 115, device_uuid="GPU-1", driver="590")
    assert (moved.verdict, moved.changed) == ("machine_moved", ["driver 580 to 590", "card GPU-0 to GPU-1"])


@pytest.mark.parametrize(("unevenness", "verdict"), [(0, "regressed"), (5, "unsure")])
def test_other_rows_tell_a_slow_machine_from_a_slow_kernel(store, unevenness, verdict):
    def night_of(times):
        rows = [
            a
            for n, (ours, theirs) in enumerate(times)
            for a in thrice(config=f"n{n}", times={"theirs": theirs, "ours": ours})
        ]
        return store_night(store, rows)[1]

    night_of([(100, 100)] * 8)
    witnesses = [(120 + unevenness * (n - 3),) * 2 for n in range(7)]
    found = night_of([(120 * 1.07, 120), *witnesses])
    assert (found["n0", "ours"].verdict, found["n4", "ours"].verdict) == (verdict, "machine_moved")


def test_an_imported_row_may_name_the_baseline_but_is_never_confirmed(store):
    def imported(*times):
        rows = [
            attempt(f"n{n}", times={"theirs": [t], "ours": [o]}, timer=IMPORTED)
            for n, (o, t) in enumerate(times)
        ]
        return [result for result in store_night(store, rows)[1].values() if result.verdict]

    imported((94.3, 95.2), (186, 199), (50, 50))
    found = imported((95, 156), (188, 177), (70, 50))
    assert [(r.verdict, r.confirmed) for r in found] == [("baseline_moved", False)] * 2 + [("unsure", False)]


def test_accept_needs_a_reason_closes_what_it_names_and_shows_on_the_page(store):
    def night_of(ours):
        return store_night(
            store, [a for c in ("n1", "n2") for a in thrice(config=c, times={"theirs": 100, "ours": ours})]
        )

    def accept(*arguments, code=0):
        return cli(store.folder.parent, "accept", *arguments, code=code)

    night_of(100)
    run, _ = night_of(120)
    assert "must say why" in accept("--reason", " ", code=2).stderr
    assert "did you mean 'double'" in accept("--reason", "x", "--kernel", "dubble", code=2).stderr
    assert run.run_id in accept("--reason", "more <b>accurate</b>", "--only", "n1").stdout
    assert "more &lt;b&gt;accurate" in page(store) and page(store).count("**regressed**") == 1
    first_screen = dashboard.files(store)["dashboard/latest.js"]
    assert re.findall(r'"verdict":"(\w+)","reason":"(\w+)', first_screen) == [
        ("accepted", "more"),
        ("regressed", "ours"),
    ]
    _, found = night_of(120)
    assert (found["n1", "ours"].verdict, found["n2", "ours"].verdict) == ("same", "regressed")


def test_overlapping_hosts_and_a_damaged_ledger_lose_no_history(store):
    store_night(store, [attempt("n1"), attempt("n2")])
    catalog = new_run([attempt("n1"), attempt("n2")]).catalog
    slow = {"theirs": 100, "ours": 120}
    # The one that began later finishes first.
    store_night(store, thrice(config="n2", times=slow), day=2, catalog=catalog)
    _, found = store_night(store, [*thrice(config="n1", times=slow), *thrice(config="n2", times=slow)], day=1)
    assert [found[config, "ours"].standing for config in ("n1", "n2")] == [False, True]
    store_night(store, [attempt("n1", times=slow), attempt("n2", times=slow)], day=3)
    max(store.folder.glob("ledgers/*")).write_text("")
    with pytest.warns(UnreadableFile, match="ledgers"):
        _, found = store_night(store, [attempt("n1", times=slow), attempt("n2", times=slow)], day=4)
    assert [found[config, "ours"].standing for config in ("n1", "n2")] == [True, True]


def test_the_ledger_of_a_run_that_never_finished_does_not_swallow_its_alarm(store):
    tonight(store)
    lost, _ = tonight(store, 120)
    (store.folder / "runs" / f"{lost.run_id}.parquet").unlink()
    run, found = store_night(store, thrice(times={"theirs": 100, "ours": 120}), day=5)
    assert found["n1", "ours"].since_run == run.run_id


def test_judging_and_the_page_read_no_more_files_as_history_grows(store, monkeypatch):
    rare = new_run([attempt("n1"), attempt("rare"), attempt("never")]).catalog
    store_night(store, [attempt("rare")], catalog=rare)
    opened, file, counts = [], store.place.file, []
    monkeypatch.setattr(store.place, "file", lambda name: opened.append(name) or file(name))
    for _ in range(16):
        opened.clear()
        store_night(store, [attempt()], catalog=rare)
        assert "`rare`" in page(store)
        counts.append(len(opened))
    assert counts[-1] == counts[7]


def test_the_spread_is_found_through_creep_and_outliers():
    chance, found = random.Random(1), []
    for _ in range(200):
        nights = [0.001 * day + chance.gauss(0, 0.004) for day in range(61)]
        nights[chance.randrange(61)] += chance.uniform(0.05, 0.5)
        found.append(noise.spread([b - a for a, b in itertools.pairwise(nights)]))
    assert statistics.median(found) == pytest.approx(0.004, rel=0.05) and max(found) < 0.006


def test_a_threshold_rises_with_the_number_of_rows_and_falls_with_history():
    steps = [0.006, -0.006] * 30
    assert noise.threshold(steps[:3], 4, 200) is None
    assert noise.threshold(steps, 10, 2000) > noise.threshold(steps, 10, 200) > noise.threshold(steps, 10, 2)
    assert noise.threshold(steps[:8], 9, 200) > noise.threshold(steps, 10, 200)
    assert noise.threshold([0.0] * 9, 10, 200) == noise.SMALLEST


def test_a_short_simulation_is_quiet_and_catches_steps_and_creep():
    found = simulate(seed=0, rows=40, nights=45)
    assert not found.verdicts["regressed"] and max(found.creeps) < 0.04
    assert statistics.fmean(found.steps + found.first_steps) > 0.9
