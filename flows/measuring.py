"""One host's part of a run, from the pins to the verdicts."""

from functools import partial

from prefect.utilities.annotations import opaque

from nightbench.analysis.night import Night
from nightbench.config import Config
from nightbench.flows.runtime.artifacts import Progress
from nightbench.records import Attempt, RunManifest
from nightbench.repos.tree import Tree
from nightbench.runner import manifests
from nightbench.runner.leased import LeasedDevice
from nightbench.runner.plan import PlannedBenchmark
from nightbench.runner.stopwatch import Stopwatch
from nightbench.runner.workspace import Workspace, bundled_tree
from nightbench.store.store import Store
from nightbench.tasks.checkout import checkout, pin
from nightbench.tasks.judge import bisect, judge, rematch
from nightbench.tasks.measure import benchmark, choose_reruns, compile_missing, lease, plan, rerun


def measure_and_judge(config: Config, store: Store, manifest: RunManifest, stopwatch: Stopwatch) -> Night:
    stopwatch.lap("start")
    commits = {name: pin(config, name, manifest.refs.get(name)) for name in config.repos}
    manifests.record_pins(store, manifest, commits)
    trees: list[Tree] = []
    for name, sha in commits.items():
        trees.append(checkout(config, name, sha, trees))

    workspace = Workspace(config, trees or [bundled_tree()], config.measure.method())
    pipeline = lease(workspace, stopwatch)
    with pipeline.devices as devices:
        run, benchmarks = plan(pipeline, store, manifest)
        missing = compile_missing(pipeline, store, run.run_id, benchmarks)
        progress = Progress(sum(len(planned.rows) for planned in missing))
        measured = pipeline.measure(missing, partial(_benchmark, store, progress))

        # `opaque` draws the edges, and spares Prefect a search through every sample.
        reruns = choose_reruns(store, run, benchmarks, after=list(map(opaque, measured)))
        for round_index in sorted({planned.round for planned in reruns}):
            due = [planned for planned in reruns if planned.round == round_index]
            measured += devices.distribute(due, partial(rerun, store=store))
            stopwatch.lap("reruns")

        night = judge(store, run, benchmarks, after=list(map(opaque, measured)))
        stopwatch.lap("judge")
        if night.suspects:
            night = rematch(devices, store, benchmarks, night)
            stopwatch.lap("rematch")
        if night.to_bisect and config.bisect.budget_s:
            night = bisect(devices, store, benchmarks, night)
            stopwatch.lap("bisect")
    return night


def _benchmark(
    store: Store, progress: Progress, device: LeasedDevice, planned: PlannedBenchmark
) -> list[Attempt]:
    attempts = benchmark(device, planned, store)
    progress.advance(len(planned.rows))
    return attempts
