"""History comes from the rows and the decisions alone, in the order in which they were stored."""

import shutil
from dataclasses import replace

import pytest
from nights import attempt, new_run, store_night
from projects import cli

from nightbench import load_results
from nightbench.analysis import decisions
from nightbench.analysis.history import ledger_of
from nightbench.analysis.night import judge_stored
from nightbench.config.tables import Schedule
from nightbench.records import IMPORTED
from nightbench.report import dashboard
from nightbench.store.files import UnreadableFile
from nightbench.store.store import Store

SAME, ALARM, STILL_OPEN = ("same", 0, False), ("regressed", 1, True), ("regressed", 0, False)


def accept(night, run=None):
    return decisions.accept(night.store, run, "why", lambda _: True)


def command(night, *arguments, code=0):
    return cli(night.store.folder.parent, *arguments, code=code)


def afresh(store):
    return replace(ledger_of(Store(store.folder)), covers=[])


@pytest.fixture
def eventful(night):
    night.outcomes(100, 120, (120, 200), 90, "wrong")
    accept(night)
    night.outcomes(90, 130, (130, "error"))
    return night


def test_a_lost_ledger_is_rebuilt_exactly(eventful):
    before, page = afresh(eventful.store), eventful.page()
    shutil.rmtree(eventful.store.folder / "ledgers")
    eventful.store = Store(eventful.store.folder)
    assert afresh(eventful.store) == before and eventful.page() == page
    assert eventful(130, "error").outcome == STILL_OPEN


@pytest.mark.parametrize("damaged", [1, 3])
def test_a_damaged_ledger_is_named_and_nothing_is_lost(eventful, damaged):
    before = afresh(eventful.store)
    for file in sorted(eventful.store.folder.glob("ledgers/*"))[-damaged:]:
        file.write_text("")
    with pytest.warns(UnreadableFile, match="ledgers"):
        assert afresh(eventful.store) == before


def test_a_clock_that_was_a_month_ahead_changes_no_order(night):
    night(), night(day=31)
    slow = night(120)
    assert [slow.outcome, night(120).outcome, night(100).outcome[0]] == [ALARM, STILL_OPEN, "improved"]
    latest = night()
    assert f"Run `{latest.run.run_id}`" in night.page() and night.store.latest_run() == latest.run
    assert list(load_results(night.store.folder).run_id.unique()[[2, -1]]) == [
        slow.run.run_id,
        latest.run.run_id,
    ]


def test_a_run_that_never_finished_does_not_swallow_its_alarm(night):
    night()
    (night.store.folder / "runs" / f"{night(120).run.run_id}.parquet").unlink()
    assert night(120, day=5).outcome == ALARM


def test_hosts_that_overlap_lose_no_history(night):
    store, rows = night.store, [[attempt("n1")], [attempt("n2")]]
    catalog = new_run(rows[0] + rows[1]).catalog
    judged = [judge_stored(store, new_run(row, day, catalog=catalog), row) for day, row in enumerate(rows)]
    for each in reversed(judged):
        each.finish(Store(store.folder), Schedule())
    found = store_night(store, rows[0] + rows[1])[1]
    assert [found[config, "ours"].verdict for config in ("n1", "n2")] == ["same", "same"]


def test_judging_and_the_page_read_no_more_files_as_history_grows(night, monkeypatch):
    store, rare = night.store, new_run([attempt("n1"), attempt("rare"), attempt("never")]).catalog
    store_night(store, [attempt("rare")], catalog=rare)
    opened, file, counts = [], store.place.file, []
    monkeypatch.setattr(store.place, "file", lambda name: opened.append(name) or file(name))
    for _ in range(16):
        opened.clear()
        store_night(store, [attempt()], catalog=rare)
        assert "`rare`" in night.page()
        counts.append(len(opened))
    assert counts[-1] == counts[7] and len(list(store.folder.glob("ledgers/*"))) == 3


