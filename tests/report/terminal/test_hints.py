"""What `bench` shows while a kernel is being edited."""

from nights import attempt, new_run, store_night
from projects import benchmark
from rich.console import Console

from nightbench.analysis.night import Night
from nightbench.report.terminal.hints import Hints
from nightbench.store.ledger import History
from nightbench.store.store import Store


def hints(config, *attempts):
    run = new_run(attempts)
    with (console := Console(width=200)).capture() as shown:
        Hints(config, run, Night(run, attempts, History(device=run.device)).results).show(console)
    return [line.split() for line in shown.get().splitlines() if "ours" in line]


def row(time_us, config="n1", **fields):
    return attempt(config, times={"theirs": 100, "ours": time_us}, **fields)


def test_a_row_is_set_against_its_own_last_bench_and_the_last_night(project):
    config = project.configure()
    assert hints(config, row(100), row(10, "n2")) == []
    store_night(Store(config.store_location), [row(160)])
    assert hints(config, row(80)) == [["double", "n1", "fwd", "ours", "-20.0%", "-50.0%"]]
    assert hints(config, row(11, "n2"), row(80, timer="wall")) == [["double", "n2", "fwd", "ours", "+10.0%"]]


def test_bench_gives_its_hints_from_the_second_time_on_and_makes_no_store(project):
    project.repo.commit({"bench/b.py": benchmark()})
    assert ["last bench" in project.cli("bench").stdout for _ in range(2)] == [False, True]
    assert not (project.folder / "results").exists()


def test_rows_that_are_all_skipped_for_one_reason_take_one_line(project):
    skipping = benchmark(
        configs="grid(n=[1, 2])", head="import nightbench", ours="raise nightbench.Skip('no sm_90')"
    )
    project.repo.commit({"bench/b.py": skipping})
    assert project.cli("bench", code=3).stdout == "Nothing was timed. 2 rows skipped: no sm_90\n"
