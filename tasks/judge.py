from collections.abc import Sequence

from prefect import task

from nightbench.analysis.night import Night, judge_stored
from nightbench.compare.bisect_regressions import bisect_regressions
from nightbench.compare.rematch import rematch as rematch_suspects
from nightbench.records import Run
from nightbench.runner.leased import LeasedDevices
from nightbench.runner.plan import PlannedBenchmark, attempts_at
from nightbench.store.store import Store


@task(task_run_name="judge", persist_result=False)
def judge(store: Store, run: Run, benchmarks: Sequence[PlannedBenchmark], after: object = None) -> Night:
    """This host's rows, with whatever reruns, rematches and searches the store has of them."""
    return _judged(store, run, benchmarks)


@task(task_run_name="rematch", persist_result=False)
def rematch(
    devices: LeasedDevices, store: Store, benchmarks: Sequence[PlannedBenchmark], night: Night
) -> Night:
    missing = [move for move, found in night.rematches.items() if not found]
    for settled in rematch_suspects(devices, benchmarks, missing):
        store.add_rematch(night.run.run_id, settled)
    return _judged(store, night.run, benchmarks)


@task(task_run_name="bisect new regressions", persist_result=False)
def bisect(
    devices: LeasedDevices, store: Store, benchmarks: Sequence[PlannedBenchmark], night: Night
) -> Night:
    for searched in bisect_regressions(devices, night.to_bisect):
        store.add_rematch(night.run.run_id, searched)
    return _judged(store, night.run, benchmarks)


def _judged(store: Store, run: Run, benchmarks: Sequence[PlannedBenchmark]) -> Night:
    return judge_stored(store, run, attempts_at(benchmarks, store.attempts(run.run_id)))
