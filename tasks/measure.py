from collections.abc import Sequence
from functools import partial

from prefect import task

from nightbench.analysis.night import judge_stored
from nightbench.records import Attempt, Run, RunManifest
from nightbench.runner import manifests
from nightbench.runner.leased import LeasedDevice, LeasedDevices
from nightbench.runner.pipeline import Pipeline, measure_benchmark
from nightbench.runner.plan import PlannedBenchmark, Selection, attempts_at, share_of, still_to_measure
from nightbench.runner.stopwatch import Stopwatch
from nightbench.runner.workspace import Workspace
from nightbench.store.store import Store


@task(task_run_name="lease a device", persist_result=False)
def lease(workspace: Workspace, stopwatch: Stopwatch) -> Pipeline:
    """The caller closes the pipeline's devices."""
    stopwatch.lap("checkout")
    devices = LeasedDevices(workspace, wait_for_quiet=True)
    stopwatch.lap("wait for a GPU")
    return Pipeline(devices, stopwatch)


@task(task_run_name="plan", persist_result=False)
def plan(pipeline: Pipeline, store: Store, manifest: RunManifest) -> tuple[Run, list[PlannedBenchmark]]:
    """The run's description, and this host's share of its rows."""
    planned = pipeline.plan(Selection(manifest.request.kernels, manifest.request.suite), judged=True)
    run = manifests.begin(store, manifest, pipeline.devices.workspace, planned)
    return run, share_of(planned.kernels, manifest.shard or 0, manifest.shards)


@task(task_run_name="compile ahead", persist_result=False)
def compile_missing(
    pipeline: Pipeline, store: Store, run_id: str, benchmarks: Sequence[PlannedBenchmark]
) -> list[PlannedBenchmark]:
    """The rows that have no attempt yet, compiled."""
    missing = still_to_measure(benchmarks, store.attempts(run_id), run_id, 0)
    pipeline.compile(missing)
    return missing


@task(task_run_name="benchmark {planned.name}", persist_result=False)
def benchmark(device: LeasedDevice, planned: PlannedBenchmark, store: Store) -> list[Attempt]:
    return measure_benchmark(device, planned, partial(_store_row, store))


@task(task_run_name="choose reruns", persist_result=False)
def choose_reruns(
    store: Store, run: Run, benchmarks: Sequence[PlannedBenchmark], after: object
) -> list[PlannedBenchmark]:
    """What each round still lacks. Only the first round decides, so that a resumed run chooses as before."""
    stored = attempts_at(benchmarks, store.attempts(run.run_id))
    reasons = judge_stored(store, run, [attempt for attempt in stored if not attempt.round]).rerun_reasons()
    return [
        missing
        for round_index in range(1, run.rerun_times + 1)
        for missing in still_to_measure(benchmarks, stored, run.run_id, round_index, reasons)
    ]


@task(task_run_name="rerun {planned.name}, round {planned.round}", persist_result=False)
def rerun(device: LeasedDevice, planned: PlannedBenchmark, store: Store) -> list[Attempt]:
    return measure_benchmark(device, planned, partial(_store_row, store))


def _store_row(store: Store, attempts: list[Attempt]) -> None:
    store.add_attempts(attempts[0].run_id, attempts)
