"""One row as a contest between the devices."""

from collections.abc import Iterable
from dataclasses import dataclass

from ...records import Result, Role, Status
from .break_even import SpeedUp, Winner, winner
from .series import Point


@dataclass(frozen=True)
class Duel:
    """Each device's fastest correct implementation or, where it has none, one that says why."""

    config: str
    cpu: Result | None
    gpu: Result | None

    @property
    def sides(self) -> dict[str, Result | None]:
        return {"CPU": self.cpu, "GPU": self.gpu}

    @property
    def speed_up(self) -> SpeedUp | None:
        cpu, gpu = self.cpu, self.gpu
        if not (cpu and gpu and (cpu_us := wall_time(cpu)) and (gpu_us := wall_time(gpu))):
            return None
        if gpu.baseline == cpu.impl and gpu.ratio:
            return SpeedUp(gpu.ratio, gpu.ratio_low, gpu.ratio_high)
        if cpu.baseline == gpu.impl and cpu.ratio:
            low, high = (1 / bound if bound else None for bound in (cpu.ratio_high, cpu.ratio_low))
            return SpeedUp(1 / cpu.ratio, low, high)
        return SpeedUp(cpu_us / gpu_us)

    @property
    def winner(self) -> Winner:
        return winner(self.speed_up)


def duel(point: Point) -> Duel:
    entrants = [result for result in point.results.values() if result.role != Role.YARDSTICK]
    return Duel(
        point.config, _best(r for r in entrants if r.on_cpu), _best(r for r in entrants if not r.on_cpu)
    )


def wall_time(result: Result | None) -> float | None:
    """Device time leaves out the launch and the wait, which decide this contest."""
    return result.time_us if result and result.status == Status.OK and result.timer == "wall" else None


def _best(results: Iterable[Result]) -> Result | None:
    return min(
        results,
        key=lambda r: (r.status != Status.OK, r.status == Status.SKIPPED, r.time_us or 0),
        default=None,
    )
