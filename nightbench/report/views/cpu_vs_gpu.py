"""Which device is faster at which size, what a GPU call costs at least, and whether either leaks."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from ...records import Result, Role, Status
from ..notes import counted, describe_bytes, row_name
from ..plot import Line, Panel, Plot
from ..tables import MODES, Column, doubts, microseconds, significant
from . import break_even
from .break_even import Standing, Winner
from .duel import Duel, duel, wall_time
from .series import series_of

_MOST_PANELS = 8
_DEVICES = ("CPU", "GPU")
_ADVICE: dict[Winner, str] = {
    "CPU": "use the CPU for",
    "GPU": "use the GPU for",
    "too close": "too close to call",
    "not compared": "not compared",
}


@dataclass(frozen=True)
class Ladder:
    """One series in one mode."""

    name: str
    parameter: str
    sizes: tuple[float, ...]
    duels: list[Duel]

    @property
    def finding(self) -> str:
        winners = (each.winner for each in self.duels)
        return break_even.describe(list(map(Standing, self.sizes, winners)), self.parameter)


@dataclass(frozen=True)
class CpuVsGpu:
    ladders: list[Ladder]
    advice: list[Column]
    fixed_cost: str
    accuracy: dict[str, str]  # by implementation
    leaks: dict[str, str]
    tables: list[list[Column]]  # one for each ladder
    plot: Plot | None
    lacks_intervals: bool


def comparison(results: Sequence[Result], parameter: str) -> CpuVsGpu | None:
    """None unless something ran on a machine with a GPU."""
    if not any(result.device_uuid and result.status != Status.SKIPPED for result in results):
        return None
    ladders = [
        Ladder(
            ", ".join(filter(None, (series.name, MODES[mode] if mode == "bwd" else ""))) or results[0].kernel,
            parameter,
            tuple(map(series.size, points)),
            [duel(point) for point in points],
        )
        for series in series_of(results, parameter)
        for mode, points in series.by_mode().items()
    ]
    entrants: dict[str, list[Result]] = {}
    for result in results:
        if result.role != Role.YARDSTICK:
            entrants.setdefault(result.impl, []).append(result)
    panels = tuple(panel for panel in map(_panel, ladders) if panel.shows_a_trend)[:_MOST_PANELS]
    return CpuVsGpu(
        ladders,
        _advice(ladders),
        _fixed_cost(r for lines in entrants.values() for r in lines if not r.on_cpu),
        {impl: _accuracy(lines) for impl, lines in entrants.items()},
        {impl: _leaks(lines) for impl, lines in entrants.items()},
        [_table(ladder, named=len(entrants) > len(_DEVICES)) for ladder in ladders],
        Plot("cpu-vs-gpu.svg", parameter, panels) if panels else None,
        any(each.speed_up and not each.speed_up.low for ladder in ladders for each in ladder.duels),
    )


def _advice(ladders: Sequence[Ladder]) -> list[Column]:
    def stretches(ladder: Ladder, wanted: Winner) -> str:
        runs = itertools.groupby(ladder.duels, key=lambda each: each.winner)
        configs = ([each.config for each in run] for found, run in runs if found == wanted)
        return ", ".join(" to ".join(dict.fromkeys((run[0], run[-1]))) for run in configs)

    columns = [
        Column(title, [stretches(ladder, outcome) for ladder in ladders], numeric=False)
        for outcome, title in _ADVICE.items()
    ]
    names = Column("series", [ladder.name for ladder in ladders], numeric=False)
    return [names, *(column for column in columns if any(column.cells))]


def _fixed_cost(on_gpu: Iterable[Result]) -> str:
    quickest = min(filter(wall_time, on_gpu), key=lambda result: result.time_us or 0, default=None)
    if quickest is None:
        return "The GPU's fixed cost per call is unknown: no call on it has a wall time."
    return (
        f"The GPU's fixed cost per call, to launch it and wait for it, is about "
        f"{microseconds(quickest.time_us)} or less: the wall time of its quickest row, {row_name(quickest)}."
    )


def _accuracy(lines: Sequence[Result]) -> str:
    passed = [line for line in lines if line.status == Status.OK and _difference(line) is not None]
    wrong = sum(line.status == Status.WRONG for line in lines)
    parts = [wrong and f"wrong on {_share(wrong, lines)}"]
    if passed:
        worst = max(passed, key=lambda line: line.max_abs_error or 0)
        parts.append(
            f"within tolerance on {_share(len(passed), lines)}, where the largest difference from "
            f"{_standard(worst)} is {worst.max_abs_error:.2g}, on {row_name(worst)}"
        )
    unknown = len(lines) - len(passed) - wrong
    parts.append(unknown and f"no difference is known on {_share(unknown, lines)}")
    return "; ".join(str(part) for part in parts if part)


def _leaks(lines: Sequence[Result]) -> str:
    growths = [line.leaked_bytes for line in lines if line.leaked_bytes is not None]
    grew = sum(growth > 0 for growth in growths)
    worst = max(lines, key=lambda line: line.leaked_bytes or 0)
    most = f"{describe_bytes(worst.leaked_bytes or 0)} on {row_name(worst)}"
    parts = {
        f"memory grew on {_share(grew, lines)}, by up to {most}": grew,
        f"no growth on {_share(len(growths) - grew, lines)}": len(growths) - grew,
        f"not checked on {_share(len(lines) - len(growths), lines)}": len(lines) - len(growths),
    }
    return "; ".join(part for part, count in parts.items() if count)


def _share(count: int, lines: Sequence[Result]) -> str:
    return f"{count} of {counted(len(lines), 'row')}"


def _difference(result: Result) -> float | None:
    """None also for the implementation that the others are checked against: it cannot differ from itself."""
    return None if result.checked_against in (None, result.impl) else result.max_abs_error


def _standard(result: Result) -> str:
    return "the reference" if result.checked_against == "reference" else str(result.checked_against)


def _table(ladder: Ladder, *, named: bool) -> list[Column]:
    def time(result: Result) -> str:
        shown: str = result.status
        if result.status == Status.OK:
            shown = microseconds(wall_time(result)) or "no wall time"
        return f"{shown} ({result.impl})" if named else shown

    def difference(result: Result) -> str:
        value = _difference(result)
        if result.status != Status.OK:
            return result.status
        return "not checked" if value is None else f"{value:.2g}"

    def growth(result: Result) -> str:
        return "not checked" if result.leaked_bytes is None else describe_bytes(result.leaked_bytes)

    def both(title: str, show: Callable[[Result], str]) -> list[Column]:
        sides = {device: [each.sides[device] for each in duels] for device in _DEVICES}
        return [
            Column(f"{device} {title}", [show(side) if side else "missing" for side in sides[device]])
            for device in _DEVICES
        ]

    duels = ladder.duels
    speed_ups = [each.speed_up for each in duels]
    intervals = [
        f"{significant(s.low)}-{significant(s.high)}" if s and s.low and s.high else "" for s in speed_ups
    ]
    marks = [", ".join(doubts(*filter(None, each.sides.values()))) for each in duels]
    return [
        Column("config", [each.config for each in duels], numeric=False),
        *both("time", time),
        Column("speed-up", [f"{significant(s.value)}x" if s else "" for s in speed_ups]),
        Column("95% interval", intervals),
        Column("faster", [each.winner for each in duels], numeric=False),
        *both("difference", difference),
        *both("growth", growth),
        *([Column("marks", marks, numeric=False)] if any(marks) else []),
    ]


def _panel(ladder: Ladder) -> Panel:
    lines = (Line(device, tuple(wall_time(d.sides[device]) for d in ladder.duels)) for device in _DEVICES)
    return Panel(ladder.name, "wall time (us)", ladder.sizes, tuple(lines))
