"""The dashboard, from real Parquet to real Chromium."""

import difflib
import fnmatch
import importlib.util
import json
import os
import shutil
import subprocess
from datetime import timedelta
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from dashboards import REPO_URL, confirmed, row, run_id, sha, started_at, store_run, write_site
from playwright.sync_api import expect, sync_playwright
from servers.programs import program

from nightbench.records import Row, Source
from nightbench.report import dashboard
from nightbench.report.tables import tables
from nightbench.store.store import Store, UnreadableFile

NASTY = (
    """</script><script>alert(1)</script><img src=x onerror=alert(2)> "a" 'b' | $(echo c) `d` [*] &lt; µ#%"""
)
PATIENCE_MS = 120_000
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium-browser") or program("chromium")
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic"]
        yield playwright.chromium.launch(
            executable_path=chromium, args=flags, chromium_sandbox=os.geteuid() != 0
        )


@pytest.fixture
def visit(browser, store, tmp_path):
    """Opens the store's dashboard, which must raise nothing and load nothing from outside its folder."""
    pages, faults = [], []

    def visit(store=store, *, day=0, **options):
        url = write_site(store, tmp_path)
        page = browser.new_page(**options)
        pages.append(page)
        page.loaded = []
        page.set_default_timeout(PATIENCE_MS)
        page.on("request", lambda request: page.loaded.append(request.url))
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda said: "Content Security" in said.text and faults.append(said.text))
        page.add_init_script(f"Date.now = () => {started_at(day).timestamp() * 1000}")
        page.goto(url)
        page.locator("#news h2, #notice:not(:empty)").first.wait_for()
        return page

    yield visit
    inside = (tmp_path / "dashboard").as_uri()
    faults += [url for page in pages for url in page.loaded if not url.startswith(inside)]
    for page in pages:
        page.close()
    assert faults == []


def open_row(page, text):
    page.locator("#rows a", has_text=text).click()
    page.locator("#chart .legend").wait_for()


def drawn(page, meta):
    """The heights of each unbroken piece that the chart draws."""
    traces = page.evaluate("meta => chart.data.filter(t => t.meta === meta).map(t => t.y)", meta)
    pieces = [[]]
    for height in (height for trace in traces for height in trace):
        if height is None:
            pieces.append([])
        else:
            pieces[-1].append(height)
    return [piece for piece in pieces if piece]


def commands(page):
    """The arguments that a real shell hands to each command."""
    echo = "nightbench() { printf '%s\\0' \"$@\"; }; "
    lines = page.locator("#commands pre").all_text_contents()
    return [subprocess.check_output(["sh", "-c", echo + line], text=True).split("\0")[:-1] for line in lines]


def words(locator):
    return [" ".join(text.split()) for text in locator.all_inner_texts()]


@pytest.fixture
def three_nights(store):
    for day in range(3):
        store_run(store, day, row(ours=100.0 + day), row("n2", timer=f"timer{day}"))
    return dashboard.files(store)


@pytest.mark.filterwarnings("ignore::nightbench.store.store.UnreadableFile")
def test_the_history_does_not_depend_on_the_order_of_the_files(store, three_nights):
    for place, file in enumerate(sorted(store.folder.glob("rows/*"))):
        file.rename(file.with_name(f"{9 - place}.parquet"))
    history = {name: text for name, text in three_nights.items() if "/history/" in name}
    assert history and history.items() <= dashboard.files(store).items()


def test_the_files_lie_in_one_folder_with_the_chart_librarys_licence(three_nights):
    assert all(name.startswith("dashboard/") for name in three_nights)
    assert "Licensed under the MIT license" in three_nights["dashboard/plotly.min.js"][:300]


def test_trials_and_unfinished_runs_change_no_byte(store, three_nights):
    store_run(store, 3, row(ours=5.0), trial=True)
    store_run(store, 4, row(ours=6.0))
    (store.folder / "runs" / f"{run_id(4)}.parquet").unlink()
    assert dashboard.files(store) == three_nights


