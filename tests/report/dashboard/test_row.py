"""A row's page, in Chromium."""

import shlex
import shutil
import subprocess
from pathlib import Path
from urllib.parse import unquote, urlparse

import pyarrow.parquet as pq
import pytest
from dashboards import H100, go, lines, night, row, row_options, settled, sha, texts, tips
from playwright.sync_api import expect
from projects import NIGHTBENCH, benchmark

from nightbench.records import Launch
from nightbench.store.store import Store

ROW = row_options()


def test_a_loss_has_one_statement_of_its_size_and_each_step_its_commit(store, visit):
    for day in range(8):
        night(store, day, row())
    night(store, 8, row(ours=102.5), proven={"n1": 1.025}, blamed=sha(77))
    night(store, 9, row(ours=107.5), proven={"n1": 1.075 / 1.025})
    night(store, 15, row(ours=107.2))
    page = visit(ROW)
    assert texts(page, ".finding > p") == ["regressed 7.5% slower since 2026-01-09 (7 days)"]
    first, second = texts(page, ".finding li")
    assert first.startswith(f'2026-01-09: 2.5% slower First bad commit: kernels {sha(77)[:10]} "Unroll less"')
    assert second.startswith(f"2026-01-10: 4.9% slower Cause: a commit · Commits: kernels {sha(8)[:10]}..")
    latest = page.inner_text("#latest")
    assert latest.count("107.") == 1 and "107.20 µs" in latest and "0us" not in page.inner_text("main")
    assert page.locator("#time .shape.down").count() == 2
    for options in ({}, {"view": "table"}):
        shown = go(page, **options).inner_text("main .card >> nth=0")
        assert "7.5% slower" in shown and "0.3%" not in shown


def test_a_ratio_that_is_not_the_quotient_of_its_times_explains_itself(store, visit):
    paired = row("n1", [90, 100, 110] * 3, [110, 105, 132] * 3)
    night(store, 0, paired, row("n2"))
    page = visit(ROW)
    assert "pairs of samples" in page.inner_text("#latest") and "Here that is 1.100." in page.inner_text(
        "#latest"
    )
    assert "pairs" not in go(page, **row_options("n2")).inner_text("#latest")
    assert "pairs of samples" in go(page, view="table").inner_text("#rows")


def test_each_metric_that_a_row_has_gets_a_chart(store, visit):
    for day in range(3):
        measured = {
            "host_us": 20.0,
            "peak_bytes": 2**20,
            "timed_error": 1e-3,
            "compile_s": None if day == 1 else 1.0,
        }
        night(store, day, row(outcomes={"ours": measured}), row("n2", theirs=None))
    page = visit(ROW)
    assert texts(page, ".chart h3") == ["Time", "Ratio", "Host time", "Peak memory", "Compile time", "Error"]
    assert (
        "host time 20.00 µs peak memory 1.00 MiB compile time 1.00 s error 0.00100" in tips(page, "memory")[0]
    )
    assert [len(line) for line in lines(page, "compile_time", "ours")] == [2]
    assert texts(go(page, **row_options("n2")), ".chart h3") == ["Time"]


def test_launches_are_listed_with_what_is_known_of_them(store, visit):
    attend = Launch(
        name="attend",
        time_us=90,
        grid=[132, 2, 1],
        registers=255,
        spill_bytes=96,
        settings={"num_warps": "8"},
    )
    launches = [attend, Launch(name="void lib::scale<float>(float*)", count=2, time_us=10, shared_bytes=0)]
    outcomes = {"ours": {"launch_details": launches, "launch_count": 3}, "theirs": {"launches": ["nvjet"]}}
    night(store, 0, row(outcomes=outcomes))
    page = visit(ROW)
    page.click("#launches summary:has-text('theirs: 1 launch in a call')")
    assert texts(page, "#launches tr") == [
        "Kernel Time Grid Registers Spills Shared memory",
        "attend num_warps=8 90.00 µs 132\N{MULTIPLICATION SIGN}2\N{MULTIPLICATION SIGN}1 255 96 B",
        "scale 2 times 10.00 µs 0.0 KiB",
        "Kernel",
        "nvjet",
    ]


