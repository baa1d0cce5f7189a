"""Nights in the metrics other than time. The rematch sees what each commit's code gives."""

import random
import shutil
from dataclasses import replace

import pytest
from nights import Morning, attempt, new_run, store_night, thrice

from nightbench.analysis import history
from nightbench.analysis.decisions import accept, forget
from nightbench.analysis.night import Night, exit_code, judge_stored
from nightbench.compare.metric_changes import judge_all
from nightbench.compare.rematch import metric_outcome, outcome
from nightbench.compare.speedups import Pair
from nightbench.metrics import METRICS, MIB
from nightbench.records import Bounds, Launch, Rematch, Source
from nightbench.report.alerts import alerts
from nightbench.report.pages import latest_pages
from nightbench.store.store import Store

USUAL = {
    "host_us": 30,
    "host_bound": True,
    "peak_bytes": 100 * MIB,
    "compile_s": 3,
    "timed_error": 1e-6,
    "rounding_error": 2e-6,
}
LOSSES = {
    "host_time": {"host_us": 40},
    "memory": {"peak_bytes": 104 * MIB},
    "compile_time": {"compile_s": 7},
    "accuracy": {"timed_error": 7e-5},
}
QUIET, NEWS, OPEN = ("same", 0, False), ("regressed", 1, True), ("regressed", 0, False)
DOUBTED, TOLD = ("unsure", 0, False), ("unsure", 0, True)


def host(call_us, slower=1):
    return {"host_us": call_us * slower, "host_loop_us": 50 * slower}


class Nights:
    def __init__(self, store):
        self.store, self.commits, self.rematched = store, [], []

    def __call__(self, code=(), tonight=(), *, us=100, commit=True, obstacle=None, bounds=(), **fields):
        """`code` is what the commit gives anywhere, and `tonight` what only this night saw."""
        if commit:
            self.commits.append((us, USUAL | dict(code)))
        seen = self.commits[-1][1] | dict(tonight)
        attempts = thrice(times={"theirs": 120, "ours": us}, outcomes={"ours": seen}, **fields)

        def rematch(suspect):
            track = suspect.track
            self.rematched.append(suspect.metric)
            if obstacle:
                row = {name: getattr(track, name) for name in ("kernel", "config", "mode", "impl")}
                return Rematch(
                    **row, metric=suspect.metric, reference_run=track.reference_run, obstacle=obstacle
                )
            ends = self.commits[int(track.pins[0].sha)], self.commits[-1]
            if suspect.metric == "time":
                return outcome(suspect, [ends[1][0] / ends[0][0] - 1] * 9)
            pairs = [Pair(*([attempt(times={"ours": us}, outcomes={"ours": own})] for us, own in ends))] * 2
            return metric_outcome(suspect, judge_all(pairs, pairs, 1, bounds)[0])

        sources = [Source(name="mine", sha=f"{len(self.commits) - 1:012d}")]
        run, results = store_night(
            self.store, attempts, rematch=rematch, sources=sources, bounds=list(bounds)
        )
        listed = list(results.values())
        return Morning(run, results, exit_code(run, listed), alerts(run, listed))

    def still_open(self):
        return latest_pages(self.store)["nvidia-h100.md"].partition("## Still open")[2].partition("\n## ")[0]


@pytest.fixture
def night(tmp_path):
    nights = Nights(Store(tmp_path / "results"))
    nights()
    return nights


@pytest.mark.parametrize("metric", LOSSES)
def test_a_loss_is_proven_told_once_and_listed_until_it_is_undone(night, metric):
    first = night(LOSSES[metric])
    assert (first.outcome, first.ours.regressed_metrics, first.ours.cause) == (NEWS, [metric], "commit")
    assert first.ours.why and first.ours.slowdown is None and night.rematched == [metric]
    later = night(LOSSES[metric])
    assert (later.outcome, later.ours.regressed_metrics, later.ours.why) == (OPEN, [metric], first.ours.why)
    assert first.run.run_id in night.still_open() and night.rematched == [metric]
    assert [night().outcome, night().outcome] == [("improved", 0, False), QUIET] and not night.still_open()


