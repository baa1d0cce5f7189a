"""One host's part of a run: check out, plan, compile ahead, measure, rerun."""

import logging
from collections.abc import Mapping, Sequence

from ..config import Config
from ..history.store import Store
from ..history.summary import Key
from ..host import head_start, journal
from ..host.plan import Kernel, still_to_measure
from ..host.station import Station, Stations
from ..host.stopwatch import Stopwatch
from ..host.tree import Tree
from ..host.workspace import Workspace, bundled_tree
from ..records import Attempt, Intent
from ..tasks.benchmark import benchmark, compile_kernels, plan, rerun
from ..tasks.checkout import checkout, resolve
from ..tasks.store import choose_reruns
from .artifacts import Progress

log = logging.getLogger(__name__)


def measure(config: Config, store: Store, intent: Intent, stopwatch: Stopwatch) -> Workspace:
    """Store an attempt at each row that lacks one, and leave the run's description in `intent`."""
    stopwatch.lap("start")
    commits = {name: resolve(config, name, intent.refs.get(name)) for name in config.repos}
    head_start.give_up_unless_at(commits)
    journal.pin(store, intent, commits)
    trees: list[Tree] = []
    for name, sha in commits.items():
        trees.append(checkout(config, name, sha, trees))
    workspace = Workspace(config, trees or [bundled_tree()], config.measure.method())
    stopwatch.lap("checkout")
    with head_start.stations_for(workspace) as stations:
        stopwatch.lap("wait for a GPU")
        kernels = plan(stations, store, intent)
        run_id = intent.run.run_id
        missing = still_to_measure(kernels, store.attempts(run_id), run_id, 0)
        stations.grow_to(len(kernels))
        stopwatch.lap("plan")
        compile_kernels(stations, missing)
        stopwatch.lap("compile ahead")
        stopwatch.lap_of_rows(_first_round(stations, store, missing), len(stations.held))
        if reasons := choose_reruns(store, intent.run, kernels):
            _reruns(stations, store, kernels, run_id, reasons)
            stopwatch.lap("reruns")
    return workspace


def _first_round(stations: Stations, store: Store, kernels: Sequence[Kernel]) -> list[Attempt]:
    progress = Progress(sum(len(kernel.rows) for kernel in kernels))
    attempts: list[Attempt] = []

    def work(station: Station, kernel: Kernel) -> None:
        attempts.extend(benchmark(station, kernel, store))
        progress.advance(len(kernel.rows))

    stations.side_by_side(kernels, work)
    return attempts


def _reruns(
    stations: Stations, store: Store, kernels: Sequence[Kernel], run_id: str, reasons: Mapping[Key, str]
) -> None:
    times = stations.workspace.config.rerun.times
    for round_index in range(1, times + 1):
        missing = still_to_measure(kernels, store.attempts(run_id), run_id, round_index, reasons)
        if missing:
            log.info("rerun %d of %d: %s", round_index, times, ", ".join(kernel.name for kernel in missing))
        stations.side_by_side(
            missing, lambda station, kernel: rerun(station, kernel, store, kernel.rows[0].round)
        )