def test_accept_closes_what_it_names_and_shows_on_the_page(night):
    night()
    run = night(120, machine=1).run
    assert not decisions.accept(night.store, None, "why", lambda row: row.config == "absent")
    assert run.run_id in command(night, "accept", "--reason", "more <b>accurate</b>", "--only", "n1").stdout
    assert "more &lt;b&gt;accurate" in night.page() and "**regressed**" not in night.page()
    assert '"accepted"' in "".join(dashboard.files(night.store).values())
    assert night(120).outcome == SAME and "accurate" in night.page()
    assert night(130).outcome == ALARM and "accurate" not in night.page()


def test_accept_takes_an_earlier_run(night):
    _, middle, _ = (night(ours).run for ours in (100, 120, 140))
    accept(night, middle)
    assert night.outcomes(120, 140) == [SAME, ALARM]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["accept", "--reason", " "], "must say why"),
        (["accept", "--reason", "x", "--kernel", "dubble"], "did you mean 'double'"),
        (["forget", "nonesuch", "--reason", "x"], "no run 'nonesuch'"),
    ],
)
def test_bad_usage_is_named(night, arguments, message):
    night()
    assert message in command(night, *arguments, code=2).stderr


def test_a_change_that_restarts_history_is_told_once_with_its_size(night):
    night()
    restarted = night(200, params={"n": 2})
    assert restarted.outcome == ("new", 0, True) and "history restarts" in night.page()
    assert restarted.message == [
        "history restarts: double n1 ours: its params changed, so it is not judged. "
        "Against its last night, n1 is 100.0% slower."
    ]
    assert night(200, params={"n": 2}).outcome == SAME


def test_a_restart_is_set_against_the_last_night_that_was_measured(night):
    night(100, params={"n": 1}), night(400, params={"n": 4}), night(100, params={"n": 1})
    store_night(night.store, [attempt(times={"ours": 7}, timer=IMPORTED)], imported_from="old.csv")
    assert night(200, params={"n": 2}).ours.slowdown == pytest.approx(1)


@pytest.mark.parametrize("forgotten", [False, True])
def test_accepting_a_failure_leaves_an_earlier_loss_open(night, forgotten):
    night.outcomes(100, 130)
    broken = night("error", commit=False).run.run_id
    command(night, "accept", "--only", "n1", "--reason", "the card is away")
    if forgotten:
        command(night, "forget", broken, "--reason", "a broken card")
    assert night(130, commit=False).outcome == STILL_OPEN


def test_a_row_is_gone_even_if_another_benchmark_was_not_run(tmp_path):
    store = Store(tmp_path)
    store_night(store, [attempt("n1"), attempt("n1", "other")])
    run, _ = store_night(store, [attempt("N1")], catalog_is_partial=True)
    assert [(gap.kind, gap.kernel, gap.config) for gap in run.gaps] == [("gone", "double", "n1")]


def test_a_run_that_was_accepted_and_then_forgotten_is_no_reference(night):
    night()
    slow_card = night(150, code=100).run.run_id
    command(night, "accept", "--reason", "noise")
    command(night, "forget", slow_card, "--reason", "the fan had failed")
    assert night(150).outcome == ALARM


def test_forget_takes_a_run_and_what_followed_from_it_out_of_history_but_keeps_its_files(night):
    night()
    experiment = night(50).run.run_id
    assert night(100).outcome == ALARM
    files = set(night.store.folder.glob(f"*/{experiment}.parquet"))

    command(night, "forget", experiment, "--reason", "an experiment")

    assert "regressed" not in night.page() and experiment not in "".join(
        dashboard.files(night.store).values()
    )
    assert night(100).outcome == SAME and len(files) == 3 and all(file.exists() for file in files)
    assert set(load_results(night.store.folder).query("forgotten == 'an experiment'").run_id) == {experiment}
    assert "forgotten already" in command(night, "forget", experiment, "--reason", "x", code=2).stderr
    assert "was forgotten" in command(night, "accept", "--run", experiment, "--reason", "x", code=2).stderr