def test_a_loss_in_another_metric_has_its_figures_its_reason_and_a_mark_on_its_own_chart(store, visit):
    for day, mebibytes in enumerate((80, 120, 120)):
        grown = {"before": 80, "after": 120, "why": "1 launch became 2: a copy (21 us) now runs before gemm"}
        night(
            store, day, row(outcomes={"ours": {"peak_bytes": mebibytes * 2**20}}), metrics={"memory": grown}
        )
    page = visit(ROW)
    (finding,) = texts(page, ".finding")
    assert finding.startswith(
        "regressed peak memory 80.0 to 120.0 MiB since 2026-01-02 (1 day) Cause: a commit"
    )
    assert "Why: 1 launch became 2: a copy (21 µs) now runs before gemm" in finding
    assert [page.locator(f"#{chart} .shape").count() for chart in ("time", "ratio", "memory")] == [0, 0, 1]
    assert "peak memory 80.0 to 120.0 MiB gemm n1 Why: 1 launch became 2" in texts(go(page), "#news")[0]
    assert texts(go(page, view="table"), "td[data-title=Moved]") == ["peak memory 80.0 to 120.0 MiB"]


def test_lines_stop_where_results_are_not_comparable_and_failures_have_no_height(store, visit):
    for day, ours in enumerate((100, 101, "oom", 100)):
        night(store, day, row(ours=ours))
    night(store, 4, problems=["the build failed"])
    night(store, 5, row())
    changes = [{"timer": "events"}, {"cache": "warm"}, {"regime": "sustained"}, {"method_version": 1}]
    method = {}
    for day, change in enumerate([*changes, {"params": {"n": 2}}, {"inputs": "float16[2]"}], 6):
        night(store, day, row(**(method := method | change)))
    night(store, 12, row(others={"cutlass": 90}, **method))
    page = visit(ROW)
    ours = lines(page, "time", "ours")
    assert [len(line) for line in ours] == [2, 1, 1, 1, 1, 1, 1, 1, 2]
    assert ours[0][1][1] < ours[0][0][1]  # The slower night is higher.
    assert [len(line) for line in lines(page, "ratio", "to cutlass")] == [1]
    assert page.locator("#time .strip .cross").count() == 2
    assert tips(page, "ratio")[2].startswith("2026-01-03 00:00 out of memory cause of oom")
    page.click("summary:has-text('Changes')")
    for said in ("timer from cupti to events", "baseline from theirs to cutlass", "the build failed"):
        expect(page.locator("#history table")).to_contain_text(said)


def test_old_quarters_load_only_on_request_and_a_drag_zooms(store, visit):
    for day in (0, 100, 200, 390, 400):
        night(store, day, row(), row(kernel="scan"))
    page = visit(ROW)
    assert len(tips(page, "ratio")) == 2
    assert not [url for url in page.loaded if "2026-Q3" in url or "-scan-" in url]
    page.click("#days-all")
    (points,) = lines(settled(page), "time", "ours")
    assert len(points) == 5
    box = page.locator("#time .area").bounding_box()
    page.mouse.move(box["x"] + points[1][0] - 20, box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + points[2][0] + 20, box["y"] + 100)
    page.mouse.up()
    assert [len(line) for line in lines(page, "time", "ours")] == [2]
    page.get_by_role("button", name="Zoom out").click()
    assert lines(page, "time", "ours") == [points]


@pytest.mark.parametrize("by_finger", [False, True])
def test_a_point_shows_its_night_and_then_leads_to_it(store, visit, by_finger):
    runs = [night(store, day, row()) for day in range(3)]
    page = visit(ROW, has_touch=by_finger)
    x, y = lines(page, "time", "ours")[0][1]
    area, near = page.locator("#time .area"), {"position": {"x": x + 5, "y": y - 5}}
    (area.tap if by_finger else area.hover)(**near)
    expect(page.locator("#time .tip")).to_contain_text("Commit of day 1")
    (area.tap if by_finger else area.click)(**near)
    expect(page.locator("#choose-run_b")).to_have_value(runs[1].run_id)
    expect(page.locator("#choose-run_a")).to_have_value(runs[0].run_id)


def test_history_goes_on_under_a_new_name(store, visit):
    night(store, 0, row(kernel="matmul"))
    night(store, 1, row(), renamed={"matmul": "gemm"})
    page = visit(ROW)
    assert [len(line) for line in lines(page, "time", "ours")] == [2]
    assert len(tips(go(page, gpu=H100, kernel="gemm"), "mean-ratio")) == 2


def test_a_reported_rate_is_shown_as_a_rate_and_an_import_has_no_command(store, visit):
    for day, rate in enumerate((700, 350)):
        rates = {
            name: {"value": value, "unit": "GB/s", "samples_us": []}
            for name, value in (("ours", rate), ("theirs", 350))
        }
        night(store, day, row(timer="imported", outcomes=rates), imported_from="old.csv")
    page = visit(ROW)
    assert texts(page, "#time figcaption") == ["Rate GB/s, higher is faster"]
    assert "imported from old.csv" in page.inner_text("#commands")
    assert (
        page.locator("#gains .slower").count()
        == 0
        < go(page, view="compare").locator("#gains .slower").count()
    )