@pytest.mark.parametrize(
    "code",
    [
        {"host_us": 35},
        {"peak_bytes": 101.9 * MIB},
        {"compile_s": 5.9},
        {"timed_error": 3.9e-6},
        {"timed_error": 7e-5, "rounding_error": 1e-3},
        {"timed_error": 7e-5, "checked_against": "another"},
        dict.fromkeys(USUAL),
    ],
    ids=str,
)
def test_what_is_within_the_bounds_or_unknown_is_the_same(night, code):
    assert [night(code).outcome for _ in range(3)] == [QUIET] * 3


def test_a_slower_or_faster_host_makes_no_suspect_and_hides_no_loss(tmp_path):
    night = Nights(Store(tmp_path))
    night(host(30))
    for slower in (1.6, 0.6, 1, 1):
        assert night(tonight=host(30, slower)).outcome == QUIET
    assert night.rematched == []
    assert night(host(40), host(40, 1.6)).outcome == NEWS


def test_a_host_that_is_faster_than_the_references_hides_no_loss(tmp_path):
    night = Nights(Store(tmp_path))
    night(tonight=host(30, 1.6))
    assert night(host(45)).outcome == NEWS


def test_a_loss_that_a_slow_host_masks_does_not_become_the_reference(tmp_path):
    night = Nights(Store(tmp_path))
    night(host(30))
    for _ in range(4):  # This call takes no longer on a slow host.
        assert night(host(45), {"host_loop_us": 80}).outcome == QUIET
    found = night(host(45))
    assert (found.outcome, found.ours.changed) == (NEWS, [f"mine {0:012d}..{5:012d}"])


@pytest.mark.parametrize("call_us", [30, 45])
def test_a_reference_without_the_loop_is_rematched_once(tmp_path, call_us):
    night = Nights(Store(tmp_path))
    night(tonight={"host_us": 48})
    assert night(host(call_us)).outcome == (QUIET if call_us == 30 else NEWS)
    for slower in (1.6, 1):
        night(host(call_us), host(call_us, slower))
    assert night.rematched == ["host_time"]


def test_a_reference_without_the_loop_raises_no_message_on_a_slow_host(night):
    assert [night(tonight=host(30, 1.6), obstacle="no repo").outcome for _ in range(3)] == [DOUBTED] * 3


@pytest.mark.parametrize(("last", "suspect"), [(35, True), (30, False)])
def test_a_row_is_a_suspect_only_if_every_rerun_leans_that_way(night, last, suspect):
    outcomes = [{"ours": USUAL | {"host_us": us}} for us in (45, 45, last)]
    tonight = [
        attempt(round=n, times={"theirs": 120, "ours": 100}, outcomes=o) for n, o in enumerate(outcomes)
    ]
    run = new_run(tonight, day=1, sources=[Source(name="mine", sha="1")])
    assert bool(judge_stored(night.store, run, tonight).suspects) == suspect


def test_what_real_quiet_nights_vary_by_needs_no_rematch(night):
    night(tonight={"host_us": 34})
    night(tonight={"host_us": 26})
    night({"peak_bytes": 33 * MIB})
    night({"peak_bytes": 33 * MIB}, {"peak_bytes": 34 * MIB})  # The allocator may leave a block whole.
    assert night.rematched == ["memory"]


@pytest.mark.parametrize(("sha", "host_us", "rerun"), [("0", 45, False), ("0", 90, True), ("1", 45, True)])
def test_host_time_is_rerun_only_where_a_verdict_could_follow(tmp_path, sha, host_us, rerun):
    store = Store(tmp_path)
    store_night(store, [attempt(outcomes={"ours": USUAL})], sources=[Source(name="mine", sha="0")])
    tonight = [attempt(outcomes={"ours": USUAL | {"host_us": host_us}})]
    run = new_run(tonight, day=1, sources=[Source(name="mine", sha=sha)])
    assert bool(judge_stored(store, run, tonight).rerun_reasons()) == rerun


