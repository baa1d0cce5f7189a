"""The first screen, in Chromium: the news and the families."""

import pytest
from dashboards import B200, H100, REPO_URL, WHY, go, night, row, row_options, settled, sha, started_at, texts
from playwright.sync_api import expect

from nightbench.analysis import decisions
from nightbench.report.tables import tables
from nightbench.store.files import UnreadableFile

STORIES = "#news .story"


def span(first, last):
    return f"kernels {sha(first)[:10]}..{sha(last)[:10]}"


def test_an_empty_store_says_so(visit):
    assert texts(visit(), ".notice") == ["No run has been stored yet."]


def test_a_quiet_night_says_so(store, visit):
    night(store, 0, row())
    night(store, 1, row(), next_due=started_at(2))
    assert texts(visit(day=2), "#news") == ["No failures, and no moves to report."]


def test_an_overdue_missed_or_unreadable_run_is_never_good_news(store, visit):
    night(store, 0, row())
    last = night(store, 2, row(), missed=[started_at(1)], next_due=started_at(3))
    (store.folder / "rows" / f"{last.run_id}.parquet").write_bytes(b"PAR1")
    with pytest.warns(UnreadableFile):
        page = visit(day=6)
    assert texts(page, STORIES) == [
        "overdue A run was due 2026-01-04 00:00, 3 days ago, and this page does not have it.",
        "incomplete run its results are missing or cannot be read",
        "no run 1 scheduled run missed before this one: 2026-01-02 00:00.",
    ]
    assert "as of 2026-01-01" in texts(page, ".families")[0]


def test_the_rows_that_one_commit_slowed_are_told_together_with_the_worst_first(store, visit):
    factors = {f"n{i}": 1.03 for i in range(6)} | {"n6": 1.5}
    for day in range(8):
        night(store, day, *map(row, factors))
    slowed = (row(config, 100 * factor) for config, factor in factors.items())
    night(store, 8, *slowed, proven=factors, blamed=sha(77))
    page = visit()
    assert texts(page, STORIES) == [
        f'regressed 7 rows in the last run First bad commit: kernels {sha(77)[:10]} "Unroll less" '
        f"Why: {WHY} 50.0% slower gemm n6 3.0% slower gemm n0 3.0% slower gemm n1 3.0% slower gemm n2 3 more"
    ]
    assert page.locator(f"#news a[href='{REPO_URL}/commit/{sha(77)}']").count() == 1


def test_trouble_comes_first_whichever_gpu_has_it(store, visit):
    for day in (0, 1):
        night(store, day, row(ours="wrong" if day else 100), row("n2"))
    for day in (2, 3):
        night(store, day, row(ours=100 if day == 2 else 80), device=B200, proven={"n1": 0.8})
    page = visit()
    assert texts(page, STORIES) == [
        f"wrong 1 row in the last run on {H100} Commits: {span(0, 1)} gemm n1 cause of wrong",
        f"improved 1 row in the last run on {B200} Cause: a commit · Commits: {span(2, 3)} "
        f"25.0% faster gemm n1 Why: {WHY}",
    ]
    assert texts(page, "h2") == ["News", H100, B200]
    assert "No failures" not in page.inner_text("main")


def test_a_regression_stays_open_when_its_row_is_skipped(store, visit):
    night(store, 0, row(), row("n2"))
    night(store, 1, row(ours=120), row("n2"), proven={"n1": 1.2})
    night(store, 2, row(ours="skipped"), row("n2"))
    page = visit()
    assert texts(page, STORIES) == [
        f"skipped 1 row in the last run Commits: {span(1, 2)} gemm n1 cause of skipped",
        f"regressed 1 row since 2026-01-02 (1 day) Cause: a commit · Commits: {span(0, 1)} "
        f"20.0% slower gemm n1 Why: {WHY}",
    ]
    assert texts(go(page, show="regressed"), "tbody a") == ["gemm n1"]


def test_a_row_that_has_long_been_wrong_says_since_when_and_through_which_commits(store, visit):
    for day in range(11):
        night(store, day, row(ours=100 if day < 2 else "wrong"))
    page = visit()
    assert texts(page, STORIES) == [
        f"wrong 1 row since 2026-01-03 (8 days) Commits: {span(1, 2)} gemm n1 cause of wrong"
    ]
    assert page.locator(f"#news a[href='{REPO_URL}/compare/{sha(1)}...{sha(2)}']").count() == 1


