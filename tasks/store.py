from ..history import night
from ..history.store import Store
from ..history.summary import Key
from ..records import Run
from .uncached import uncached_task


@uncached_task("choose reruns")
def choose_reruns(store: Store, run: Run) -> dict[Key, str]:
    return night.rerun_reasons(run, store.attempts(run.run_id), night.past_results(store, run))


@uncached_task("judge and store")
def store_results(store: Store, run: Run) -> None:
    store.finish(run, night.results_of(run, store.attempts(run.run_id), night.past_results(store, run)))
