"""`import` and `export` through the command line and real Parquet."""

import csv
import io
import json
import math
import re

import pytest
from nights import attempt, store_night
from projects import cli
from typer.testing import CliRunner

from nightbench import load_results
from nightbench.analysis.decisions import forget
from nightbench.cli import app
from nightbench.errors import UsageError
from nightbench.exchange.export import write_csv, write_github_action_benchmark, write_json
from nightbench.exchange.formats.files import read_file
from nightbench.exchange.options import ImportOptions
from nightbench.exchange.runs import imported_runs
from nightbench.exchange.storing import store_new
from nightbench.records import SELF_TIMED, Judgement, MetricMove, Source, Verdict
from nightbench.report.pages import latest_pages
from nightbench.store.store import RUN_ID, Store

PRINTED = """scan-speed-bwd:
        n  ours  torch
0  1024.0  0.25  0.625
1  2048.0  0.50    NaN
scan-memory-bwd:
        n  ours  torch
0  1024.0  16.0   56.0
1  2048.0  32.0    NaN
"""
CSV = "n,ours,torch\n1024.0,0.25,0.625\n2048.0,0.5,\n"
MEMORY = "n,ours,torch\n1024.0,16.0,56.0\n"


def page(day, theirs):
    table = f"| config | blas | mine |\n|---|---|---|\n| big | {theirs}us | 100us |\n"
    return f"Captured 2025-05-{day} on B200.\n\n### gemm (baseline=blas)\n\n{table}"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "nightbench.toml").write_text("")
    return tmp_path


@pytest.fixture
def store(folder):
    return Store(folder / "results")


@pytest.fixture
def add(folder, store):
    def add(files, **flags):
        for name, text in files.items():
            (folder / name).write_text(text)
        options = {"units": ["ms", "MiB"], "candidates": ["ours"], "device": "A100", "date": "2025-03-04"}
        parsed_runs = [parsed for name in files for parsed in read_file(folder / name)]
        return [
            duplicate
            for _, duplicate in store_new(store, imported_runs(parsed_runs, ImportOptions(**options | flags)))
        ]

    return add


@pytest.fixture
def files(folder):
    for name, text in {"scan.txt": PRINTED, "new.md": page(24, 160), "old.md": page(17, 100)}.items():
        (folder / name).write_text(text)
    return ["new.md", str(folder / "scan.txt"), "old.md"]


def test_import_names_every_missing_flag_and_stores_nothing(folder, files):
    refusal = cli(folder, "import", *files, code=2).stderr
    assert set(re.findall(r"give (--\w+)", refusal)) == {"--unit", "--candidate", "--device", "--date"}
    assert not (folder / "results").exists()


def test_import_stores_each_file_once_and_renders_the_pages(folder, files):
    flags = ["--unit=ms", "--unit=mem=MiB", "--candidate=ours", "--device=A100", "--date=2025-03-04"]
    (folder / "old.gemm.cpu-vs-gpu.md").write_text("A further page, which a glob takes along.")
    again = ["old.md", "old.gemm.cpu-vs-gpu.md"]
    assert cli(folder, "import", *files, *again, *flags).stdout.count("already stored") == 1
    results = load_results(folder / "results")
    assert len(results) == 8 and results.run_id.str.match(RUN_ID).all() and set(results.timer) == {"imported"}
    assert not results.confirmed.any() and results.ratio_low.isna().all()
    scan = results[results.device == "A100"]
    assert scan.time_us.fillna(-1).tolist() == [250, 625, 500, -1] and set(scan["mode"]) == {"bwd"}
    assert (scan.peak_bytes.dropna() / 2**20).tolist() == [16, 56, 32]
    assert results[results.impl == "mine"].change.iloc[-1] == pytest.approx(0.6)
    text = (folder / "results/pages/a100.md").read_text()
    assert "imported from `scan.txt`" in text and "| 16.0 | 56.0 |" in text and str(folder) not in text


