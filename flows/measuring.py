"""One host's part of a run: check out, plan, compile ahead, measure, rerun."""

import logging
from collections.abc import Mapping, Sequence

from nightbench.config import Config
from nightbench.flows.runtime.artifacts import Progress
from nightbench.records import Attempt, Key, RunManifest
from nightbench.repos.tree import Tree
from nightbench.runner import head_start, manifests
from nightbench.runner.leased import LeasedDevice, LeasedDevices
from nightbench.runner.plan import PlannedBenchmark, still_to_measure
from nightbench.runner.stopwatch import Stopwatch
from nightbench.runner.workspace import Workspace, bundled_tree
from nightbench.store.store import Store
from nightbench.tasks.benchmark import benchmark, compile_kernels, plan, rerun
from nightbench.tasks.checkout import checkout, resolve
from nightbench.tasks.store import choose_reruns

log = logging.getLogger(__name__)


def measure(config: Config, store: Store, manifest: RunManifest, stopwatch: Stopwatch) -> Workspace:
    """Store an attempt at each row that lacks one, and leave the run's description in `manifest`."""
    stopwatch.lap("start")
    commits = {name: resolve(config, name, manifest.refs.get(name)) for name in config.repos}
    head_start.give_up_unless_at(commits)
    manifests.pin(store, manifest, commits)
    trees: list[Tree] = []
    for name, sha in commits.items():
        trees.append(checkout(config, name, sha, trees))
    workspace = Workspace(config, trees or [bundled_tree()], config.measure.method())
    stopwatch.lap("checkout")
    with head_start.devices_for(workspace) as devices:
        stopwatch.lap("wait for a GPU")
        kernels = plan(devices, store, manifest)
        run_id = manifest.run.run_id
        missing = still_to_measure(kernels, store.attempts(run_id), run_id, 0)
        devices.grow_to(len(kernels))
        stopwatch.lap("plan")
        compile_kernels(devices, missing)
        stopwatch.lap("compile ahead")
        stopwatch.lap_of_rows(_first_round(devices, store, missing), len(devices.held))
        if reasons := choose_reruns(store, manifest.run, kernels):
            _reruns(devices, store, kernels, run_id, reasons)
            stopwatch.lap("reruns")
    return workspace


def _first_round(devices: LeasedDevices, store: Store, kernels: Sequence[PlannedBenchmark]) -> list[Attempt]:
    progress = Progress(sum(len(kernel.rows) for kernel in kernels))
    attempts: list[Attempt] = []

    def work(device: LeasedDevice, kernel: PlannedBenchmark) -> None:
        attempts.extend(benchmark(device, kernel, store))
        progress.advance(len(kernel.rows))

    devices.distribute(kernels, work)
    return attempts


def _reruns(
    devices: LeasedDevices,
    store: Store,
    kernels: Sequence[PlannedBenchmark],
    run_id: str,
    reasons: Mapping[Key, str],
) -> None:
    times = devices.workspace.config.rerun.times
    for round_index in range(1, times + 1):
        missing = still_to_measure(kernels, store.attempts(run_id), run_id, round_index, reasons)
        if missing:
            log.info("rerun %d of %d: %s", round_index, times, ", ".join(kernel.name for kernel in missing))
        devices.distribute(missing, lambda device, kernel: rerun(device, kernel, store, kernel.rows[0].round))