def test_the_page_is_steady_light_and_compact_with_one_night(store, visit):
    night(store, 0, row())
    night(store, 1, row(), row("n2"))
    page = visit()
    page.evaluate("""() => {
        tops = new Set();
        const note = () => tops.add(document.querySelector('#commands')?.offsetTop);
        new MutationObserver(note).observe(document.body, { childList: true, subtree: true });
    }""")
    assert go(page, **ROW).locator(".chart .line").count() == 3
    assert page.evaluate("[...tops].filter(Boolean).length") == 1
    assert sum(Path(unquote(urlparse(url).path)).stat().st_size for url in page.loaded) < 200_000
    assert go(page, **row_options("n2")).locator(".chart").count() == 0
    assert page.locator("#history").bounding_box()["height"] < 120


def test_only_the_last_command_that_was_copied_says_so(store, visit):
    night(store, 0, row())
    page = visit(ROW, permissions=["clipboard-read", "clipboard-write"])
    buttons = page.locator(".command button")
    for place, labels in enumerate((["Copied", "Copy"], ["Copy", "Copied"])):
        buttons.nth(place).click()
        expect(buttons).to_have_text(labels)
    assert (
        page.evaluate("navigator.clipboard.readText()")
        == f"nightbench run --pin kernels={sha(0)} --kernel gemm"
    )


def test_the_latest_result_shows_from_older_files_and_without_history(store, visit, tmp_path):
    night(store, 0, row())
    night(store, 1, row())
    for file in store.folder.glob("rows/*"):
        newer = ["value", "unit", "since_run", "changed", "first_bad", "peak_bytes", "views"]
        pq.write_table(pq.read_table(file).drop_columns(newer), file)
    page = visit(ROW)
    assert len(tips(page, "ratio")) == 2
    shutil.rmtree(tmp_path / "dashboard/history")
    page.reload()
    assert "The history cannot be shown" in settled(page).inner_text("#history")
    assert "100.00 µs" in page.inner_text("#latest")


def run_offered_commands(project, visit):
    """Open the row that is in the news, and give each of its commands to a shell."""
    page = visit(store=Store(project.folder / "results"))
    page.click("#news li li a")
    done = {}
    for command in settled(page).locator("#commands pre").all_text_contents():
        script = f'nightbench() {{ {shlex.join(NIGHTBENCH)} "$@"; }}; {command}'
        done[command.split()[1]] = subprocess.run(
            ["sh", "-c", script], cwd=project.folder, capture_output=True, text=True, timeout=600
        )
    return done


def test_the_commands_for_a_wrong_row_find_it_and_its_commit(project, prefect, visit):
    def version(ours):
        configs = """[{'n': "[1] it's $HOME *"}, {'n': 'other'}]"""
        return {"bench/double.py": benchmark(configs=configs, ours=ours)}

    project.repo.commit(version("pass"))
    project.cli("run", "--no-publish")
    guilty = project.repo.commit(version("if n != 'other': return x"))
    project.repo.commit({"README": "words"})
    project.cli("run", "--no-publish", code=1)

    done = run_offered_commands(project, visit)

    assert list(done) == ["compare", "bisect", "bench", "run"]
    assert guilty[:10] in done.pop("bisect").stdout
    assert [(each.returncode, "wrong" in each.stdout) for each in done.values()] == [(1, True)] * 3
    assert "nother" not in done["bench"].stdout + done["compare"].stdout


def test_the_commands_for_a_regression_confirm_it_find_its_commit_and_explain_it(project, prefect, visit):
    project.configure("[rerun]\ntimes = 1\n[bisect]\nbudget_s = 0")
    project.repo.commit({"bench/double.py": benchmark()})
    project.cli("run", "--no-publish")
    guilty = project.repo.commit({"bench/double.py": benchmark(ours="x.sort(); time.sleep(0.02)")})
    project.repo.commit({"README": "words"})
    project.cli("run", "--no-publish", code=1)

    done = run_offered_commands(project, visit)

    assert list(done) == ["compare", "bisect", "explain", "bench", "run"]
    assert done["compare"].returncode == 1 and "regressed" in done["compare"].stdout
    assert guilty[:10] in done["bisect"].stdout and "sort" in done["explain"].stdout
    assert done["bench"].returncode == 0 and "n1" in done["bench"].stdout and "n1" in done["run"].stdout
