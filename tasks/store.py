from prefect import task
from prefect.cache_policies import NO_CACHE

from ..history import night
from ..history.store import Store
from ..history.summary import Key
from ..records import Run


@task(task_run_name="choose reruns", cache_policy=NO_CACHE, persist_result=False)
def choose_reruns(store: Store, run: Run) -> dict[Key, str]:
    return night.rerun_reasons(run, store.attempts(run.run_id), night.past_results(store, run))


@task(task_run_name="judge and store", cache_policy=NO_CACHE, persist_result=False)
def store_results(store: Store, run: Run) -> None:
    store.finish(run, night.results_of(run, store.attempts(run.run_id), night.past_results(store, run)))
