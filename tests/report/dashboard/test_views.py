"""The table, a family, and two sides compared, in Chromium; and what holds for every view."""

from dataclasses import replace

import pytest
from dashboards import B200, H100, go, lines, night, row, row_options, settled, sha, texts, tips
from playwright.sync_api import expect

from nightbench.records import Ceiling, Source
from nightbench.report import dashboard

NAMES = "#rows tbody td.name"
CEILINGS = [Ceiling(name="memory", measured=2e12), Ceiling(name="fp16", measured=800e12)]
FAMILY = {"gpu": H100, "kernel": "gemm"}
EVERY_VIEW = [{}, {"view": "table"}, {"view": "compare"}, FAMILY, row_options("n512")]


def gemm(n, ours, theirs, causal=False):
    work = {"flops": n * 1e7, "bytes": 1e7, "flops_dtype": "fp16", "params": {"n": n, "causal": causal}}
    outcomes = {"ours": {"host_us": 5000 / n, "peak_bytes": n * 2**20}}
    others = {"eager": 4 * theirs, "copy": 5}
    return row(f"n{n}{'_causal' * causal}", ours, theirs, others=others, outcomes=outcomes, **work)


@pytest.fixture
def two_nights(store):
    rest = [gemm(1024, 20, 18), gemm(1024, 80, 100, causal=True), row("n1", kernel="scan", mode="bwd")]
    first = night(store, 0, gemm(512, 10, 20), *rest, row("n2", kernel="scan"), ceilings=CEILINGS)
    slower = [gemm(512, 12.5, 20), *rest, row("n2", "wrong", kernel="scan")]
    return first, night(store, 1, *slower, ceilings=CEILINGS, proven={"n512": 1.25})


def click(page, selector):
    page.click(selector)
    return settled(page)


def choose(page, option, value):
    page.select_option(f"#choose-{option}", value)
    return settled(page)


def test_the_table_starts_with_the_worst_and_sorts_by_any_column(two_nights, visit):
    page = visit({"view": "table"})
    assert texts(page, NAMES) == ["scan n2", "gemm n512", "gemm n1024", "scan n1 (bwd)", "gemm n1024_causal"]
    assert texts(click(page, "#sort-row"), NAMES)[:2] == ["gemm n512", "gemm n1024"]
    times = ["12.50 µs", "20.00 µs", "80.00 µs", "100.00 µs"]
    assert texts(click(page, "#sort-time"), "td[data-title=Ours]") == [*times, ""]
    assert texts(click(page, "#sort-time"), "td[data-title=Ours]") == [*reversed(times), ""]
    expect(page.locator("th[aria-sort=descending] button")).to_be_focused()
    for column in ("rates", "host_time", "memory"):
        click(page, f"#column-{column}")
    assert texts(click(page, "#sort-memory"), "tbody tr")[0] == (
        "gemm n512 12.50 µs theirs 20.00 µs 1.600 25.0% slower 410 800 51% 9.77 µs 512.0 MiB regressed"
    )
    assert page.locator("#column-accuracy").count() == 0


def test_a_shared_address_shows_its_result_and_back_undoes_one_filter_at_a_time(two_nights, visit):
    page = visit({"gpu": H100, "show": "behind"})
    assert texts(page, NAMES) == ["gemm n1024"]
    expect(page.locator(NAMES)).to_be_in_viewport()
    choose(choose(page, "show", ""), "family", "scan")
    page.locator("#find").press_sequentially("WRONG")
    assert texts(page, NAMES) == ["scan n2"]
    page.reload()
    assert texts(settled(page), NAMES) == ["scan n2"]
    for count in (2, 5, 1):
        page.go_back()
        expect(page.locator(NAMES)).to_have_count(count)


