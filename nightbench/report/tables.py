"""The table of one kernel: each candidate against its baselines."""

import json
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from ..grouping import grouped
from ..metrics import METRICS, MIB, Metric
from ..records import IMPORTED, SELF_TIMED, Result, Role, Status
from .cells import Column, column_of, microseconds, time_or_rate
from .cpu_vs_gpu import compares_devices
from .marks import bound_marks, external_timer, warning_marks

MODES = {"fwd": "forward", "bwd": "backward", "fwd_bwd": "forward and backward"}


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


def by_kernel(results: Iterable[Result]) -> dict[str, list[Result]]:
    """The kernels of which anything ran."""
    kernels = grouped(results, lambda result: result.kernel)
    return {name: own for name, own in kernels.items() if any(r.status != Status.SKIPPED for r in own)}


def chosen_views(results: Iterable[Result]) -> dict[str, str]:
    """One kernel's, as its latest run chose them: a page can hold rows of several."""
    return dict(json.loads(max(results, key=lambda result: result.started_at).views))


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
        column = column_of(ours, title, cell, numeric=numeric, optional=True)
        return [column] if any(column.cells) else []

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
        *extra("extra MiB", lambda r: r.extra_bytes is not None and f"{r.extra_bytes / MIB:.1f}"),
        *(c for m in METRICS.values() if m.column for c in extra(m.column, partial(_metric_cell, m))),
        *extra("marks", lambda r: ", ".join([*warning_marks(r), *bound_marks(r)]), numeric=False),
    ]
    return RatioTable(ours[0].kernel, ours[0].mode, candidate, baselines, ours, columns)


def _metric_cell(metric: Metric, result: Result) -> str:
    value = metric.figure(result) if result.status == Status.OK else None
    return "" if value is None else metric.form.format(value)


def _figure(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"
