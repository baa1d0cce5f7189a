"""The table of one kernel, as plain cells that a page and a terminal both show."""

import json
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from ..metrics import METRICS, Metric
from ..records import IMPORTED, REPORTED, SELF_TIMED, Result, Role, Status
from .cpu_vs_gpu import compares_devices

MODES = {"fwd": "forward", "bwd": "backward", "fwd_bwd": "forward and backward"}
_Item = TypeVar("_Item")
_Key = TypeVar("_Key")


@dataclass(frozen=True)
class Column:
    title: str
    cells: list[str]
    numeric: bool = True
    optional: bool = False  # a narrow terminal may drop it


@dataclass(frozen=True)
class RatioTable:
    kernel: str
    mode: str
    candidate: str
    baselines: list[str]
    results: list[Result]  # the candidate's
    columns: list[Column]

    @property
    def mode_name(self) -> str:
        return MODES[self.mode]

    @property
    def compares_devices(self) -> bool:
        return any(map(compares_devices, self.results))

    @property
    def ratios(self) -> list[float]:
        return [result.ratio for result in self.results if result.ratio]

    @property
    def geometric_mean(self) -> float | None:
        return statistics.geometric_mean(self.ratios) if self.ratios and not self.compares_devices else None

    @property
    def candidate_title(self) -> str:
        title = titles(self.results).get(self.candidate, self.candidate)
        return f"{title} ({', '.join(self.external_timers)})" if self.external_timers else title

    @property
    def external_timers(self) -> list[str]:
        return sorted(set(filter(None, map(external_timer, self.results))))