def test_host_time_counts_only_where_the_host_sets_the_pace_before_or_after(tmp_path):
    night = Nights(Store(tmp_path))
    night({"host_bound": False})
    assert night({"host_bound": False, "host_us": 60}).outcome == QUIET
    assert night({"host_us": 2000}).outcome == NEWS


@pytest.mark.parametrize("metric", LOSSES)
def test_what_only_the_night_saw_is_cleared_and_hides_no_later_loss(night, metric):
    night()
    assert night(tonight=LOSSES[metric]).outcome[1:] == (0, False) and night.rematched == [metric]
    assert night(LOSSES[metric]).outcome == NEWS


def test_a_slow_compile_at_the_references_pins_hides_no_later_loss(night):
    assert night(tonight={"compile_s": 60}, commit=False).outcome == QUIET
    assert night(LOSSES["compile_time"]).outcome == NEWS


def test_noisy_nights_raise_nothing_and_soon_need_no_rematch(night):
    rng = random.Random(0)
    for index in range(16):
        seen = {"host_us": rng.gauss(30, 1), "compile_s": rng.choice([0.01, rng.uniform(3, 4)])}
        seen["max_error"] = 10 ** rng.uniform(-7, -4)
        assert night(tonight=seen, commit=index % 2).outcome == QUIET
    assert len(night.rematched) <= 2


def test_creep_adds_up_and_a_gain_becomes_the_reference(night):
    verdicts = [night({"peak_bytes": mib * MIB}).ours.verdict for mib in (100.9, 101.8, 102.7, 50, 80)]
    assert verdicts == ["same", "same", "regressed", "improved", "regressed"]


def test_creep_adds_up_without_a_rematch(night):
    mibs = [101.5] * 4 + [103]
    assert [night({"peak_bytes": mib * MIB}, obstacle="no repo").outcome for mib in mibs][-2:] == [
        QUIET,
        NEWS,
    ]


def test_creep_in_compile_time_adds_up_though_its_figures_roll(night):
    verdicts = [night({"compile_s": 3 * 1.1**step}).ours.verdict for step in range(1, 13)]
    assert "regressed" in verdicts


def test_each_metric_keeps_its_own_reference_and_steps(night):
    assert night(us=110).ours.regressed_metrics == ["time"]
    both = night(LOSSES["memory"], us=110)
    assert (both.outcome, both.ours.regressed_metrics) == (NEWS, ["time", "memory"])
    assert "Peak memory 100.0 MiB to 104.0 MiB" in both.message[0]
    assert night({"peak_bytes": 150 * MIB}, us=110).outcome == NEWS
    assert night({"peak_bytes": 150 * MIB}, us=110).outcome == OPEN
    assert "100.0 MiB to 150.0 MiB, in 2 steps" in night.still_open() and "% slower" in night.still_open()
    night(LOSSES["memory"])
    last = night(LOSSES["memory"])
    assert (last.outcome, last.ours.regressed_metrics) == (OPEN, ["memory"])
    assert "150.0" not in night.still_open() and "% slower" not in night.still_open()


@pytest.mark.parametrize(
    ("metric", "verdict"),
    [("memory", "regressed"), ("accuracy", "regressed"), ("host_time", "unsure"), ("compile_time", "unsure")],
)
def test_without_a_rematch_only_a_figure_that_repeats_decides_and_the_next_night_tries_again(
    night, metric, verdict
):
    first = night(LOSSES[metric], obstacle="the build failed")
    told = verdict == "regressed"
    assert first.outcome == (verdict, int(told), told) and "the build failed" in first.ours.verdict_reason
    later = [night(LOSSES[metric], obstacle="the build failed").outcome for _ in range(2)]
    assert later == ([OPEN, OPEN] if told else [TOLD, DOUBTED]) and night.still_open()
    proven = night(LOSSES[metric])
    assert (proven.ours.cause, bool(proven.message)) == ("commit", not told)