def test_the_same_numbers_are_stored_once_whatever_their_name_or_format(add, store):
    assert add({"scan.txt": PRINTED}) == [None]
    assert all(add({"again.txt": PRINTED, "renamed.csv": CSV}))


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ({"date": "2025-03-05"}, "another date"),
        ({"device": "H100"}, "another device"),
        ({"units": ["us", "MiB"]}, "another unit"),
        ({"candidates": ["torch"], "params": ["n"]}, "candidate"),
    ],
)
def test_the_same_numbers_with_other_flags_are_refused_and_nothing_is_stored(add, store, flags, said):
    add({"scan.txt": PRINTED})
    with pytest.raises(UsageError, match=said):
        add({"new.md": page(17, 100), "scan.txt": PRINTED}, **flags)
    assert len(store.runs()) == 1


@pytest.mark.parametrize("flags", [{}, {"units": ["us", "MiB"]}])
def test_a_forgotten_import_can_be_made_again(add, store, flags):
    for _ in range(2):
        assert add({"scan.txt": PRINTED}) == [None]
        forget(store, store.latest_run(), "a wrong flag")
    assert add({"scan.txt": PRINTED}, **flags) == [None]
    (run,) = store.runs()
    assert store.results(run.run_id)[0].time_us == (0.25 if flags else 250)
    assert add({"scan.txt": PRINTED}, **flags) == [run]


def test_a_half_deleted_import_must_be_deleted_whole(add, store):
    add({"scan.txt": PRINTED})
    (run,) = store.runs()
    (store.folder / "runs" / f"{run.run_id}.parquet").unlink()
    with pytest.raises(UsageError, match="still holds rows/"):
        add({"scan.txt": PRINTED}, units=["us", "MiB"])


@pytest.mark.parametrize("write", [write_csv, write_json])
def test_an_export_is_refused_with_the_way_to_move_history(add, store, write):
    write(store_night(store, [attempt()])[1].values(), text := io.StringIO())
    with pytest.raises(UsageError, match="copy the store's folder"):
        add({"history": text.getvalue()})


def test_an_older_capture_is_stored_with_a_warning_even_if_its_numbers_repeat(add):
    add({"new.md": page(24, 100)})
    with pytest.warns(UserWarning, match="old.md .* is older than run 20250524"):
        assert add({"old.md": page(17, 100)}) == [None]


def test_memory_without_its_times_is_refused(add):
    with pytest.raises(UsageError, match="import it together"):
        add({"a-memory.csv": MEMORY})


def test_the_files_of_one_day_share_a_page_and_memory_joins_its_times(add, store):
    add({"a-memory.csv": MEMORY, "a-speed.csv": CSV})
    for name in "bc":
        add({f"{name}.csv": f"n,ours (TB/s),torch (GB/s)\n{ord(name)},1.5,500.0\n"})
    text = latest_pages(store)["a100.md"]
    assert re.findall(r"\n### `(.*?)`", text) == ["a-speed", "b", "c"] and "removed" not in text
    assert "| 500.00 GB/s | 1500.00 GB/s | 3.000 |" in text and "| 16.0 | 56.0 |" in text


def test_a_page_is_not_imported_into_the_store_that_it_came_from(add, store):
    run, _ = store_night(store, [attempt()])
    assert add({"page.md": latest_pages(store)["nvidia-h100.md"]}) == [run]


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """Two nights, which the tests of `export` only read."""
    folder = tmp_path_factory.mktemp("export")
    (folder / "nightbench.toml").write_text("")
    store = Store(folder / "results")
    store_night(store, [attempt(times={"theirs": 100, "ours": 50})])
    wrong = {"ours": {"max_error": math.inf, "value": 3.0, "host_us": 2.0}}
    rate = {"ours": {"value": 500.0, "unit": "GB/s", "samples_us": []}}
    rows = [
        attempt(outcomes={"ours": {"sources": [Source(name="mine", sha="abc")], "launches": ["a<b, c>"]}}),
        attempt("=1+1", times={"theirs": 8, "ours": "wrong"}, outcomes=wrong),
        attempt("rate", times={"ours": 1}, outcomes=rate, timer=SELF_TIMED),
    ]
    store_night(store, rows)
    return store