def grouped(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    groups: dict[_Key, list[_Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def by_kernel(results: Iterable[Result]) -> dict[str, list[Result]]:
    """The kernels of which anything ran."""
    kernels = grouped(results, lambda result: result.kernel)
    return {name: own for name, own in kernels.items() if any(r.status != Status.SKIPPED for r in own)}


def chosen_views(results: Iterable[Result]) -> dict[str, str]:
    """One kernel's, as its latest run chose them: a page can hold rows of several."""
    return dict(json.loads(max(results, key=lambda result: result.started_at).views))


def external_timer(result: Result) -> str | None:
    """Whether it is imported or self-timed. None if nightbench took the figure."""
    return result.timer if result.timer in REPORTED else None


def time_or_rate(result: Result) -> str:
    if result.status == Status.OK and result.value:
        return rate(result.value, result.unit)
    return microseconds(result.time_us)


def rate(value: float, unit: str | None) -> str:
    digits = f"{value:.2f}" if value >= 1 else significant(value)
    return f"{digits} {unit or ''}".rstrip()


def microseconds(time_us: float | None) -> str:
    return "" if time_us is None else f"{time_us:.2f}us"


def significant(value: float) -> str:
    """Three digits, and never an exponent."""
    exponent = int(f"{value:.2e}".partition("e")[2])
    return f"{value:.{max(0, 2 - exponent)}f}"


def factor(speed_up: float | None) -> str:
    return f"{significant(speed_up)}x" if speed_up else ""


def time_kind(results: Iterable[Result]) -> str:
    """What their `time_us` is."""
    names = {"wall": "wall time", IMPORTED: "imported time", SELF_TIMED: "self-reported time"}
    kinds = {names.get(r.timer or "", "device time") for r in results if r.status == Status.OK}
    return " or ".join(sorted(kinds)) or "time"


def titles(results: Iterable[Result]) -> dict[str, str]:
    """The implementations that ran, candidates first, each with what a reader must know of it."""
    remarks: dict[str, list[str | None]] = defaultdict(list)
    for result in sorted(results, key=lambda result: list(Role).index(result.role)):
        if result.status != Status.SKIPPED:
            remarks[result.impl] += ["yardstick" if result.role == Role.YARDSTICK else None, result.path]
    said = {impl: ", ".join(filter(None, dict.fromkeys(words))) for impl, words in remarks.items()}
    return {impl: f"{impl} ({words})" if words else impl for impl, words in said.items()}


def is_unchecked(result: Result) -> bool:
    """Imported and self-timed rows are never checked, which their own labels say."""
    due = result.role == Role.CANDIDATE and result.status == Status.OK and not external_timer(result)
    return due and not result.checked_against


def warning_marks(*results: Result) -> list[str]:
    """Why the times of one row may not be what they seem."""
    measured = [result for result in results if result.status == Status.OK]
    found = {
        IMPORTED: any(result.timer == IMPORTED for result in results),
        SELF_TIMED: any(result.timer == SELF_TIMED for result in results),
        "unchecked": any(map(is_unchecked, measured)),
        "disturbed": any(result.disturbed for result in measured),
        "past limit": any(result.past_limit for result in measured),
    }
    return [mark for mark, applies in found.items() if applies]


def marks_column(rows: Iterable[Iterable[Result]]) -> list[Column]:
    """Empty if no row has a mark."""
    cells = [", ".join(warning_marks(*row)) for row in rows]
    return [Column("marks", cells, numeric=False)] if any(cells) else []


def tables(results: Iterable[Result]) -> list[RatioTable]:
    """One table for each kernel, mode and candidate that ran at all."""
    groups: dict[tuple[str, str], dict[str, dict[str, Result]]] = defaultdict(lambda: defaultdict(dict))
    for result in results:
        groups[result.kernel, result.mode][result.config][result.impl] = result
    found = []
    for rows in groups.values():
        ran = {r.impl: r.role for row in rows.values() for r in row.values() if r.status != Status.SKIPPED}
        for candidate in (name for name, role in ran.items() if role == Role.CANDIDATE):
            found.append(_table([row for row in rows.values() if candidate in row], candidate, ran))
    return found


def _table(rows: Sequence[dict[str, Result]], candidate: str, roles: dict[str, Role]) -> RatioTable:
    others = [name for role in (Role.BASELINE, Role.YARDSTICK) for name in roles if roles[name] == role]
    ours = [row[candidate] for row in rows]
    baselines = list(dict.fromkeys(result.baseline for result in ours if result.baseline))

    def times(name: str) -> Column:
        title = f"{name} (yardstick)" if roles[name] == Role.YARDSTICK else name
        cells = [time_or_rate(row[name]) or row[name].status if name in row else "" for row in rows]
        return Column(title, cells, optional=name not in (candidate, *baselines))

    def paths(name: str) -> list[Column]:
        cells = [row[name].path or "" if name in row else "" for row in rows]
        title = "path" if name == candidate else f"{name} path"
        return [Column(title, cells, numeric=False, optional=name != candidate)] if any(cells) else []

    def extra(title: str, cell: Callable[[Result], object], *, numeric: bool = True) -> list[Column]:
        cells = [str(cell(result) or "") for result in ours]
        return [Column(title, cells, numeric, optional=True)] if any(cells) else []

    only_rates = any(result.value for result in ours) and not any(result.time_us for result in ours)
    # An imported row is stored as one attempt, however often it was run.
    runs = [str(result.runs or "") if result.timer != IMPORTED else "" for result in ours]
    columns = [
        Column("config", [result.config for result in ours], numeric=False),
        *map(times, (*others, candidate)),
        Column(
            "ours/baseline" if only_rates else "baseline/ours",
            [f"{result.ratio:.3f}" if result.ratio else "" for result in ours],
        ),
        *([] if all(result.timer == IMPORTED for result in ours) else [Column("runs", runs)]),
        *paths(candidate),
        *extra("95% interval", lambda r: r.ratio_low and f"{r.ratio_low:.3f}-{r.ratio_high:.3f}"),
        *extra("baseline", lambda r: len(baselines) > 1 and r.baseline, numeric=False),
        *(column for name in others for column in paths(name)),
        *extra("change", lambda r: r.change is not None and f"{r.change:+z.1%}"),
        *extra("TFLOP/s", lambda r: r.tflops and _figure(r.tflops)),
        *extra("GB/s", lambda r: r.gbps and _figure(r.gbps)),
        *extra("of ceiling", lambda r: r.ceiling_share and f"{r.ceiling_share:.0%}"),
        *extra("host", lambda r: microseconds(r.host_us)),
        *extra("extra MiB", lambda r: r.extra_bytes is not None and f"{r.extra_bytes / 2**20:.1f}"),
        *(c for m in METRICS.values() if m.column for c in extra(m.column, partial(_metric_cell, m))),
        *extra("marks", _marks, numeric=False),
    ]
    return RatioTable(ours[0].kernel, ours[0].mode, candidate, baselines, ours, columns)


def _metric_cell(metric: Metric, result: Result) -> str:
    value = metric.figure(result) if result.status == Status.OK else None
    return "" if value is None else metric.form.format(value)


def _figure(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def _marks(result: Result) -> str:
    marks = {"in L2": result.cache_assisted, "host-bound": result.host_bound}
    return ", ".join([*warning_marks(result), *(mark for mark, applies in marks.items() if applies)])