@pytest.mark.parametrize(
    ("metric", "driver"), [("host_time", "590"), ("compile_time", "590"), ("memory", "580")]
)
def test_an_unsure_loss_is_told_once_if_it_lasts_and_again_if_it_grows(tmp_path, metric, driver):
    night = Nights(Store(tmp_path))
    night(driver="580")
    ((figure, lost),) = LOSSES[metric].items()
    found = [night(tonight={figure: lost}, commit=False, driver=driver) for _ in range(3)]
    assert [each.outcome for each in found] == [DOUBTED, TOLD, DOUBTED]
    assert METRICS[metric].words in found[1].message[0].lower() and "slower" not in found[1].message[0]
    steps = ((1 + METRICS[metric].percent / 100) ** share for share in (0.7, 1.4))
    grown = [night(tonight={figure: lost * step}, commit=False, driver=driver) for step in steps]
    assert [each.outcome for each in grown] == [DOUBTED, TOLD]


def test_a_disturbed_night_does_not_make_a_told_loss_news_again(night):
    found = [night({"host_us": 90}, obstacle="no repo", disturbed=by) for by in (None, "a neighbour", None)]
    assert [each.outcome for each in found] == [NEWS, DOUBTED, OPEN]


def test_an_unsure_loss_that_passes_is_never_told(night):
    seen = [LOSSES["host_time"], {}] * 2
    assert [night(tonight=each, obstacle="no repo").outcome for each in seen] == [DOUBTED, QUIET] * 2


@pytest.mark.parametrize("us", [80, 130])
def test_a_move_in_time_does_not_swallow_the_message_of_an_unsure_loss(night, us):
    night(LOSSES["host_time"], us=us, obstacle="no repo")
    assert "Host time 30.0us to 40.0us" in night(LOSSES["host_time"], us=us, obstacle="no repo").message[0]


@pytest.mark.parametrize(("seconds", "told"), [(5, False), (11, True)])
def test_without_a_rematch_a_row_may_take_as_long_to_compile_as_its_benchmarks_slowest(
    tmp_path, seconds, told
):
    store = Store(tmp_path)
    for sha, each in [("0", (5, 0.01)), ("1", (0.01, seconds)), ("1", (0.01, seconds))]:
        rows = [attempt(f"n{n}", outcomes={"ours": {"compile_s": s}}) for n, s in enumerate(each)]
        run, results = store_night(store, rows, sources=[Source(name="mine", sha=sha)])
    assert bool(alerts(run, list(results.values()))) == told


@pytest.mark.parametrize(
    ("hashes", "seconds", "suspects"),
    [
        ("aa", (0.01, 5.5), []),
        ("aa", (0.01, 11), ["n1"]),
        ("aa", (0.01, 0.5), ["n0"]),
        ("aa", (5.5, 5.5), ["n1"]),
        ("ab", (0.01, 5.5), ["n0", "n1"]),
        ((None, None), (0.01, 5.5), ["n0", "n1"]),
    ],
)
def test_which_row_compiles_a_shared_kernel_makes_no_suspect(tmp_path, hashes, seconds, suspects):
    def rows(each):
        launches = ([Launch(name="k", code_hash=code_hash)] for code_hash in hashes)
        outcomes = ({"compile_s": s, "launch_details": own} for s, own in zip(each, launches, strict=True))
        return [attempt(f"n{n}", outcomes={"ours": outcome}) for n, outcome in enumerate(outcomes)]

    store = Store(tmp_path)
    run, _ = store_night(store, rows((5, 0.01)), sources=[Source(name="mine", sha="0")])
    night = Night(
        replace(run, sources=[Source(name="mine", sha="1")]),
        rows(seconds),
        history.ledger_of(store).histories[0],
    )
    assert [suspect.track.config for suspect in night.suspects] == suspects


