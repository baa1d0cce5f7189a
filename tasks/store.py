from collections.abc import Callable, Sequence

from nightbench.analysis import night
from nightbench.compare.bisect_regressions import bisect_regressions
from nightbench.config import Config
from nightbench.records import Key, Run
from nightbench.runner.plan import PlannedBenchmark
from nightbench.runner.workspace import Workspace
from nightbench.store.history import History
from nightbench.store.store import Store
from nightbench.tasks.uncached import uncached_task


@uncached_task("choose reruns")
def choose_reruns(store: Store, run: Run, kernels: Sequence[PlannedBenchmark]) -> dict[Key, str]:
    """From the first round alone, so that a resumed run chooses as it did before."""
    ours = {row.key for kernel in kernels for row in kernel.rows}
    first = [attempt for attempt in store.attempts(run.run_id) if attempt.key in ours and not attempt.round]
    return night.Night(run, first, History.before(store, run)).rerun_reasons() if run.rerun_times else {}


@uncached_task("judge and store")
def store_results(config: Config, store: Store, run: Run, look_into: Callable[[night.Night], object]) -> None:
    night.finish(store, run, store.attempts(run.run_id), config.schedule, look_into)


@uncached_task("bisect new regressions")
def find_commits(workspace: Workspace, judged: night.Night) -> None:
    bisect_regressions(workspace, judged)
