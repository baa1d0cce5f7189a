import io
import json
from pathlib import Path

from nights import attempt, store_night
from rich.console import Console

from nightbench.records import SELF_TIMED, Phase
from nightbench.report.terminal.calibration import show_calibration
from nightbench.report.terminal.results import show_results
from nightbench.store.store import Store

RESULTS = Path(__file__).parents[3] / "results"


def shown(show, *arguments, width):
    console = Console(file=io.StringIO(), width=width, markup=False)
    show(console, *arguments)
    return [" ".join(line.split()) for line in console.file.getvalue().splitlines()]


def test_a_narrow_terminal_drops_whole_columns_and_says_which():
    store = Store(RESULTS)
    run = store.runs()[0]  # It has every family.
    results = [result for result in store.results(run.run_id) if result.kernel in ("cumsum", "addmm")]
    narrow, wide = ("\n".join(shown(show_results, run, results, width=width)) for width in (80, 200))
    assert "also shows: " in narrow and "also shows" not in wide and "95% interval TFLOP/s" in wide
    for result in (result for result in results if result.ratio):
        assert f"{result.time_us:.2f}us {result.ratio:.3f} {result.runs}" in narrow


def test_calibration_reports_the_worst_trial_and_the_intervals_that_cover():
    found = json.loads(next(RESULTS.glob("calibration/*.json")).read_text())
    workload = found["workloads"][0]
    workload["same_twice"][3]["ratio"] = 0.95
    workload["pairs"] = [
        {"ratio": ratio, "ratio_low": ratio / 1.01, "ratio_high": ratio * 1.01, "notes": []}
        for ratio in (2, 2, 2.1)
    ]
    same, pairs, _ = (
        line for line in shown(show_calibration, found, width=200) if line.startswith("gemm 1024")
    )
    assert same.split()[3] == "5.00%"
    assert pairs.endswith("2.0000 5.00% +/-1.00% 2 of 3")


def test_even_a_narrow_terminal_shows_the_path_the_break_even_and_the_phases(tmp_path):
    rows = [
        attempt(outcomes={"ours": {"path": "emulated"}}),
        attempt(
            kernel="race",
            times={"theirs": 1, "ours": 9},
            outcomes={"theirs": {"on_cpu": True}},
            params={"n": 8},
            views={"cpu_vs_gpu": "n"},
            timer="wall",
        ),
    ]
    store = Store(tmp_path)
    run, _ = store_night(store, rows, phases=[Phase(name="check", seconds=3)])
    text = " ".join(shown(show_results, run, store.results(run.run_id), width=60))
    assert "ours (emulated) is 1.000x" in text and "1.000 1 emulated" in text
    assert "The CPU is faster at n = 8." in text and text.count("geometric mean") == 1
    assert text.endswith("Where the time went: check 3.0 s; together 3.0 s.")


def test_even_a_narrow_terminal_says_that_a_rate_is_self_timed(tmp_path):
    rate = {"unit": "GB/s", "checked_against": None}
    outcomes = {"theirs": rate | {"value": 400.0}, "ours": rate | {"value": 500.0}}
    store = Store(tmp_path)
    run, _ = store_night(
        store, [attempt(times={"theirs": [], "ours": []}, outcomes=outcomes, timer=SELF_TIMED)]
    )
    text = " ".join(shown(show_results, run, store.results(run.run_id), width=60))
    assert "ours (self-timed) is 1.250x" in text and "400.00 GB/s 500.00 GB/s 1.250" in text
    assert "nor checked the outputs" in text and "warmup=auto" not in text