def test_with_the_same_pins_only_another_environment_makes_a_regression(night):
    night(commit=False, driver="580")
    assert night(tonight={"host_us": 45, "compile_s": 60}, commit=False, driver="580").outcome == QUIET
    assert night(tonight=LOSSES["memory"], commit=False, driver="580").outcome == DOUBTED
    upgraded = night(tonight=LOSSES["memory"], commit=False, driver="590")
    assert (upgraded.outcome, upgraded.ours.cause, night.rematched) == (NEWS, "environment", [])


def test_the_config_moves_the_bounds_and_turns_metrics_off(night):
    bounds = [Bounds(metric="memory", percent=10), Bounds(metric="accuracy", enabled=False)]
    assert night(LOSSES["memory"] | LOSSES["accuracy"], bounds=bounds).outcome == QUIET
    assert night(us=108, bounds=[Bounds(metric="time", percent=10)]).outcome == QUIET
    assert night(us=112, bounds=[Bounds(metric="time", percent=10)]).outcome == NEWS


def test_accept_and_forget_settle_a_loss(night):
    forget(night.store, night(LOSSES["accuracy"]).run, "a broken card")
    assert night().outcome == QUIET and night(LOSSES["memory"]).outcome == NEWS
    accept(night.store, None, "it needs the workspace", lambda _: True)
    assert "Peak memory" not in latest_pages(night.store)["nvidia-h100.md"]
    assert night(LOSSES["memory"]).outcome == QUIET and not night.still_open()


def test_a_lost_ledger_is_rebuilt_with_every_metrics_steps(night):
    night(LOSSES["memory"], us=110)
    night(LOSSES["memory"] | LOSSES["host_time"], us=110, obstacle="the budget was spent")
    kept = history.ledger_of(night.store).histories
    shutil.rmtree(night.store.folder / "ledgers")
    assert history.ledger_of(Store(night.store.folder)).histories == kept


def test_history_without_these_figures_starts_them_quietly(tmp_path):
    night = Nights(Store(tmp_path))
    night(dict.fromkeys(USUAL))
    assert [night().outcome, night(LOSSES["accuracy"]).outcome] == [QUIET, NEWS]


def test_a_move_without_a_rematch_gets_its_why_from_the_stored_reference(tmp_path):
    night = Nights(Store(tmp_path))
    night({"launch_details": [Launch(name="attend", time_us=100, registers=168)]}, driver="580")
    slower = {"launch_details": [Launch(name="attend", time_us=130, registers=255)]}
    morning = night(tonight=slower, us=130, commit=False, driver="590")
    assert morning.ours.why == "attend: 168 to 255 registers; 100 to 130 us."
    assert f"Why: {morning.ours.why}" in morning.message[0]


def test_a_suspect_is_rerun_unless_only_empty_caches_could_tell(night):
    run = night().run
    for metric, change in LOSSES.items():
        attempts = [attempt(times={"theirs": 120, "ours": 100}, outcomes={"ours": USUAL | change})]
        assert bool(judge_stored(night.store, run, attempts).rerun_reasons()) == (metric != "compile_time")


def test_one_pair_does_not_clear_a_loss_that_the_hosts_speed_may_explain():
    def verdict(*news):
        sides = [(host(30), new) for new in news]
        pairs = [Pair(*([attempt(outcomes={"ours": USUAL | own})] for own in both)) for both in sides]
        (ours,) = (change for change in judge_all(pairs, [], 1, []) if change.impl == "ours")
        return ours.metrics["host_time"].verdict

    stray = host(45) | {"host_loop_us": 80}
    assert verdict(host(30)) == "same" and verdict(stray) == "unsure"
    assert verdict(host(30, slower=1.6), host(30), host(30)) == "same"