def test_a_night_adds_one_line_to_the_history_files_of_its_quarter_and_touches_no_other(store):
    for day in (0, 100, 101):
        store_run(store, day, row(), row(kernel="scan"))
    before = dashboard.files(store)
    store_run(store, 102, row(), row(kernel="scan"))
    after = dashboard.files(store)
    changed = [name for name in after if after[name] != before[name] and name != "dashboard/latest.js"]
    assert [Path(name).parent.name for name in changed] == ["2026-Q2"] * 3
    for name in changed:
        edits = difflib.ndiff(before[name].splitlines(), after[name].splitlines())
        assert [edit[0] for edit in edits if edit[0] != " "] == ["+"]


def test_names_that_look_alike_keep_their_own_files(store):
    store_run(store, 0, *(row(kernel=name) for name in ("a/b", "A b", "../a.b", "é" * 300)))
    history = [name for name in dashboard.files(store) if "/history/" in name]
    assert len(history) == 5
    assert all(name.isascii() and name.count("/") == 3 and len(name) < 120 for name in history)


@pytest.fixture
def eventful_page(store, visit):
    store_run(store, 0, row("old", kernel="scan"), row("gone"))
    blame = {"first_bad": sha(7), "first_bad_repo": "kernels", "changed": ["driver 570 to 580"]}
    rows = [
        row("calm"),
        row("faster", 90.0, **confirmed("improved", 3)),
        row("open", 120.0, **confirmed("regressed", 0)),
        row("hung", "timeout"),
        row("slow", 125.0, **confirmed("regressed", 3), drift=-0.2, reference_ratio=1.1, **blame),
        row("broken", "wrong"),
        row("devices", 900.0, views=json.dumps({"cpu_vs_gpu": "n"})),
    ]
    defined = [Row(kernel=line["kernel"], config=line["config"], mode="fwd") for line, _ in rows]
    catalog = [*defined, Row(kernel="scan", config="old", mode="fwd")]
    store_run(store, 3, *rows, catalog=catalog, missed=[started_at(1)], next_due=started_at(4))
    store_run(store, 2, row("rate", 700.0, 350.0, timer="imported", unit="TFLOPS"), device="NVIDIA B200")
    return visit(day=4)


def test_news_comes_worst_first_and_loads_no_history(eventful_page):
    page = eventful_page
    news = words(page.locator("#news section").first.locator("li"))
    assert news == [
        "no run 1 scheduled run missed before this one: 2026-01-02 02:00.",
        "wrong gemm broken triton cause of wrong",
        "regressed gemm slow triton Ratio 0.880, -20.0% from the reference of 1.100 · triton 125.00 µs, "
        f"cublas 110.00 µs First bad commit: kernels {sha(7)[:10]} Changed: driver 570 to 580",
        "timeout gemm hung triton cause of timeout",
        "regressed gemm open triton open since 2026-01-01 Ratio 0.917 · triton 120.00 µs, cublas 110.00 µs",
        "improved gemm faster triton Ratio 1.222 · triton 90.00 µs, cublas 110.00 µs",
    ]
    assert page.locator(f"#news a[href='{REPO_URL}/commit/{sha(7)}']").count() == 1
    assert "1 row removed: gemm gone." in page.inner_text("#news")
    assert "as of 2026-01-01" in page.locator("#rows tr", has_text="scan").inner_text()
    assert not [url for url in page.loaded if "/history/" in url or "plotly" in url]


def test_the_table_filters_by_outcome_words_and_gpu(eventful_page):
    page = eventful_page
    page.select_option("#show", label="Slower than the baseline")
    assert words(page.locator("#rows a")) == ["gemm open", "gemm slow"]
    page.fill("#find", "GEMM slo")
    page.reload()
    expect(page.locator("#rows a")).to_have_text(["gemm slow"])
    page.fill("#find", "")
    page.select_option("#show", "")
    page.select_option("#gpu", "NVIDIA B200")
    assert words(page.locator("#rows tbody tr")) == [
        "gemm rate triton 700.00 TFLOPS cublas 350.00 TFLOPS 2.000 same imported"
    ]


