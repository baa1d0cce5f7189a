"""The dashboard's files, and what a night builds again."""

import difflib
import re
import shutil
from pathlib import Path

import pytest
from dashboards import night, row

from nightbench.analysis import decisions
from nightbench.report import dashboard
from nightbench.report.dashboard import metrics
from nightbench.store.files import UnreadableFile
from nightbench.store.store import Store


def history(files):
    return {name: text for name, text in files.items() if "/history/" in name}


@pytest.fixture
def runs(store):
    """One in the first quarter, and two in the second."""
    return [night(store, day, row(), row(kernel="scan")) for day in (0, 100, 101)]


def test_a_night_adds_one_line_to_the_history_files_of_its_quarter_and_touches_no_other(store, runs):
    before = history(dashboard.files(store))
    night(store, 102, row(), row(kernel="scan"))
    after = history(dashboard.files(store))
    changed = [name for name in after if after[name] != before[name]]
    assert [Path(name).parent.name for name in changed] == ["2026-Q2"] * 3
    for name in changed:
        edits = difflib.ndiff(before[name].splitlines(), after[name].splitlines())
        assert [edit[0] for edit in edits if edit[0] != " "] == ["+"]


def test_only_the_quarter_that_changed_is_read_and_the_files_equal_a_fresh_build(
    store, runs, monkeypatch, tmp_path
):
    dashboard.files(store)
    last = night(store, 102, row(), row(kernel="scan"))
    read, result_table = [], store.result_table
    monkeypatch.setattr(store, "result_table", lambda id, *rest: read.append(id) or result_table(id, *rest))
    files = dashboard.files(store)
    assert read == [run.run_id for run in (*runs[1:], last)]
    assert files == dashboard.files(Store(shutil.copytree(store.folder, tmp_path / "copy")))


def test_an_old_quarter_is_built_again_when_the_metrics_change(store, runs, monkeypatch):
    before = history(dashboard.files(store))
    monkeypatch.setattr(metrics, "SHOWN", metrics.SHOWN[:2])
    assert history(dashboard.files(store)) != before


def test_an_old_quarter_follows_a_run_that_is_damaged_restored_or_forgotten(store, runs):
    whole, file = history(dashboard.files(store)), store.folder / "rows" / f"{runs[0].run_id}.parquet"
    kept = file.read_bytes()
    file.write_bytes(b"PAR1")
    with pytest.warns(UnreadableFile):
        assert "cannot be read" in "".join(history(dashboard.files(store)).values())
    file.write_bytes(kept)
    assert history(dashboard.files(store)) == whole
    decisions.forget(store, runs[0], "the fan had failed")
    assert runs[0].run_id not in "".join(dashboard.files(store).values())


def test_trials_and_unfinished_runs_change_no_byte(store, runs):
    before = dashboard.files(store)
    night(store, 102, row(ours=5), trial=True)
    unfinished = night(store, 103, row(ours=6))
    (store.folder / "runs" / f"{unfinished.run_id}.parquet").unlink()
    assert dashboard.files(store) == before


def test_names_that_look_alike_keep_their_own_files(store):
    night(store, 0, *(row(kernel=name) for name in ("a/b", "A b", "../a.b", "é" * 300)))
    names = history(dashboard.files(store))
    assert len(names) == 5
    assert all(name.isascii() and name.count("/") == 3 and len(name) < 120 for name in names)


def test_the_page_loads_each_of_its_scripts_and_no_two_define_one_name(store):
    files = dashboard.files(store)
    listed = [f"dashboard/{name}" for name in re.findall(r'src="(.+?)"', files["dashboard/index.html"])]
    assert {name for name in files if name.endswith(".js")} == {*listed, "dashboard/latest.js"}
    defined = re.findall(r"^(?:async )?(?:function|const|let) (\w+)", "".join(map(files.get, listed)), re.M)
    assert len(defined) == len(set(defined)) > 0
