from prefect import task

from nightbench.analysis.night import Night
from nightbench.compare.bisect_regressions import bisect_regressions
from nightbench.config import Config
from nightbench.records import Phase, Run
from nightbench.runner.leased import LeasedDevices
from nightbench.store.history import History
from nightbench.store.store import Store


@task(task_run_name="judge", persist_result=False)
def judge(store: Store, run: Run, after: object = None) -> Night:
    return Night(run, store.attempts(run.run_id), History.before(store, run))


@task(task_run_name="bisect new regressions", persist_result=False)
def bisect(devices: LeasedDevices, night: Night) -> Night:
    bisect_regressions(devices, night)
    return night


@task(task_run_name="store", persist_result=False)
def store_night(config: Config, store: Store, night: Night, phases: list[Phase]) -> Run:
    night.run.phases = phases
    night.finish(store, config.schedule)
    return night.run
