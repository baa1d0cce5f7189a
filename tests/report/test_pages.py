import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from nights import attempt, new_run, store_night, thrice

from nightbench.records import IMPORTED, SELF_TIMED, Phase, Source
from nightbench.report import markdown
from nightbench.report.pages import latest_pages
from nightbench.store.store import Store

GITHUB = MarkdownIt("commonmark").enable(["table", "strikethrough"])
HOSTILE = "=a|b `c` <script>alert(1)</script> *d* [e](f) \\"


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


def page(store):
    return latest_pages(store)["nvidia-h100.md"]


def inlines(text):
    return [token.children for token in GITHUB.parse(text) if token.type == "inline"]


@settings(derandomize=True, deadline=None, max_examples=400, database=None)
@given(st.text("ab _*`|\\<>&[]()!#~$;=-", min_size=1).map(lambda text: " ".join(text.split())).filter(bool))
def test_any_text_stays_literal_in_a_table(text):
    cells = inlines(f"| a | b |\n|---|---|\n| {markdown.table_code(text)} | {markdown.text(text)} |\n")[2:]
    assert [[(part.type, part.content) for part in cell] for cell in cells] == [
        [("code_inline", text)],
        [("text", text)],
    ]


def test_the_table_has_the_designed_form_and_the_news_comes_first(store):
    store_night(
        store, [attempt(times={"theirs": 172.03, "ours": 150})], sources=[Source(name="mine", sha="b")]
    )
    source = Source(
        name="mine", sha="a" * 40, committed_at="2026-01-02T00:00:00Z", subject="Tune", submodules=["c b"]
    )
    run, _ = store_night(store, thrice(times={"theirs": 172.03, "ours": 175.23}), sources=[source])
    text = page(store)
    assert "### `double` (baseline=`theirs`)\n\n| config | theirs | ours | baseline/ours | runs |" in text
    assert "| `n1` | 172.03us | 175.23us | 0.982 | 3 |" in text
    parts = [
        "**regressed**: `double` `n1`",
        "What failed",
        "| 0.982 |",
        "Captured 2026-01-02",
        "below 0.95",
        "a" * 40,
    ]
    places = [text.index(part) for part in (*parts, "submodule c b", run.run_id, "### ")]
    assert places == sorted(places)
    assert text == page(Store(store.folder))


def test_hostile_text_stays_text_everywhere(store):
    row = attempt(
        HOSTILE, kernel=HOSTILE, times={HOSTILE: 100, "peer": "error", "ours": 100}, kernel_note=HOSTILE
    )
    row.measurements[1].reason = f"\n# {HOSTILE}"
    store_night(store, [row], sources=[Source(name="mine", sha="a", subject=HOSTILE)], problems=[HOSTILE])
    parts = [part for inline in inlines(page(store)) for part in inline]
    assert {part.type for part in parts} <= {"text", "code_inline", "softbreak"}
    assert (
        sum(HOSTILE in part.content for part in parts) == sum("script" in part.content for part in parts) >= 8
    )


def test_failed_skipped_and_unchecked_rows_are_never_shown_as_passing(store):
    unchecked = attempt("n3", times={"theirs": "timeout", "ours": 5})
    unchecked.measurements[1].checked_against = None
    skipped = attempt("big", kernel="gemm", times={"theirs": "skipped", "ours": "skipped"})
    store_night(store, [attempt(), attempt("n2", times={"theirs": 100, "ours": "wrong"}), unchecked, skipped])
    text = page(store)
    for part in (
        "`ours` on `n2`: wrong: cause of wrong",
        "`theirs` on `n3`: timeout: cause of timeout",
        "`ours` on `n3`: not checked",
        "| `n2` | 100.00us | wrong |  |",
        "| 1 of 3 |",
        "`gemm`, 1 row skipped: `big`",
    ):
        assert part in text


def test_each_row_shows_its_latest_result_and_a_renamed_config_is_removed_and_new(store):
    first, _ = store_night(
        store, [attempt("old"), attempt("g", kernel="gemm", times={"theirs": 7, "ours": 7})]
    )
    first.catalog[0].config = "renamed"
    store_night(store, [attempt("renamed")], catalog=first.catalog)
    store_night(store, [attempt("g", kernel="gemm", times={"theirs": 1, "ours": 1})], trial=True)
    text = page(store)
    assert "- new: `double` `renamed`" in text and "- **gone**: `double` `ours` on `old`" in text
    assert "| `g` | 7.00us |" in text and f"are from run `{first.run_id}`" in text and "| `old` |" not in text