def test_a_long_table_comes_in_pages_and_back_returns_to_the_row_that_was_opened(store, visit):
    night(store, 0, *(row(f"n{i}", 100, 200 + i) for i in range(130)))
    page = visit({"view": "table"})
    assert texts(click(page, "#page-Next"), NAMES) == [f"gemm n{i}" for i in range(100, 130)]
    click(page, "a:has-text('n129')").go_back()
    expect(page.locator("#rows a:has-text('n129')")).to_be_focused()
    expect(page.locator("#rows a:has-text('n129')")).to_be_in_viewport()


def test_a_family_draws_every_implementation_against_size_and_the_ceilings(two_nights, visit):
    page = visit(FAMILY)
    assert texts(page, "#metric-by-size .legend [aria-pressed]") == [
        "ours",
        "theirs",
        "eager",
        "copy (yardstick)",
    ]
    assert [len(line) for line in lines(page, "metric-by-size", "eager")] == [2]
    assert tips(page, "rate-by-size")[0] == "n512 ours 12.50 µs 410 TFLOP/s, 800 GB/s ratio 1.600 to theirs"
    assert page.locator("#roofline .guide").text_content() == "16-bit ceiling, 800 TFLOP/s"
    heights = page.locator("#roofline circle").evaluate_all("dots => dots.map(dot => dot.cy.baseVal.value)")
    assert len(heights) == 9 and min(heights) > page.locator("#roofline .guide path").evaluate(
        "p => p.getBBox().y"
    )
    assert [tip.split()[4] for tip in tips(page, "mean-ratio")] == ["1.310", "1.216"]

    page.click("#roofline .legend button:has-text('eager')")
    assert page.locator("#roofline circle").count() == 6
    assert texts(choose(page, "with_causal", "false"), NAMES) == ["gemm n512", "gemm n1024"]
    assert "peak memory 1024.0 MiB" in tips(choose(page, "metric", "memory"), "metric-by-size")[1]
    page.keyboard.press("Enter")
    assert texts(settled(page), "h1") == ["gemm n1024"]


def test_a_family_with_no_parameters_or_work_still_has_a_picture(two_nights, visit):
    page = visit({"gpu": H100, "kernel": "scan"})
    assert texts(page, ".chart h3") == ["Time", "Ratio", "Mean ratio", "Mean time"]
    assert texts(click(page, "#mode-fwd"), "#sizes .legend [aria-pressed]") == ["theirs"]  # Ours is wrong.


def test_two_nights_are_sorted_by_change_with_a_new_failure_first(two_nights, visit):
    page = visit({"view": "compare"})
    assert texts(page, "#rows tbody tr")[:3] == [
        "scan n2 100.00 µs wrong",
        "gemm n512 10.00 µs 12.50 µs +25.0% regressed",
        "gemm n1024 20.00 µs 20.00 µs 0.0%",
    ]
    assert texts(page, "#gains tbody tr") == ["gemm 0.928", "scan (bwd) 1.000"]
    assert f"{sha(0)[:10]}..{sha(1)[:10]}" in page.inner_text("#sides")
    assert "2.000 1.600 \N{MINUS SIGN}20.0%" in texts(choose(page, "metric", "ratio"), "#rows tbody tr")[1]
    first, second = two_nights
    go(page, view="compare", run_a=second.run_id, run_b=first.run_id, family="gemm")
    assert texts(page, "#rows tbody tr")[-1] == "gemm n512 12.50 µs 10.00 µs \N{MINUS SIGN}20.0%"
    assert "Both sides are the same" in choose(page, "run_a", first.run_id).inner_text("main")


