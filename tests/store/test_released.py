"""Stores as each released format wrote them. Never write them again: migrate what no longer opens."""

import shutil
from pathlib import Path

import pytest
from nights import attempt, store_night, thrice

from nightbench import load_attempts, load_results
from nightbench.analysis import night
from nightbench.store.store import Store

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(params=sorted(Path(__file__).with_name("released").iterdir()), ids=lambda folder: folder.name)
def store(request, tmp_path):
    """Two nights. On the first, n2 is wrong; on the second, n1 is a quarter slower."""
    return Store(shutil.copytree(request.param, tmp_path / "results"))


def test_results_and_samples_open_whole(store):
    ours = load_results(store.folder).query("impl == 'ours'")
    assert list(ours.status) == ["ok", "wrong", "ok", "ok"]
    timed = ours.query("status == 'ok'")
    assert list(timed.ratio) == pytest.approx([1, 0.8, 1])
    assert list(timed.verdict) == ["new", "regressed", "new"]
    attempts = load_attempts(store.folder).query("impl == 'ours' and config == 'n1'")
    assert list(map(list, attempts.samples_us)) == [[100] * 8, *[[125] * 8] * 3]


def test_an_open_regression_carries_over_without_a_second_alarm(store):
    opened_by = store.latest_run().run_id
    run, found = store_night(store, [*thrice(times={"theirs": 100, "ours": 125}), attempt("n2")])
    assert (found["n1", "ours"].verdict, found["n1", "ours"].since_run) == ("regressed", opened_by)
    assert found["n2", "ours"].verdict == "same"
    assert night.exit_code(run, list(found.values())) == 0


def test_what_format_1_accepted_stays_accepted(tmp_path):
    """Two nights. On the second, n1 and n2 are a quarter slower, and n1 was then accepted."""
    store = Store(shutil.copytree(Path(__file__).with_name("format1_accepted"), tmp_path / "results"))
    for _ in range(5):
        rows = [each for n in ("n1", "n2") for each in thrice(config=n, times={"theirs": 100, "ours": 125})]
        _, found = store_night(store, rows)
    assert [(found[n, "ours"].verdict, found[n, "ours"].standing) for n in ("n1", "n2")] == [
        ("same", False),
        ("regressed", True),
    ]
    assert len(list(store.folder.glob("ledgers/*.accepted.parquet"))) == 1
