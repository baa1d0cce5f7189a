"""History for past commits. A self-timed command gives times that no load can move."""

import pytest
from nights import Nights, attempt, new_run

from nightbench.analysis.decisions import forget
from nightbench.backfill import add_to_history
from nightbench.records import Source
from nightbench.report.pages import latest_pages
from nightbench.store.store import Store

ENTRY = '[rerun]\ntimes = 1\n[repos.mine.self_timed.gemm]\ncommand = "sh bench.sh"\ncandidate = "ours"\n'
SCRIPT = """echo '{"config": "n1", "impl": "ours", "time_us": '$(cat time)'}'"""


def commit(project, monkeypatch, day, files):
    monkeypatch.setenv("GIT_COMMITTER_DATE", f"2025-03-{day:02d}T23:00:00-02:00")
    return project.repo.commit(files, f"Day {day}")


def test_commits_are_dated_measured_once_and_become_the_first_nights_reference(
    project, monkeypatch, inbox, prefect
):
    project.configure(ENTRY, benchmarks="[]", repo='build = "test ! -e broken"')
    commit(project, monkeypatch, 1, {"time": "100"})
    commit(project, monkeypatch, 2, {"broken": ""})
    (project.repo.path / "broken").unlink()
    commit(project, monkeypatch, 3, {"time": "300"})
    last = commit(project, monkeypatch, 3, {"time": "200"})
    commit(project, monkeypatch, 5, {"bench.sh": SCRIPT, "time": "250"})

    project.cli("backfill", "main~4..main~1", "--steps", "1")
    shown = project.cli("backfill", "main~4..main~1", code=3).stdout.splitlines()

    assert shown[0].startswith("2025-03-02") and shown[0].endswith('"Day 1": 1 of 1 rows timed')
    assert "the build exited with code 1" in shown[1] and shown[-2].endswith("stored before")
    results = project.results()
    assert results.time_us.tolist() == [100, 300, 200] and set(results.verdict) == {"new"}
    assert results.started_at.dt.day.tolist() == [2, 4, 4] and not inbox.read()
    (page,) = (
        text for name, text in latest_pages(Store(project.folder / "results")).items() if ".md" in name
    )
    assert last in page and "with the newer bench.sh" in page and "dated by its commit" in page

    project.cli("run", code=1)  # The rematch runs the newer script on the reference, too.
    (message,) = inbox.read()
    assert "25.0% slower (cause: commit)" in message and "Day 5" in message


def test_a_forgotten_commit_is_measured_again(project):
    project.configure(ENTRY, benchmarks="[]")
    project.repo.commit({})
    project.repo.commit({"bench.sh": SCRIPT, "time": "100"})
    store, command = Store(project.folder / "results"), ("backfill", "main~1..", "--steps", "1")
    project.cli(*command)
    forget(store, store.latest_run(), "the card was busy")
    assert "1 of 1 rows timed" in project.cli(*command).stdout and len(store.runs()) == 1
    assert "stored before" in project.cli(*command).stdout


@pytest.mark.parametrize(
    ("span", "message"),
    [
        ("main", "is no range"),
        ("main..main~1", "older commit first"),
        ("main..topic", "not their past"),
        ("main~100..", "ends at main~1"),
    ],
)
def test_a_range_that_is_not_the_nights_past_is_refused(project, span, message):
    project.repo.commit({"a": ""})
    project.repo.commit({"b": ""})
    project.repo.git("switch", "--create", "topic")
    project.repo.commit({"c": ""})
    assert message in project.cli("backfill", span, code=2).stderr


def backfilled(nights, time_us, day, *others):
    nights._commits.append(time_us)
    attempts = [attempt(config=config, times={"theirs": 120, "ours": time_us}) for config in ("n1", *others)]
    sources = [Source(name="mine", sha=f"{len(nights._commits) - 1:012d}")]
    add_to_history(nights.store, new_run(attempts, day, sources=sources), attempts)


def test_losses_and_rows_of_the_past_raise_no_alarm_later(tmp_path):
    nights = Nights(Store(tmp_path))
    backfilled(nights, 150, -1, "since_removed")
    backfilled(nights, 100, -9, "since_removed")
    assert nights.outcomes(150, 150, 165) == [("same", 0, False), ("same", 0, False), ("regressed", 1, True)]


@pytest.mark.parametrize("day", [-9, 1, 400])
def test_a_backfill_after_the_nights_neither_hides_a_loss_nor_makes_one(tmp_path, day):
    nights = Nights(Store(tmp_path))
    backfilled(nights, 100, -20)
    nights.outcomes(100, 100)
    page = nights.page()
    backfilled(nights, 50, day)
    backfilled(nights, 130, day + 1)
    assert nights.page() == page
    assert nights.outcomes(100, 130) == [("same", 0, False), ("regressed", 1, True)]
