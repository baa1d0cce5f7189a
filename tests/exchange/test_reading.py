"""Files as tools write them and as people save them, up to the runs that would be stored."""

import io
import json
import re
from contextlib import redirect_stdout
from datetime import UTC, datetime

import pandas as pd
import pytest
import triton.testing
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from nights import attempt, store_night, thrice

from nightbench.errors import UsageError
from nightbench.exchange.dates import read_date
from nightbench.exchange.formats.files import LARGEST_MIB, read_file
from nightbench.exchange.options import ImportOptions
from nightbench.exchange.runs import imported_runs
from nightbench.records import Source
from nightbench.report import markdown
from nightbench.report.pages import latest_pages
from nightbench.store.store import Store

seeded = settings(
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
FLAGS = {"units": ["ms"], "candidates": ["ours"], "device": "A100", "date": "2025-03-04"}
PAGE = """Captured 2025-05-17 on B200 (sm_100a), `warmup=10`, `timer=proton`.

### `gemm` (baseline=`blas`)

| config | blas | mine | baseline/ours | runs |
|---|---:|---:|---:|---:|
| `small` | 5.73us | 11.46us | 0.500 | 3 |
| `large` | 1234.50us | 1000.00us | 1.235 | 1 |
"""
CSV = "n,ours,torch\n1024.0,0.25,1.125\n2048.0,0.5,1234.5\n"
PRINTED = "scan:\n        n  ours     torch\n0  1024.0  0.25     1.125\n1  2048.0  0.50  1234.500\n"


@pytest.fixture
def read(tmp_path):
    def read(text, name="scan.txt", **flags):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        options = FLAGS | flags
        return imported_runs(
            read_file(tmp_path / name), ImportOptions(**options | {"candidates": [*options["candidates"]]})
        )

    return read


def figures(imported):
    return {
        (row.config, each.impl): each.value or next(iter(each.samples_us), each.status)
        for row in imported.attempts
        for each in row.measurements
    }


def roles(imported):
    return {each.impl: each.role for row in imported.attempts for each in row.measurements}


@pytest.mark.parametrize(
    "text",
    [
        PAGE,
        "\ufeff" + PAGE.replace("\n", "\r\n"),
        "# Tonight\n" + PAGE.replace("\n", "\n\n"),
        re.sub(r"(\d)\.(\d)", r"\1,\2", PAGE),
        PAGE.replace("1234.50us", "1,234.50 \N{MICRO SIGN}s").replace("1000.00us", "**1 ms**"),
        PAGE.replace("us ", " ").replace("| blas | mine |", "| blas (us) | mine [us] |"),
        PAGE.replace("config", "Config").replace("baseline", "Baseline").replace("us ", "US "),
        PAGE.replace("2025-05-17", "Saturday, May 17th, 2025"),
        PAGE.replace("`", "").replace("\n|", "\n    |") + "| | | | | |\nA closing remark.",
        "\n".join(PAGE.splitlines()[1:] + PAGE.splitlines()[:1]),
    ],
)
def test_a_page_reads_the_same_however_it_was_saved(read, text):
    (found,), (clean,) = read(text, "a.md"), read(PAGE, "b.md")
    assert (found.run.run_id, found.run.device, found.run.arch) == (clean.run.run_id, "B200", "sm_100a")
    assert list(figures(found).values()) == [5.73, 11.46, 1234.5, 1000]
    assert roles(found) == {"blas": "baseline", "mine": "candidate"}
    assert found.attempts[0].method_note == "warmup=10, timer=proton"
    assert [row.rerun_reason for row in found.attempts] == ["the file gives one figure for 3 runs", None]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("scan.csv", CSV),
        ("scan.csv", "sep=;\n" + CSV.replace(",", ";").replace(".", ",")),
        ("scan.tsv", CSV.replace(",", "\t")),
        ("scan.csv", "Results,,\n,,\n" + CSV.replace("1234.5", '"1,234.5"') + ",,\nby the night job,,\n"),
        ("scan.csv", ",n,ours,torch\n0,1024,0.25,1.125\n1,2048,5e-1,1234.5\n"),
        ("scan.csv", "ours (ms),torch (ms),n\n0.25,1.125,1024\n0.5,1234.5,2048\n"),
        ("scan.csv", CSV.replace("torch\n", "torch\n,ms,ms\n")),
        ("renamed.csv", "scan:\n" + CSV),
        ("log.txt", f"Warning:\ncompiling\n\x1b[1m{PRINTED}\x1b[0m3 warnings generated.\n"),
        ("log.txt", re.sub(" +", " ", PRINTED)),
        ("log.txt", re.sub(r"(?m)^\d", "", PRINTED)),
    ],
)
def test_a_perf_report_reads_the_same_however_it_was_saved(read, name, text):
    (found,) = read(text, name)
    assert figures(found) == {
        ("n=1024", "ours"): 250,
        ("n=1024", "torch"): 1125,
        ("n=2048", "ours"): 500,
        ("n=2048", "torch"): 1234500,
    }
    assert {row.kernel for row in found.attempts} == {"scan"}


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("a.md", PAGE.replace("5.73us", "5.7.3us"), "a.md, line 7: '5.7.3us' is not a number"),
        ("a.md", PAGE.replace("5.73us", "5.73"), "line 7: '5.73' has no unit"),
        ("a.md", PAGE.replace("5.73us", "-5.73us"), "line 7: '-5.73us' cannot be a time"),
        ("a.md", PAGE.replace("5.73us", "5 GB/s"), "line 7: the units of this row"),
        ("a.md", PAGE.replace("| 5.73us ", ""), "line 7: 4 cells, where the header has 5"),
        ("a.md", PAGE.replace("large", "small"), "line 8: gemm small is also on line 7"),
        ("a.md", PAGE.replace("=`blas`", "=`other`"), "line 5: the heading names the baseline other"),
        ("a.md", PAGE.encode("utf-16"), "line 1: this is not UTF-8"),
        ("a.md", b" " * (LARGEST_MIB * 2**20 + 1), "larger than 2 MiB"),
        ("a.csv", "n;ours;torch\n1;1,234;2,345\n", "line 2: '1,234' may have a decimal mark or a thousands"),
        ("a.csv", "n,ours,torch\n1,0,25,1,5\n1,0.5,1.5\n2,0.5,1.5\n", "line 2: 5 cells"),
        ("a.csv", "n,ours,ours\n1,0.5,0.5\n", "line 1: two columns are named 'ours'"),
        ("a.csv", "n,ours,torch\n1,0,nan\n", "no cell holds a time"),
        ("a.csv", "n,ours,torch\nnan,0.5,0.5\n", "line 2: 'nan' stands where a parameter"),
        ("a.csv", "m,n,torch,ours\n1,2,0.5,0.5\n", "n may be a parameter of a or a result; give --param"),
        ("a.csv", "torch,ours,n\n0.5,0.5,8\n", "n may be a parameter"),
        ("a.txt", PRINTED.replace("0.50", " ..."), "line 4: pandas cut"),
        ("a.txt", PRINTED + PRINTED.removeprefix("scan:\n"), "line 6: a new table starts here"),
        (
            "a.txt",
            PRINTED.replace("scan", "scan-memory"),
            "import it together with one, or if it holds times",
        ),
        ("a.txt", PRINTED + PRINTED.replace("scan", "scan-memory"), "give --unit mem=UNIT"),
        (
            "a.md",
            PAGE.replace("0.500", "2.000"),
            "line 7: the file's ratio is 2.000, but its figures give 0.500",
        ),
        ("a.txt", PRINTED.replace("0.50", " " * 10**5 + "(1"), "line 4: a table's line is longer"),
        ("a.txt", "", "holds no rows"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_bad_or_ambiguous_input_is_refused_with_its_place_and_cause(read, name, text, said):
    with pytest.raises(UsageError, match=re.escape(said)):
        read(text, name)


def test_blank_zero_and_nan_are_never_a_time(read):
    (found,) = read("n,ours,a,b,c,d\n1,0.5,,0.000,NaN,OOM\n", "a.csv")
    assert list(figures(found).values()) == [500, "skipped", "skipped", "skipped", "oom"]


def test_a_page_may_hold_several_captures(read):
    found = read(PAGE + "\n" + PAGE.replace("05-17", "05-10"))
    assert [each.run.started_at.day for each in found] == [10, 17]


@pytest.mark.parametrize(
    "text", ["2025-05-06", "2025/5/6", "6 May 2025", "May 6th, 2025", "20250506", "2025-05-06T02:00+02:00"]
)
def test_a_date_is_read_in_any_spelling(text):
    assert read_date(text) == datetime(2025, 5, 6, tzinfo=UTC)


def test_a_time_of_day_is_read_on_either_clock():
    assert read_date("17.05.2025 2:30 pm") == read_date("05/17/2025 14:30 UTC")


@pytest.mark.parametrize(
    ("text", "said"), [("05/06/2025", "may be"), ("25-05-06", "not a date"), ("2999-01-01", "future")]
)
def test_an_ambiguous_or_future_date_is_refused(text, said):
    with pytest.raises(ValueError, match=said):
        read_date(text)


def test_what_is_missing_is_asked_for_until_the_answer_makes_sense(read):
    replies = iter(["fast", "ours", "furlongs", "us", "H100", "01/02/2025", "2025-02-01"])
    (found,) = read(PRINTED, units=[], candidates=[], device=None, date=None, prompt=lambda *_: next(replies))
    assert (found.run.device, found.run.started_at.month) == ("H100", 2)
    assert figures(found)["n=1024", "ours"] == 0.25


def test_the_installed_triton_is_read_as_it_prints_and_saves(read, tmp_path):
    sweep = triton.testing.Benchmark(
        x_names=["M", "dtype"],
        x_vals=[(256, "fp16"), (512, "bf16")],
        line_arg="side",
        line_vals=[1.5, 3.25],
        line_names=["ours", "Torch (eager)"],
        plot_name="matmul",
        args={},
        ylabel="GB/s",
    )
    report = triton.testing.perf_report(sweep)(lambda M, dtype, side: (M * side, 0.1, 9.9))
    with redirect_stdout(io.StringIO()) as printed:
        report.run(print_data=True, save_path=str(tmp_path))
    (text,), (saved,) = read(printed.getvalue()), read((tmp_path / "matmul.csv").read_text(), "matmul.csv")
    assert text.attempts == saved.attempts
    assert figures(text)["M=512,dtype=bf16", "Torch (eager)"] == 1664
    assert text.attempts[0].measurements[0].unit == "GB/s"


times = st.one_of(st.integers(1, 10**8).map(lambda count: (2 * count + 1) / 16000), st.just(float("nan")))


@seeded
@given(
    peers=st.lists(st.sampled_from(["torch", "Torch Native", "cu-BLAS 12", "x"]), unique=True, max_size=3),
    label=st.sampled_from(["", " ()", " (ms)", " (Time (ms))"]),
    sizes=st.lists(st.integers(0, 10**6), unique=True, min_size=1, max_size=12),
    data=st.data(),
)
def test_any_frame_comes_back_from_its_text_and_its_csv(read, peers, label, sizes, data):
    impls = {"ours": [0.125] * len(sizes)} | {name: [data.draw(times) for _ in sizes] for name in peers}
    frame = pd.DataFrame({"n": map(float, sizes)} | {name + label: cells for name, cells in impls.items()})
    expected = {
        (f"n={size}", name): "skipped" if pd.isna(time) else pytest.approx(time * 1000, abs=1e-3, rel=1e-6)
        for name, cells in impls.items()
        for size, time in zip(sizes, cells, strict=True)
    }
    saved = frame.to_csv(float_format="%.6f", index=False)
    for name, text in {"a.txt": f"scan:\n{frame.to_string()}\n", "a.csv": saved}.items():
        assert figures(read(text, name)[0]) == expected


@seeded
@given(
    st.dictionaries(
        st.text("ab_*`|<>&[]=-", min_size=1), st.integers(1, 10**9).map(lambda n: n / 100), min_size=1
    )
)
def test_any_label_and_time_come_back_from_a_table(read, rows):
    lines = [f"| {markdown.table_code(label)} | 1.00us | {time:.2f}us |" for label, time in rows.items()]
    (found,) = read("\n".join(["### k (baseline=a)", "| config | a | b |", "|---|---|---|", *lines]))
    assert {label: time for (label, impl), time in figures(found).items() if impl == "b"} == rows


def test_our_own_page_comes_back_with_its_roles_failures_and_provenance(read, tmp_path):
    source = Source(name="mine", sha="a" * 40, subject='Tune, "a|b"', submodules=["c b"], dirty=True)
    options = {
        "outcomes": {"ours": {"path": "emulated", "host_us": 7.0, "sources": [source]}},
        "params": {"n": 1},
        "views": {"sweep": "n"},
        "cuda": "13.0",
    }
    rows = [
        *thrice(times={"slow": 9, "theirs": 4, "copy": 1, "ours": 5}, **options),
        attempt("n2", mode="bwd", times={"slow": "oom", "theirs": 4, "ours": "wrong"}, **options),
    ]
    run, _ = store_night(Store(tmp_path), rows)
    (found,) = read(latest_pages(Store(tmp_path))["nvidia-h100.md"], candidates=[], units=[], device=None)
    assert list(figures(found).values()) == [9, 4, 1, 5, "oom", 4, "wrong"]
    assert roles(found) == {
        "slow": "baseline",
        "theirs": "baseline",
        "copy": "yardstick",
        "ours": "candidate",
    }
    assert [row.key for row in found.attempts] == [row.key for row in run.catalog]
    assert (found.run.device, found.run.started_at, found.run.cuda) == (run.device, run.started_at, "13.0")
    assert found.run.sources == [source] and found.parsed.run_id == run.run_id
    assert (
        found.attempts[0].measurements[-1].path == "emulated" and json.loads(found.attempts[0].params) == {}
    )
