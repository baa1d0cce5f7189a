from collections.abc import Sequence

from nightbench.records import Attempt, RunManifest
from nightbench.runner import manifests
from nightbench.runner.compile_ahead import compile_ahead
from nightbench.runner.leased import LeasedDevice, LeasedDevices
from nightbench.runner.plan import PlannedBenchmark, Selection, make_plan, share_of
from nightbench.runner.supervise import measure_rows
from nightbench.store.store import Store
from nightbench.tasks.uncached import uncached_task


@uncached_task("plan")
def plan(devices: LeasedDevices, store: Store, manifest: RunManifest) -> list[PlannedBenchmark]:
    selection = Selection(manifest.request.kernels, manifest.request.suite)
    planned = make_plan(devices.held[0], selection, measuring=True)
    manifests.begin(store, manifest, devices.workspace, planned)
    return share_of(planned.kernels, manifest.shard or 0, manifest.shards)


@uncached_task("compile ahead")
def compile_kernels(devices: LeasedDevices, kernels: Sequence[PlannedBenchmark]) -> None:
    compile_ahead(devices, kernels)


@uncached_task("benchmark {kernel.name}")
def benchmark(device: LeasedDevice, kernel: PlannedBenchmark, store: Store) -> list[Attempt]:
    return _measure(device, kernel, store)


@uncached_task("rerun {kernel.name}, round {round_index}")
def rerun(device: LeasedDevice, kernel: PlannedBenchmark, store: Store, round_index: int) -> None:
    _measure(device, kernel, store)


def _measure(device: LeasedDevice, kernel: PlannedBenchmark, store: Store) -> list[Attempt]:
    measured = []
    for attempts in measure_rows(device, kernel):
        store.add_attempts(attempts[0].run_id, attempts)  # Row by row, so that a kill loses none.
        measured += attempts
    return measured
