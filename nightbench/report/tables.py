"""The table of one kernel, as plain cells that a page and a terminal both show."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from ..records import Result


@dataclass(frozen=True)
class Column:
    title: str
    cells: list[str]
    numeric: bool = True
    optional: bool = False  # a narrow terminal may drop it


@dataclass(frozen=True)
class Table:
    kernel: str
    mode: str
    candidate: str
    baselines: list[str]
    results: list[Result]  # the candidate's
    columns: list[Column]

    @property
    def ratios(self) -> list[float]:
        return [result.ratio for result in self.results if result.ratio]

    @property
    def geometric_mean(self) -> float | None:
        return statistics.geometric_mean(self.ratios) if self.ratios else None


def microseconds(time_us: float | None) -> str:
    return "" if time_us is None else f"{time_us:.2f}us"


def tables(results: Iterable[Result]) -> list[Table]:
    """One table for each kernel, mode and candidate that ran at all."""
    groups: dict[tuple[str, str], dict[str, dict[str, Result]]] = defaultdict(lambda: defaultdict(dict))
    for result in results:
        groups[result.kernel, result.mode][result.config][result.impl] = result
    found = []
    for rows in groups.values():
        ran = {r.impl: r.role for row in rows.values() for r in row.values() if r.status != "skipped"}
        for candidate in (name for name, role in ran.items() if role == "candidate"):
            others = [
                name for wanted in ("baseline", "yardstick") for name, role in ran.items() if role == wanted
            ]
            found.append(_table([row for row in rows.values() if candidate in row], candidate, others, ran))
    return found


def _table(
    rows: Sequence[dict[str, Result]], candidate: str, others: list[str], roles: dict[str, str]
) -> Table:
    ours = [row[candidate] for row in rows]
    baselines = list(dict.fromkeys(result.baseline for result in ours if result.baseline))

    def times(name: str) -> Column:
        title = f"{name} (yardstick)" if roles[name] == "yardstick" else name
        cells = [microseconds(row[name].time_us) or row[name].status if name in row else "" for row in rows]
        return Column(title, cells, optional=name not in (candidate, *baselines))

    def extra(title: str, cell: Callable[[Result], object], *, numeric: bool = True) -> list[Column]:
        cells = [str(cell(result) or "") for result in ours]
        return [Column(title, cells, numeric, optional=True)] if any(cells) else []

    columns = [
        Column("config", [result.config for result in ours], numeric=False),
        *map(times, (*others, candidate)),
        Column("baseline/ours", [f"{result.ratio:.3f}" if result.ratio else "" for result in ours]),
        Column("runs", [str(result.runs or "") for result in ours]),
        *extra("95% interval", lambda r: r.ratio_low and f"{r.ratio_low:.3f}-{r.ratio_high:.3f}"),
        *extra("baseline", lambda r: len(baselines) > 1 and r.baseline, numeric=False),
        *extra("change", lambda r: r.change is not None and f"{r.change:+z.1%}"),
        *extra("TFLOP/s", lambda r: r.tflops and _figure(r.tflops)),
        *extra("GB/s", lambda r: r.gbps and _figure(r.gbps)),
        *extra("of ceiling", lambda r: r.ceiling_share and f"{r.ceiling_share:.0%}"),
        *extra("host", lambda r: microseconds(r.host_us)),
        *extra("extra MiB", lambda r: r.extra_bytes is not None and f"{r.extra_bytes / 2**20:.1f}"),
        *extra("marks", _marks, numeric=False),
    ]
    return Table(ours[0].kernel, ours[0].mode, candidate, baselines, ours, columns)


def _figure(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def _marks(result: Result) -> str:
    measured = result.status == "ok"
    marks = {
        "unchecked": measured and not result.checked_against,
        "disturbed": measured and result.disturbed,
        "past limit": result.past_limit,
        "in L2": result.cache_assisted,
        "host-bound": result.host_bound,
    }
    return ", ".join(mark for mark, applies in marks.items() if applies)
