import pytest
from nights import attempt, new_run, store_night, thrice

from nightbench.analysis import night
from nightbench.records import Ceiling
from nightbench.store.history import History
from nightbench.store.store import Store

CEILINGS = [
    Ceiling(name="memory", measured=3e12, physical=3.35e12, cache_bytes=50 << 20),
    Ceiling(name="fp16", measured=800e12, physical=1070e12),
]


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


def reasons(store, attempts, **fields):
    run = new_run(attempts, day=99, **fields)
    found = night.Night(run, attempts, History.before(store, run)).rerun_reasons()
    return {key[1]: why for key, why in found.items()}


def test_the_ratio_is_the_median_of_paired_ratios_against_the_fastest_correct_baseline(store):
    pairs = [(90, 100), (200, 210), (120, 150)]
    attempts = [
        attempt(
            round=index, times={"slow": 900, "theirs": theirs, "broken": "wrong", "copy": 1, "ours": ours}
        )
        for index, (theirs, ours) in enumerate(pairs)
    ]
    attempts.insert(
        0, attempt(times={"slow": 1, "theirs": 1, "broken": 1, "copy": 1, "ours": 999}, replaced=True)
    )
    _, found = store_night(store, attempts)
    ours = found["n1", "ours"]
    assert (ours.time_us, ours.baseline, ours.runs) == (150, "theirs", 3) and ours.ratio == pytest.approx(0.9)
    assert ours.ratio_low <= 0.8 + 1e-9 and ours.ratio_high >= 200 / 210 - 1e-9
    assert (found["n1", "broken"].time_us, found["n1", "broken"].runs, found["n1", "copy"].ratio) == (
        None,
    ) * 3


@pytest.mark.parametrize(
    ("rerun", "statuses"),
    [
        ({"theirs": 100, "ours": "wrong"}, ("ok", "wrong")),
        ({"theirs": 100, "ours": "error"}, ("ok", "error")),
        ({"theirs": "oom", "ours": 100}, ("ok", "ok")),
        ({"theirs": "wrong", "ours": 100}, ("wrong", "ok")),
    ],
)
def test_a_failure_in_a_rerun_is_not_outvoted(store, rerun, statuses):
    _, found = store_night(store, [attempt(), attempt(round=1, times=rerun), attempt(round=2)])
    assert (found["n1", "theirs"].status, found["n1", "ours"].status) == statuses
    assert (found["n1", "ours"].ratio is not None) == (statuses == ("ok", "ok"))


def test_rows_are_rerun_for_a_stated_reason_on_unrounded_values(store):
    store_night(store, [attempt("jumped")])
    attempts = [
        attempt("low", times={"theirs": 94.99, "ours": 100}),
        attempt("high enough", times={"theirs": 95.01, "ours": 100}),
        attempt("jumped", times={"theirs": 164, "ours": 100}),
        attempt("shared", disturbed="another process was on the GPU"),
        attempt("impossible", flops=2e11, flops_dtype="fp16"),
        attempt("failed", times={"theirs": 1, "ours": "wrong"}),
    ]
    assert reasons(store, attempts, ceilings=CEILINGS) == {
        "low": "below 0.95",
        "jumped": "differs from its history",
        "shared": "disturbed",
        "impossible": "past the physical limit",
    }


def test_rates_and_limits(store):
    rows = {"gemm": {"flops": 4e10, "bytes": 1e7}, "cached": {"bytes": 3.6e8}, "miscounted": {"bytes": 5e8}}
    attempts = [attempt(label, flops_dtype="fp16", **work) for label, work in rows.items()]
    _, found = store_night(store, attempts, ceilings=CEILINGS)
    gemm, cached, miscounted = (found[label, "ours"] for label in rows)
    assert (gemm.tflops, gemm.gbps, gemm.ceiling_share) == pytest.approx((400, 100, 0.5))
    assert (cached.cache_assisted, cached.past_limit) == (True, None)
    assert miscounted.past_limit == "5000 GB/s is past the card's physical limit of 3350"


@pytest.mark.parametrize(
    ("tonight", "verdict", "code"),
    [
        (thrice(times={"theirs": 101, "ours": 103}), "same", 0),
        (thrice(times={"theirs": 115, "ours": 115}), "machine_moved", 0),
        (thrice(times={"theirs": 100, "ours": 110}), "regressed", 1),
        (thrice(times={"theirs": 100, "ours": 90}), "improved", 0),
        (thrice(times={"theirs": 164, "ours": 100.7}), "baseline_moved", 0),
        (thrice(times={"theirs": 93, "ours": 107}), "unsure", 0),
        ([*thrice(times={"theirs": 100, "ours": 150})[:2], attempt(round=2)], "unsure", 0),
        ([attempt(times={"theirs": 100, "ours": 110})], "unsure", 0),
        (thrice(times={"theirs": 100, "ours": 110}, disturbed="shared"), "unsure", 0),
        (thrice(times={"theirs": "skipped", "slow": 500, "ours": 100}), "same", 0),
        (thrice(times={"theirs": 100, "ours": 200}, params='{"n": 2}'), "new", 0),
        (thrice(times={"theirs": 100, "ours": 200}, inputs="float32[2]"), "new", 0),
        (thrice(times={"theirs": 100, "ours": 200}, timer="events"), "new", 0),
        (thrice(times={"theirs": 100, "ours": 200}, device="NVIDIA A100"), "new", 0),
    ],
)
def test_verdicts(store, tonight, verdict, code):
    store_night(store, [attempt(times={"theirs": 100, "slow": 500, "ours": 100})])
    run, found = store_night(store, tonight)
    assert (found["n1", "ours"].verdict, night.exit_code(run, list(found.values()))) == (verdict, code)
    assert found["n1", "theirs"].verdict is None


def test_a_move_of_unknown_cause_stays_unsure_and_changes_no_reference(store):
    store_night(store, [attempt()])
    both = {"theirs": 180, "ours": 300}
    nights = ([attempt(times=both)], thrice(times=both), thrice(times=both), [attempt()])
    found = [store_night(store, night)[1]["n1", "ours"] for night in nights]
    assert [result.verdict for result in found] == ["unsure", "unsure", "unsure", "same"]
    assert found[0].verdict_reason.endswith("it was not rerun") and "both sides" in found[1].verdict_reason


@pytest.mark.parametrize("bad", [{"disturbed": "shared"}, {"times": {"theirs": "oom", "ours": 100}}])
@pytest.mark.parametrize("place", [0, 1])
def test_one_bad_night_does_not_silence_the_next_alarm(store, bad, place):
    for index in range(2):
        store_night(store, [attempt(**bad if index == place else {})])
    assert (
        store_night(store, thrice(times={"theirs": 100, "ours": 200}))[1]["n1", "ours"].verdict == "regressed"
    )


@pytest.mark.parametrize(
    ("statuses", "problems", "code"),
    [
        ([1000, "skipped"], [], 0),
        ([100, "wrong", "timeout"], [], 1),
        ([100, "oom"], [], 3),
        (["skipped"], [], 3),
        ([100], ["b.py did not load"], 3),
    ],
)
def test_exit_codes(statuses, problems, code):
    attempts = [
        attempt(f"n{n}", times={"theirs": 100, "peer": "error", "ours": ours})
        for n, ours in enumerate(statuses)
    ]
    run = new_run(attempts, problems=problems)
    assert night.exit_code(run, night.Night(run, attempts, History()).results) == code