def test_a_chart_breaks_where_results_are_not_comparable_and_failures_have_no_height(store, visit):
    changes = [{"timer": "events"}, {"cache": "warm"}, {"regime": "sustained"}, {"method_version": 2}]
    changes += [{"params": '{"n": 2}'}, {"inputs": "float16[2]"}]
    store_run(store, 0, row(ours=100.0))
    store_run(store, 1, row(ours=101.0))
    store_run(store, 2, row(ours="oom"))
    store_run(store, 3, row(ours=103.0))
    store_run(store, 4, problems=["the build failed"])
    store_run(store, 5, row(ours=105.0))
    method = {}
    for day, change in enumerate(changes, 6):
        store_run(store, day, row(ours=100.0 + day, **(method := method | change)))
    store_run(store, 12, row(ours=112.0, theirs=56.0, baseline="cutlass", **method))
    store_run(store, 13, row("other"))
    for day in (14, 15):
        slow = {"baseline": "cutlass", **confirmed("regressed", 14), **method}
        store_run(store, day, row(ours=140.0, theirs=56.0, **slow))
    page = visit()
    open_row(page, "n1")
    alone = [[time] for time in (103, 105, 106, 107, 108, 109, 110)]
    assert drawn(page, "ours") == [[100, 101], *alone, [111, 112, 140, 140]]
    assert drawn(page, "ratio")[0] == [0.5, 0.4, 0.4]
    assert len(drawn(page, "ratio")) == len(drawn(page, "theirs")) == len(drawn(page, "interval")) == 10
    assert drawn(page, "interval")[-1] == [0.502, 0.4016, 0.4016, 0.3984, 0.3984, 0.498]
    assert drawn(page, "regressed") == [[0.4]]
    assert drawn(page, "oom") == drawn(page, "incomplete") == [["failed"]]
    for said in ("timer from cupti to events", "baseline from cublas to cutlass", "the build failed"):
        expect(page.locator("#history table")).to_contain_text(said)
    ends = [sha(12), sha(14), "--repo", "kernels", "--kernel", "gemm", "--only", "n1"]
    settings = ["--timer", "events", "--cache", "warm", "--regime", "sustained"]
    assert commands(page) == [
        ["run", "--pin", f"kernels={sha(15)}", "--kernel", "gemm"],
        ["bench", "--kernel", "gemm", "--only", "n1", *settings],
        ["compare", *ends],
        ["bisect", *ends],
    ]


def test_text_stays_text_and_fits_a_dark_phone(store, visit):
    sources = [Source(name=NASTY, sha=sha(0), subject=NASTY, url="javascript:alert(3)//https://")]
    names = {"kernel": NASTY, "impl": f"a{NASTY}", "baseline": f"b{NASTY}"}
    said = {"verdict": "unsure", "verdict_reason": NASTY, "changed": [NASTY], "first_bad": NASTY}
    rate = {"unit": "<b>GB/s</b>", "timer": "self-timed"}
    store_run(store, 0, row(NASTY, **names, **said, **rate), device=NASTY, sources=sources, problems=[NASTY])
    data = [text for name, text in dashboard.files(store).items() if "history/" in name or "latest" in name]
    assert all(text.isascii() and "<" not in text for text in data)
    page = visit(viewport={"width": 360, "height": 700}, color_scheme="dark")
    overflows = "document.documentElement.scrollWidth > innerWidth"
    assert f"Changed: {NASTY}" in page.inner_text("#news")
    assert not page.evaluate(overflows)
    open_row(page, "alert")
    assert not page.evaluate(overflows)
    assert "self-timed" in page.inner_text("#row")
    assert f"b{NASTY}" in page.locator("#chart .legendtext").all_text_contents()
    assert "<b>GB/s</b> (higher is faster)" in page.locator("#chart .annotation-text").all_text_contents()
    page.evaluate("Plotly.Fx.hover(chart, [{curveNumber: 0, pointNumber: 0}])")
    expect(page.locator("#chart .hovertext")).to_contain_text(f"a{NASTY} 100 <b>GB/s</b>")
    assert page.locator("body img, body script, a[href^=javascript]").count() == 0
    assert page.evaluate("chart.layout.paper_bgcolor") != "#ffffff"
    run, bench = commands(page)
    assert run == ["run", "--pin", f"{NASTY}={sha(0)}", "--kernel", NASTY]
    assert bench[:-1] == ["bench", "--kernel", NASTY, "--only"]
    assert fnmatch.filter([NASTY, NASTY.replace("[*]", "*")], bench[-1]) == [NASTY]


