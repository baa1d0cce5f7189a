"""The CPU's result beside the GPU's, row by row."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ...records import Result, Role, Status
from ..series import Point, series_of
from ..tables import MODES, chosen_views
from . import VIEW, break_even
from .break_even import SpeedUp, Winner


class DevicePair:
    """On one row, each device's fastest correct implementation or, where it has none, one that says why."""

    def __init__(self, point: Point) -> None:
        compared = [result for result in point.results.values() if result.role != Role.YARDSTICK]
        cpu, gpu = _best(r for r in compared if r.on_cpu), _best(r for r in compared if not r.on_cpu)
        self.config, self.size = point.config, point.size
        self.sides = {"CPU": cpu, "GPU": gpu}
        self.speed_up = _speed_up(cpu, gpu)
        self.winner: Winner = break_even.winner(self.speed_up)


@dataclass(frozen=True)
class DeviceSeries:
    """One series in one mode."""

    name: str
    parameter: str
    pairs: list[DevicePair]

    @property
    def finding(self) -> str:
        return break_even.describe([(pair.size, pair.winner) for pair in self.pairs], self.parameter)


def device_series(results: Sequence[Result]) -> list[DeviceSeries] | None:
    """Of one kernel. None unless it chose this view, and something ran on a machine with a GPU."""
    parameter = chosen_views(results).get(VIEW)
    if parameter is None or not any(r.device_uuid and r.status != Status.SKIPPED for r in results):
        return None
    return [
        DeviceSeries(
            ", ".join(filter(None, (series.name, MODES[mode] if mode != "fwd" else ""))) or results[0].kernel,
            parameter,
            list(map(DevicePair, points)),
        )
        for series in series_of(results, parameter)
        for mode, points in series.by_mode().items()
    ]


def wall_time(result: Result | None) -> float | None:
    """Device time would leave out the launch and the wait, which decide the small sizes."""
    return result.time_us if result and result.status == Status.OK and result.timer == "wall" else None


def _speed_up(cpu: Result | None, gpu: Result | None) -> SpeedUp | None:
    if not (cpu and gpu and (cpu_us := wall_time(cpu)) and (gpu_us := wall_time(gpu))):
        return None
    if gpu.baseline == cpu.impl and gpu.ratio:
        return SpeedUp(gpu.ratio, gpu.ratio_low, gpu.ratio_high)
    if cpu.baseline == gpu.impl and cpu.ratio:
        low, high = (1 / bound if bound else None for bound in (cpu.ratio_high, cpu.ratio_low))
        return SpeedUp(1 / cpu.ratio, low, high)
    return SpeedUp(cpu_us / gpu_us)


def _best(results: Iterable[Result]) -> Result | None:
    return min(
        results,
        key=lambda r: (r.status != Status.OK, r.status == Status.SKIPPED, r.time_us or 0),
        default=None,
    )