@pytest.fixture
def export(history, monkeypatch, tmp_path):
    monkeypatch.chdir(history.folder.parent)

    def export(*arguments):
        done = CliRunner().invoke(app, ["export", "--out", str(tmp_path / "out"), "--format", *arguments])
        assert done.exit_code == 0, done.exception
        return (tmp_path / "out").read_text()

    return export


def test_json_is_printed_with_every_column_and_no_speed_for_a_failure(history):
    lines = json.loads(
        cli(history.folder.parent, "export", "--format", "json").stdout, parse_constant=pytest.fail
    )
    assert len(lines) == 7 and list(lines[0]) == list(load_results(history.folder))
    failed = next(line for line in lines if line["status"] == "wrong")
    assert [failed[name] for name in ("time_us", "value", "ratio", "host_us", "max_error")] == [None] * 5


def test_csv_keeps_nulls_lists_and_text_as_they_are(export):
    cells = list(csv.DictReader(io.StringIO(export("csv"))))
    assert float(cells[3]["change"]) == pytest.approx(-0.5) and json.loads(cells[3]["launches"]) == [
        "a<b, c>"
    ]
    assert cells[3]["sources"] == '[{"name": "mine", "sha": "abc"}]'
    assert (cells[5]["config"], cells[5]["time_us"]) == ("'=1+1", "")


def test_records_inside_a_result_are_written_as_json(store):
    result = store_night(store, [attempt()])[1]["n1", "ours"]
    result.time_judgement = Judgement(verdict=Verdict.SAME)
    result.metric_moves = [MetricMove(metric="accuracy", before=1, after=math.inf, reference_run="r")]
    write_json([result], as_json := io.StringIO())
    write_csv([result], as_csv := io.StringIO())
    (line,) = json.loads(as_json.getvalue(), parse_constant=pytest.fail)
    assert line["time_judgement"]["verdict"] == "same" and line["metric_moves"][0]["after"] is None
    (cells,) = csv.DictReader(io.StringIO(as_csv.getvalue()))
    assert json.loads(cells["time_judgement"]) == {"verdict": "same"}


def test_the_action_gets_the_latest_runs_times(export):
    entries = json.loads(export("github-action-benchmark"))
    assert {e["name"]: (e["value"], e["unit"]) for e in entries} == {
        "double/n1/fwd/theirs": (100, "us"),
        "double/n1/fwd/ours": (100, "us"),
        "double/=1+1/fwd/theirs": (8, "us"),
        "double/rate/fwd/ours (self-timed)": (2000, "us/GB"),
    }


def test_the_action_gets_no_digits_that_are_only_rounding(store):
    results = store_night(store, [attempt(times={"ours": 88.67699999999999})])[1]
    write_github_action_benchmark(results.values(), text := io.StringIO())
    assert '"value": 88.677,' in text.getvalue()


def test_export_takes_the_run_that_is_named(history, export):
    entries = json.loads(export("github-action-benchmark", "--run", history.runs()[0].run_id))
    assert [entry["value"] for entry in entries] == [100, 50]


def test_export_refuses_an_unknown_run(history):
    refusal = cli(
        history.folder.parent, "export", "--format", "github-action-benchmark", "--run", "x", code=2
    )
    assert "no run 'x'" in refusal.stderr


def test_a_forgotten_run_is_exported_only_by_name_and_with_its_reason(history, export):
    run = history.runs()[0]
    forget(history, run, "the fan had failed")
    assert run.run_id not in {line["run_id"] for line in json.loads(export("json"))}
    assert {line["forgotten"] for line in json.loads(export("json", "--run", run.run_id))} == {
        "the fan had failed"
    }