def test_a_regression_names_its_times_and_commits_and_outlasts_a_run_of_other_rows(store):
    nights = [[attempt(), attempt("g", kernel="gemm")], thrice(times={"theirs": 100, "ours": 200})]
    catalog = new_run(nights[0]).catalog
    for attempts, sha in zip(nights, "ab", strict=True):
        store_night(store, attempts, catalog=catalog, sources=[Source(name="mine", sha=sha * 40)])
    store_night(store, [attempt("g", kernel="gemm")], catalog=catalog)
    (line,) = (line for line in page(store).splitlines() if "**regressed** in run" in line)
    assert "100.0% slower" in line
    assert "ours 100.00us to 200.00us, theirs 100.00us to 100.00us" in line
    assert line.endswith(f"Changed: mine {'a' * 12}..{'b' * 12}.")


def test_a_damaged_run_is_named_on_the_page_and_not_shown_as_healthy(store):
    store_night(store, [attempt()])
    run, _ = store_night(store, [attempt()])
    (store.folder / "rows" / f"{run.run_id}.parquet").write_text("")
    with pytest.warns(UserWarning, match=run.run_id):
        text = page(store)
    assert "cannot be read" in text and "No candidate" not in text and "| `n1` |" in text


def test_a_file_that_fails_to_load_does_not_remove_its_rows(store):
    store_night(store, [attempt(), attempt("g", kernel="gemm")])
    store_night(store, [attempt()], problems=["gemm.py did not load"])
    assert "| `g` |" in page(store) and "removed" not in page(store) and "gemm.py did not load" in page(store)


def test_each_device_model_has_its_page_and_a_cpu_page_says_so(store):
    store_night(store, [attempt()])
    store_night(store, [attempt(device="Intel(R) Xeon(R) @ 2.2GHz", device_uuid=None)])
    said = {name: "No GPU was used" in text for name, text in latest_pages(store).items()}
    assert said == {"nvidia-h100.md": False, "intel-xeon-2-2ghz.md": True}


def test_the_path_that_ran_is_in_the_row_and_beside_the_mean(store):
    store_night(store, [attempt(outcomes={"ours": {"path": "emulated"}, "theirs": {"path": "native"}})])
    text = page(store)
    assert (
        "| `double` | fwd | ours (emulated) |" in text
        and "| runs | path | 95% interval | theirs path |" in text
    )
    assert "| 1 | emulated |" in text and "Where the time went" not in text


def test_long_lists_of_rows_are_folded_and_users_of_a_source_abridged(store):
    triton = {"sources": [Source(name="triton"), Source(name="torch")]}
    outcomes = {"ours": triton, "theirs": {"sources": [Source(name="torch")]}}
    rows = [
        attempt(f"n{n}", kernel, times={"theirs": "oom" if n else 1, "ours": 1}, outcomes=outcomes)
        for kernel in "ab"
        for n in range(9)
    ]
    store_night(store, [*rows, attempt(kernel="c", outcomes={"ours": triton, "theirs": triton})])
    text = page(store)
    assert "`theirs` on some rows: oom: cause of oom <details><summary>8 rows</summary>`n1`, " in text
    assert "`torch`: version unknown\n- `triton`: version unknown; used by `*/ours`, `c/*`\n" in text


def test_the_page_says_where_the_time_went(store):
    phases = [Phase(name=name, seconds=2) for name in ("load", "time", "load")]
    store_night(store, [attempt()], phases=phases)
    assert "\nWhere the time went: load 4.0 s, time 2.0 s; together 6.0 s.\n" in page(store)


@pytest.mark.parametrize("timer", [IMPORTED, SELF_TIMED])
def test_figures_that_others_took_are_labelled_and_claim_no_check_or_interval(store, timer):
    rates = {"theirs": 400.0, "ours": 500.0}
    outcomes = {
        name: {"value": rate, "unit": "GB/s", "checked_against": None} for name, rate in rates.items()
    }
    row = attempt(times={"theirs": [], "ours": []}, outcomes=outcomes, timer=timer, device_uuid=None)
    store_night(store, [row], imported_from="old.md" if timer == IMPORTED else None)
    text = page(store)
    for part in (f'Rows marked "{timer}"', f"| ours ({timer}) |", "| ours/baseline |", f"| {timer} |"):
        assert part in text
    assert "| `n1` | 400.00 GB/s | 500.00 GB/s | 1.250 |" in text
    untrue = ["No GPU was used", "correct", "95% interval", "no working baseline", "warmup=auto"]
    untrue += ["| runs |", "measured once", "more times", "raw samples"] if timer == IMPORTED else []
    assert [claim for claim in untrue if claim in text] == []
