"""Which device is faster at which size, what a GPU call costs at least, and whether either leaks."""

import itertools
from collections.abc import Callable, Sequence

from rich.console import Console

from ...grouping import grouped
from ...records import Result, Role, Run, Status
from ...words import counted, joined
from ..cells import Column, factor, microseconds, significant
from ..marks import marks_column
from ..names import companion_name
from ..notes import row_name
from ..plot import Curve, Panel, Plot, svg
from ..tables import by_kernel, titles
from ..templating import render
from .break_even import CLEAR_LEAD, Winner
from .rows import DeviceSeries, device_series, wall_time

_MOST_PANELS = 8
_DEVICES = ("CPU", "GPU")
_ADVICE: dict[Winner, str] = {
    "CPU": "use the CPU for",
    "GPU": "use the GPU for",
    "too close": "too close to call",
    "not compared": "not compared",
}


def files(run: Run, results: Sequence[Result]) -> dict[str, str]:
    """One kernel's page and plot by file name, if it has them."""
    if (series := device_series(results)) is None:
        return {}
    kernel, compared = results[0].kernel, [result for result in results if result.role != Role.YARDSTICK]
    impls = grouped(compared, lambda result: result.impl)
    panels = tuple(panel for panel in map(_panel, series) if panel.shows_a_trend)[:_MOST_PANELS]
    plot = Plot("cpu-vs-gpu.svg", series[0].parameter, panels) if panels else None
    page = render(
        "cpu_vs_gpu.md.j2",
        run=run,
        kernel=kernel,
        results=results,
        on_cpu=titles(result for result in compared if result.on_cpu).values(),
        on_gpu=titles(result for result in compared if not result.on_cpu).values(),
        advice=_advice(series),
        fixed_cost=_fixed_cost(results),
        plot=plot,
        accuracy={impl: _accuracy(own) for impl, own in impls.items()},
        leaks={impl: _leaks(own) for impl, own in impls.items()},
        tables=[(each, _table(each, named=len(impls) > len(_DEVICES))) for each in series],
        lacks_intervals=any(p.speed_up and not p.speed_up.low for each in series for p in each.pairs),
        clear_lead=CLEAR_LEAD,
    )
    found = {"cpu-vs-gpu.md": page} | ({plot.name: svg(plot)} if plot else {})
    return {companion_name(run.device, kernel, ending): text for ending, text in found.items()}


def show_break_evens(console: Console, results: Sequence[Result]) -> None:
    for kernel, own in by_kernel(results).items():
        if (series := device_series(own)) is not None:
            console.print(f"{kernel}: CPU against GPU", style="bold")
            for each in series:
                console.print(f"{each.name}: {each.finding}")
            console.print(f"{_fixed_cost(own)}\n")


def _advice(all_series: Sequence[DeviceSeries]) -> list[Column]:
    def ranges(series: DeviceSeries, wanted: Winner) -> str:
        runs = itertools.groupby(series.pairs, key=lambda each: each.winner)
        configs = ([each.config for each in run] for found, run in runs if found == wanted)
        return ", ".join(" to ".join(dict.fromkeys((run[0], run[-1]))) for run in configs)

    columns = [
        Column(title, [ranges(series, outcome) for series in all_series], numeric=False)
        for outcome, title in _ADVICE.items()
    ]
    names = Column("series", [series.name for series in all_series], numeric=False)
    return [names, *(column for column in columns if any(column.cells))]


def _fixed_cost(results: Sequence[Result]) -> str:
    on_gpu = (result for result in results if result.role != Role.YARDSTICK and not result.on_cpu)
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
        standard = "the reference" if worst.checked_against == "reference" else worst.checked_against
        parts.append(
            f"within tolerance on {_share(len(passed), lines)}, where the largest difference from "
            f"{standard} is {worst.max_abs_error:.2g}, on {row_name(worst)}"
        )
    unknown = len(lines) - len(passed) - wrong
    parts.append(unknown and f"no difference is known on {_share(unknown, lines)}")
    return joined(parts, "; ")


def _leaks(lines: Sequence[Result]) -> str:
    growths = [line.leaked_bytes for line in lines if line.leaked_bytes is not None]
    grew = sum(growth > 0 for growth in growths)
    worst = max(lines, key=lambda line: line.leaked_bytes or 0)
    most = f"{_bytes(worst.leaked_bytes or 0)} on {row_name(worst)}"
    parts = {
        f"memory grew on {_share(grew, lines)}, by up to {most}": grew,
        f"no growth on {_share(len(growths) - grew, lines)}": len(growths) - grew,
        f"not checked on {_share(len(lines) - len(growths), lines)}": len(lines) - len(growths),
    }
    return "; ".join(part for part, count in parts.items() if count)


def _bytes(count: int) -> str:
    for unit, size in (("MiB", 2**20), ("KiB", 2**10)):
        if abs(count) >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count} B"


def _share(count: int, lines: Sequence[Result]) -> str:
    return f"{count} of {counted(len(lines), 'row')}"


def _difference(result: Result) -> float | None:
    """None also for the implementation that the others are checked against: it cannot differ from itself."""
    return None if result.checked_against in (None, result.impl) else result.max_abs_error


def _table(series: DeviceSeries, *, named: bool) -> list[Column]:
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
        return "not checked" if result.leaked_bytes is None else _bytes(result.leaked_bytes)

    def both(title: str, show: Callable[[Result], str]) -> list[Column]:
        sides = {f"{device} {title}": [each.sides[device] for each in pairs] for device in _DEVICES}
        return [Column(name, [show(r) if r else "missing" for r in own]) for name, own in sides.items()]

    pairs = series.pairs
    speed_ups = [each.speed_up for each in pairs]
    intervals = [
        f"{significant(s.low)}-{significant(s.high)}" if s and s.low and s.high else "" for s in speed_ups
    ]
    return [
        Column("config", [each.config for each in pairs], numeric=False),
        *both("time", time),
        Column("speed-up", [factor(s.value if s else None) for s in speed_ups]),
        Column("95% interval", intervals),
        Column("faster", [each.winner for each in pairs], numeric=False),
        *both("difference", difference),
        *both("growth", growth),
        *marks_column(filter(None, each.sides.values()) for each in pairs),
    ]


def _panel(series: DeviceSeries) -> Panel:
    curves = (Curve(name, tuple(wall_time(pair.sides[name]) for pair in series.pairs)) for name in _DEVICES)
    return Panel(series.name, "wall time (us)", tuple(pair.size for pair in series.pairs), tuple(curves))
