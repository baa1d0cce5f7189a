"""The page and the dashboard show the same latest results."""

import json
import re

import pytest
from nights import attempt, store_night

from nightbench.records import IMPORTED
from nightbench.report.site import latest_files
from nightbench.store.store import Store


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


def on_page(files):
    """The configs that are shown, and those that are listed as removed."""
    text = files["nvidia-h100.md"]
    return re.findall(r"\n\| `(\w+)` \| [\d.]+us", text), re.findall(
        r"- \*\*gone\*\*: `\w+` `ours` on `(\w+)`", text
    )


def on_dashboard(files):
    entries = (json.loads(line[:-1]) for line in files["dashboard/latest.js"].splitlines()[1:-1])
    rows = [entry for entry in entries if "config" in entry]
    return tuple([row["config"] for row in rows if ("gone" in row) == gone] for gone in (False, True))


@pytest.mark.parametrize(("tonight", "removed"), [(["a", "b"], []), (["a"], ["b"])])
def test_after_night_import_night_only_a_row_of_the_first_night_can_be_removed(store, tonight, removed):
    first, _ = store_night(store, [attempt("a"), attempt("b")])
    imported = attempt("old", timer=IMPORTED)
    store_night(store, [imported], imported_from="old.md", catalog=[*first.catalog, imported])
    store_night(store, [attempt(config) for config in tonight])
    files = latest_files(store, with_dashboard=True)
    assert on_page(files) == on_dashboard(files) == (tonight, removed)


def test_a_row_that_the_last_run_left_out_is_shown_from_the_run_before(store):
    first, _ = store_night(store, [attempt("a"), attempt("b")])
    store_night(store, [attempt("b")], catalog=first.catalog)
    files = latest_files(store, with_dashboard=True)
    assert on_page(files) == on_dashboard(files) == (["a", "b"], [])
