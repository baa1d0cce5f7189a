import pytest
from nights import attempt, new_run, store_night

from nightbench.analysis import night
from nightbench.records import Ceiling
from nightbench.store.ledger import History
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
    found = night.judge_stored(store, run, attempts).rerun_reasons()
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


def test_a_gpu_that_loses_to_a_cpu_is_not_rerun_for_that(store):
    row = {"times": {"theirs": 5, "ours": 20}, "outcomes": {"theirs": {"on_cpu": True}}, "timer": "wall"}
    assert reasons(store, [attempt(**row)]) == {}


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
    assert night.exit_code(run, night.Night(run, attempts, History(device=run.device)).results) == code