def test_what_is_out_of_sight_or_moved_by_others_is_news_and_a_known_failure_comes_last(store, visit):
    steady = [row(f"steady{i}") for i in range(5)]
    night(store, 0, *steady, *map(row, ("gone", "alone", "rival", "unchecked")), row("known", "error"))
    decisions.accept(store, None, "waits for the next driver", lambda each: each.config == "known")
    unchecked = row("unchecked", outcomes={"ours": {"checked_against": None}})
    changed = [row("alone", theirs="oom"), row("rival", theirs=132), unchecked, row("known", "error")]
    night(store, 1, *steady, *changed)
    stories = texts(visit(), STORIES)
    expected = [
        ("unchecked", "gemm unchecked nothing gives the right answer"),
        ("lost baseline", "gemm alone theirs: oom: cause of oom"),
        ("gone", "gemm gone the benchmarks no longer define it"),
        ("baseline moved", "theirs 20.0% slower gemm rival"),
        ("error", "Known: waits for the next driver gemm known"),
    ]
    for story, (state, said) in zip(stories, expected, strict=True):
        assert story.startswith(state) and said in story


def test_an_accepted_regression_leaves_the_news_and_its_row_gives_the_reason(store, visit):
    night(store, 0, row())
    night(store, 1, row(ours=120), proven={"n1": 1.2})
    decisions.accept(store, None, "more accurate", lambda each: True)
    page = visit()
    assert texts(page, STORIES) == []
    assert "accepted more accurate" in texts(go(page, **row_options()), "#latest")[0]


def test_each_family_has_its_mean_spread_worst_row_and_trend(store, visit):
    for day, factor in enumerate((1, 1, 0.5)):
        rows = [
            row("n1", 100 * factor, 200),
            row("n2", 200 * factor, 90),
            row("n", 80 * factor, None, kernel="scan"),
        ]
        night(store, day, *rows, proven=dict.fromkeys(("n1", "n2", "n"), factor))
    page = visit()
    expect(page.locator(".sparkline")).to_have_count(2)
    assert texts(page, ".families tbody tr") == [
        "gemm improved 2 ours against theirs 1.897 0.900 n2 +100.0%",
        "scan improved 1 ours No ratio to a baseline +100.0%",
    ]
    assert page.locator(".spread a title").all_text_contents() == ["n1: 4.000", "n2: 0.900"]
    assert not [url for url in page.loaded if "-gemm-" in url]
    page.click(".spread .slower circle")
    assert texts(settled(page), "h1") == ["gemm n2"]


def test_a_row_that_joins_a_family_is_no_trend(store, visit):
    for day in range(4):
        night(store, day, row(), *([row("fast", 10)] if day > 1 else []))
    expect(visit().locator("td.trend")).to_have_text("0.0%")


def test_a_clone_shows_the_published_charts_with_nothing_built(published, visit):
    page = visit()
    page.goto((published.folder / "pages/dashboard/index.html").as_uri())
    settled(page).get_by_role("link", name="flash_attention4", exact=True).first.click()
    assert settled(page).locator("#roofline circle").count() > 0
    page.loaded.clear()  # They lie outside the fixture's folder.


def test_the_published_run_has_the_pages_means_marks_and_notes(published, store, visit):
    run = published.runs()[0]  # It has every family.
    store.finish(run, results := published.results(run.run_id))
    page = visit()
    means = [f"{table.geometric_mean:.3f}" for table in tables(results) if table.geometric_mean]
    assert list(filter(None, texts(page, "td[data-title=Mean]"))) == means
    (fp4,) = texts(page, ".families tr:has-text('fp4_mqa_logits')")
    assert "deepgemm skipped" in fp4 and "emulated" in fp4

    page.get_by_role("link", name="fp4_mqa_logits").click()
    notes = texts(settled(page), "#notes li")
    assert any("deepgemm: skipped: needs sm_100" in note for note in notes)
    assert any(note.startswith("torch: Eager") for note in notes)
    assert page.locator("#roofline circle").count() > 0

    host_bound = sum(bool(r.host_bound) for r in results if r.role == "candidate")
    assert texts(go(page, find="host-bound"), "#count")[0].startswith(f"{host_bound} of ")
    for find, kernel in (("torch-flash", "flash_attention4"), ("cumsum (bwd)", "cumsum")):
        found = texts(go(page, find=find), "tbody a")
        assert found and all(name.startswith(kernel) for name in found)
    assert all(name.endswith("(bwd)") for name in found)
    ratios = texts(go(page, view="table", family="gate_linear"), "td[data-title=Ratio]")
    assert sorted(ratios) == sorted(
        f"{r.ratio:.3f}" for r in results if r.kernel == "gate_linear" and r.ratio
    )
