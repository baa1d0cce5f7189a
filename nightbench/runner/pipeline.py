"""The steps from a workspace to attempts. `bench` calls them directly, and the flows call each as a task."""

from collections.abc import Callable, Sequence

from ..records import Attempt
from .compile_ahead import compile_ahead
from .leased import LeasedDevice, LeasedDevices
from .plan import Plan, PlannedBenchmark, Selection, make_plan
from .stopwatch import Stopwatch
from .supervise import measure_rows


def measure_benchmark(
    device: LeasedDevice,
    benchmark: PlannedBenchmark,
    keep: Callable[[list[Attempt]], None] = lambda _: None,
) -> list[Attempt]:
    """`keep` gets each row's attempts as they come, so that a run that is stopped loses none."""
    measured = []
    for attempts in measure_rows(device, benchmark):
        keep(attempts)
        measured += attempts
    return measured


class Pipeline:
    def __init__(self, devices: LeasedDevices, stopwatch: Stopwatch) -> None:
        self.devices, self._stopwatch = devices, stopwatch

    def plan(self, selection: Selection, *, judged: bool = False) -> Plan:
        plan = make_plan(self.devices.held[0], selection, measuring=True, judged=judged)
        self.devices.grow_to(len(plan.kernels))
        self._stopwatch.lap("plan")
        return plan

    def compile(self, benchmarks: Sequence[PlannedBenchmark]) -> None:
        compile_ahead(self.devices, benchmarks)
        self._stopwatch.lap("compile ahead")

    def measure(
        self,
        benchmarks: Sequence[PlannedBenchmark],
        step: Callable[[LeasedDevice, PlannedBenchmark], list[Attempt]] = measure_benchmark,
    ) -> list[list[Attempt]]:
        """Each benchmark's attempts, from whichever device is free."""
        measured = self.devices.distribute(benchmarks, step)
        self._stopwatch.lap_of_rows([each for own in measured for each in own], len(self.devices.held))
        return measured