def test_two_gpus_are_compared_only_where_the_method_is_equal(store, visit):
    night(store, 0, row("n1"), row("n2"), row("n3"), row("n4"))
    night(store, 0, row("n1", 50), row("n2", 125), row("n3", timer="events"), device=B200)
    page = choose(visit({"view": "compare", "gpu_a": H100}), "gpu_b", B200)
    assert texts(page, "#rows tbody tr") == [
        "gemm n2 100.00 µs 125.00 µs +25.0%",
        "gemm n1 100.00 µs 50.00 µs \N{MINUS SIGN}50.0%",
        "gemm n3 100.00 µs 100.00 µs Not comparable: timer from cupti to events",
        "gemm n4 100.00 µs no result",
    ]
    assert texts(go(page, **row_options()), "#devices tbody tr") == [
        f"{B200} 50.00 µs theirs 110.00 µs 2.200 new",
        f"{H100} 100.00 µs theirs 110.00 µs 1.100 new",
    ]


def test_an_address_that_leads_nowhere_says_why(two_nights, visit):
    page = visit()
    for options, said in (
        (row_options("n9"), f"gemm n9 on {H100} is not among the latest results."),
        ({"gpu": H100, "kernel": "conv"}, f"conv on {H100} is not among the latest results."),
        ({"gpu": "V100"}, "There are no results for V100."),
        ({"view": "compare", "run_a": "last"}, f"{H100} has no run last."),
    ):
        assert texts(go(page, **options), ".notice") == [said]
    assert len(texts(go(page, view="table", sort="constructor", page="-3", show="x"), NAMES)) == 5


@pytest.mark.parametrize(("width", "scheme"), [(360, "dark"), (1024, "light")])
def test_every_view_fits_the_window_follows_the_theme_and_links_to_its_page(two_nights, visit, width, scheme):
    page = visit(width=width, color_scheme=scheme)
    for options in EVERY_VIEW:
        go(page, **options)
        assert page.locator("html, .table").evaluate_all(
            "all => all.every(e => e.scrollWidth <= e.clientWidth)"
        )
        display = page.locator("tbody tr").first.evaluate("line => getComputedStyle(line).display")
        assert (display == "table-row") == (width == 1024)
        assert page.locator(".heading a[href='../nvidia-h100.md']").count() == 1
    red = page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")
    assert (int(red) < 64) == (scheme == "dark")


def test_the_keyboard_leads_from_the_first_screen_to_a_row_and_on_to_its_night(two_nights, visit):
    def reach(selector):
        for _ in range(60):
            page.keyboard.press("Tab")
            if page.evaluate("selector => document.activeElement.matches(selector)", selector):
                return
        pytest.fail(f"Tab does not reach {selector}")

    page = visit()
    for selector, title in ((".families .name a", "gemm"), ("#rows tbody a", "gemm n512")):
        reach(selector)
        page.keyboard.press("Enter")
        expect(page.locator("h1:focus")).to_have_text(title)
    reach("#ratio .area")
    page.keyboard.press("End")
    page.keyboard.press("Enter")
    assert "+25.0%" in texts(settled(page), "#rows tbody tr")[0]


def test_text_stays_text_in_every_view(store, visit):
    text = """</script><script>alert(1)</script><img src=x onerror=alert(2)> "a" 'b' | $(echo c) &lt; µ#%"""
    source = Source(name=text, sha=sha(0), subject=text, url="javascript:alert(3)//https://")
    said = {"impl": text, "path": text, "note": text, "launches": [text]}
    for day, ours in enumerate((100, 150)):
        odd = row(text, ours, kernel=text, outcomes={"ours": said}, params={text: text})
        sources = [replace(source, sha=sha(day))]
        night(store, day, odd, device=text, sources=sources, problems=[text], proven={text: 1.5})
    data = [file for file in dashboard.files(store).values() if file.startswith("receive(")]
    assert len(data) == 4 and all(file.isascii() and "<" not in file for file in data)
    page = visit(width=360)
    family = {"gpu": text, "kernel": text}
    for options in (*EVERY_VIEW[:3], family, row_options(text, impl=text, **family)):
        assert text in go(page, **options).inner_text("main .card >> nth=-1")
        assert page.locator("body img, body script, a[href^=javascript]").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert f"{text} 150.00 µs" in tips(page, "ratio")[1]