def test_a_row_is_reached_by_keyboard_or_by_its_url_and_old_history_only_on_request(store, visit):
    for day in range(0, 500, 100):
        store_run(store, day, row(ours=100.0 + day), row(kernel="scan"))
    page = visit()
    page.focus("#find")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.locator("#chart .legend").wait_for()
    assert drawn(page, "ours") == [[300, 400, 500]]
    assert not [url for url in page.loaded if "2026-Q1" in url or "-scan-" in url]
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#history")).to_contain_text("2026-01-01 to")
    page.locator("#chart .legend").wait_for()
    assert drawn(page, "ours") == [[100, 200, 300, 400, 500]]
    shared = page.url
    page.go_back()
    expect(page.locator("#rows a").first).to_be_focused()
    page.goto(shared.replace("config=n1", "config=n9"))
    expect(page.locator("#notice")).to_contain_text("gemm n9 on NVIDIA H100 is not among the latest rows")
    page.goto("about:blank")
    page.goto(shared)
    expect(page.locator("#row h1")).to_have_text("gemm n1")


def test_all_but_the_chart_shows_without_the_library_and_from_older_files(store, visit, monkeypatch):
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name, *rest: None if name == "plotly" else find_spec(name, *rest)
    )
    store_run(store, 0, row())
    store_run(store, 1, row(ours="wrong"))
    for file in store.folder.glob("rows/*"):
        newer = ["value", "unit", "since_run", "changed", "first_bad", "drift", "views"]
        pq.write_table(pq.read_table(file).drop_columns(newer), file)
    page = visit()
    page.locator("#news li a").click()
    expect(page.locator("#history")).to_contain_text("There is no chart")
    expect(page.locator("#history table")).to_contain_text("cause of wrong")
    assert commands(page)[-1][:3] == ["bisect", sha(0), sha(1)]


def test_an_empty_store_says_so(visit):
    assert visit().inner_text("#notice") == "No run has been stored yet."


@pytest.fixture
def two_nights(store):
    store_run(store, 0, row())
    store_run(store, 1, row(), next_due=started_at(2) - timedelta(hours=3))


def test_a_quiet_night_says_so(two_nights, visit):
    assert words(visit(day=2).locator("#news li")) == ["No failures, and no moves to report."]


def test_an_overdue_or_unreadable_run_is_never_shown_as_good_news(store, two_nights, visit):
    (store.folder / "rows" / f"{run_id(1)}.parquet").write_bytes(b"PAR1")
    with pytest.warns(UnreadableFile):
        page = visit(day=5)
    assert words(page.locator("#news li")) == [
        "overdue A run was due 2026-01-02 23:00, 3 days ago, and this page does not have it.",
        "incomplete run its results are missing or cannot be read",
    ]
    assert "as of 2026-01-01" in page.inner_text("#rows")


def test_the_published_results_show_the_baseline_pages_ratios(visit):
    published = Store(Path(__file__).parents[2] / "results")
    last = published.latest_run()
    page = visit(published)
    page.select_option("#gpu", last.device)
    ratios = {ratio for table in tables(published.results(last.run_id)) for ratio in table.ratios}
    shown = page.locator("#rows td[data-title=Ratio]").all_text_contents()
    assert {f"{ratio:.3f}" for ratio in ratios if ratio >= 0.01} <= set(shown)
