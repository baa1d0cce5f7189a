import resource
import signal
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nights import attempt, new_run, store_night

from nightbench import NightbenchError, load_attempts, load_results
from nightbench.records import Request, RunManifest
from nightbench.store.files import UnreadableFile
from nightbench.store.schema import FORMAT_KEY
from nightbench.store.store import Store, new_run_id

CONTRACT = [
    *("run_id", "started_at", "device", "kernel", "config", "mode", "impl", "role", "status", "time_us"),
    *("baseline", "ratio", "ratio_low", "ratio_high", "runs", "verdict"),
]


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


@settings(derandomize=True, deadline=None, max_examples=25, database=None)
@given(
    label=st.text(),
    samples=st.lists(st.floats(1e-3, 1e9), min_size=1),
    clock=st.none() | st.integers(0, 5000),
)
def test_attempts_come_back_as_they_went_in(tmp_path_factory, label, samples, clock):
    store = Store(tmp_path_factory.mktemp("store"))
    written = [attempt(label, times={"ours": samples, "theirs": "oom"}, clock_mhz=clock)]
    store.add_attempts("run", written)
    assert Store(store.folder).attempts("run") == written


def test_an_empty_store_has_the_columns_and_a_missing_one_is_an_error(store):
    assert list(load_results(store.folder))[:16] == CONTRACT
    assert load_attempts(store.folder).empty
    with pytest.raises(NightbenchError, match="not a folder of results"):
        load_results(store.folder / "absent")


def test_a_night_of_failures_then_a_good_one_load_together_with_nulls_and_raw_samples(store):
    store_night(store, [attempt(times={"theirs": "error", "ours": "oom"}, timer=None)])
    run, _ = store_night(store, [attempt(times={"theirs": [2.0, 4.0], "ours": [1.0, 2.0]})])
    frame = load_results(store.folder)
    assert frame.time_us.isna().tolist() == [True, True, False, False]
    assert (frame.ratio.dropna().tolist(), frame.time_us.dtype) == ([2.0], "float64")
    assert [list(samples) for samples in load_attempts(store.folder, run.run_id).samples_us] == [
        [2, 4],
        [1, 2],
    ]


def truncate(file):
    file.write_bytes(file.read_bytes()[:200])


def from_the_future(file):
    pq.write_table(pq.read_table(file).replace_schema_metadata({FORMAT_KEY: "99"}), file)


@pytest.mark.parametrize("damage", [truncate, from_the_future])
def test_a_bad_file_is_named_and_the_rest_still_loads(store, damage):
    good, bad = (store_night(store, [attempt()])[0] for _ in range(2))
    damage(store.folder / "rows" / f"{bad.run_id}.parquet")
    with pytest.warns(UnreadableFile, match=bad.run_id):
        assert set(load_results(store.folder).run_id) == {good.run_id}
        assert store_night(store, [attempt()])[1]["n1", "ours"].verdict == "same"


def test_a_write_that_runs_out_of_room_leaves_nothing_behind(store):
    store_night(store, [attempt()])
    before = sorted(path for path in store.folder.rglob("*") if path.is_file())
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(NightbenchError, match="cannot write"):
            store_night(store, [attempt()])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert sorted(path for path in store.folder.rglob("*") if path.is_file()) == before


def test_a_file_without_later_columns_still_opens(store):
    run, _ = store_night(store, [attempt()])
    file = store.folder / "rows" / f"{run.run_id}.parquet"
    pq.write_table(pq.read_table(file).drop_columns(["host_us", "launches"]), file)
    assert load_results(store.folder).host_us.isna().all()
    assert store.results(run.run_id)[0].launches == []


def test_a_wrong_folder_or_run_id_is_no_empty_history(store):
    store_night(store, [attempt()])
    with pytest.raises(NightbenchError, match="not a folder of results"):
        load_results(store.folder / "rows")
    with pytest.raises(NightbenchError, match="s3://bucket/prefix"):
        load_results("gs://bucket/prefix")
    with pytest.raises(NightbenchError, match="no run 'latest'"):
        load_attempts(store.folder, "latest")


def test_a_ledger_that_does_not_validate_is_named_and_the_night_is_still_stored(store):
    store_night(store, [attempt()])
    (file,) = store.folder.glob("ledgers/*")
    pq.write_table(pq.read_table(file).set_column(1, "sequence", [["no number"]]), file)
    with pytest.warns(UnreadableFile, match=f"{file.name} is left out.*sequence: Input"):
        run, found = store_night(Store(store.folder), [attempt()])
    assert found["n1", "ours"].verdict == "same" and store.attempts(run.run_id)


def test_an_abandoned_run_is_closed_only_when_it_is_old_and_overtaken_and_keeps_its_samples(store):
    def begun(days_ago):
        run = replace(new_run([attempt()]), run_id=new_run_id(datetime.now(UTC) - timedelta(days=days_ago)))
        store.begin(RunManifest(run=run, request=Request(), host="host"))
        store.add_attempts(run.run_id, [attempt(run_id=run.run_id)])
        return run.run_id

    old, recent = begun(30), begun(1)
    for left in ([old, recent], [old, recent], [recent]):
        store_night(store, [attempt()], run_id=new_run_id(datetime.now(UTC)))
        store.close_abandoned()
        assert store.open_run_ids() == left
    assert len(load_attempts(store.folder, old)) == 2 and not (store.folder / "attempts" / old).exists()


def test_a_stray_file_among_the_runs_is_no_run(tmp_path):
    run, _ = store_night(store := Store(tmp_path), [attempt()])
    (tmp_path / "runs/notes.txt").touch()
    assert store.finished_run_ids() == [run.run_id]
