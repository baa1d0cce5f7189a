"""A quarter of history. Each device has a file of runs and one for each kernel, so a chart loads few."""

import functools
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any

from ...records import REPORTED, Result, Role, Run, Status, Verdict
from ...store.store import Store
from ..tables import grouped, warning_marks
from .metrics import METRICS, RATIO_DECIMALS, measures, rounded, unit_of
from .scripts import METHOD, Entry, digest, file_name, filled, run_entry, script, shortened

_QUIET = (None, Verdict.NEW, Verdict.SAME)
_FIGURES = ("kernel", "config", "mode", "impl", "role", "value", "unit", *(m.column for m in METRICS))
_COLUMNS = (
    *(*_FIGURES, *METHOD, "status", "reason", "checked_against", "disturbed", "past_limit"),
    *("baseline", "ratio", "ratio_low", "ratio_high"),
    *("verdict", "verdict_reason", "confirmed", "since_run", "first_bad", "first_bad_repo"),
)
_row, _method = itemgetter("kernel", "config", "mode"), itemgetter(*METHOD)
_Fields = dict[str, Any]  # of one result: records are too slow to make for a whole quarter


def files(store: Store, quarter: str, run_ids: Sequence[str]) -> dict[str, str]:
    runs = sorted(filter(None, map(store.run, run_ids)), key=lambda run: run.started_at)
    found: dict[str, str] = {}
    for device, own in grouped((run for run in runs if not run.trial), lambda run: run.device).items():
        for name, entries in _entries(store, device, own).items():
            found |= script(f"history/{quarter}/{name}", entries)
    return found


def _entries(store: Store, device: str, runs: Sequence[Run]) -> dict[str, list[object]]:
    """By file. A kernel's has a line of points for each run, after any series that is new in that run."""
    entries: dict[str, list[object]] = defaultdict(list)
    listed = set()
    for run in runs:
        results = _results(store, run)
        entry = run_entry(run, unreadable=not results) | {"means": list(_means(results))}
        entries[file_name(device)].append(entry)
        for kernel, own in grouped(results, itemgetter("kernel")).items():
            lines, points = entries[file_name(device, kernel)], []
            for series, *point in _points(run, own):
                if (kernel, series["id"]) not in listed:
                    listed.add((kernel, series["id"]))
                    lines.append(series)
                points.append([series["id"], *point])
            lines.append([run.run_id, *points])
    return entries


def _results(store: Store, run: Run) -> list[_Fields]:
    table = store.result_table(run.run_id, _COLUMNS)
    blank = dict.fromkeys(_COLUMNS)  # An older file lacks some.
    filled_columns = [name for name in table.schema.names if table[name].null_count < len(table)]
    return [blank | fields for fields in table.select(filled_columns).to_pylist()]


def _means(results: Sequence[_Fields]) -> Iterator[list[object]]:
    """Each family's mean ratio and time. Each comes with a digest of its rows, since other rows move it."""
    passed = (r for r in results if r["role"] == Role.CANDIDATE and r["status"] == Status.OK)
    for family, own in grouped(passed, itemgetter("kernel", "mode", "impl")).items():
        yield [*family, _mean(own, "ratio"), _mean(own, "time_us")]


def _mean(results: Sequence[_Fields], column: str) -> list[object] | None:
    counted = [r for r in results if r[column]]
    if not counted:
        return None
    rows = digest(sorted(repr((r["config"], _method(r))) for r in counted))[:6]
    return [rounded(statistics.geometric_mean(r[column] for r in counted), 6), rows]


def _points(run: Run, results: Sequence[_Fields]) -> Iterator[list[Any]]:
    """Each candidate's series; the baseline's time, the ratio and its bounds; the metrics; any remarks."""
    by_name = {(_row(r), r["impl"]): r for r in results}
    for r in (r for r in results if r["role"] == Role.CANDIDATE):
        baseline = by_name.get((_row(r), r["baseline"]))
        theirs = measures(baseline)[0] if baseline and unit_of(baseline) == unit_of(r) else None
        ratios = (rounded(r[name], RATIO_DECIMALS) for name in ("ratio", "ratio_low", "ratio_high"))
        series = _series(r["config"], r["mode"], r["impl"], r["baseline"], unit_of(r), _method(r))
        remarks = [_remarks(run, r)] if _has_remarks(r) else []
        yield [series, [theirs, *ratios, *measures(r)], *remarks]


@functools.cache
def _series(config: str, mode: str, impl: str, baseline: str, unit: str, method: tuple[Any, ...]) -> Entry:
    """Points are comparable only within a series. Its id comes from its content, so it never shifts."""
    series = filled(config=config, mode=mode, impl=impl, baseline=baseline, unit=unit)
    series["method"] = dict(zip(METHOD, method, strict=True))
    return {"id": digest(series)[:10], **series}


def _has_remarks(r: _Fields) -> bool:
    checked = r["checked_against"] or r["timer"] in REPORTED
    doubted = not checked or r["disturbed"] or r["past_limit"]
    return bool(doubted or r["status"] != Status.OK or r["verdict"] not in _QUIET or r["verdict_reason"])


def _remarks(run: Run, fields: _Fields) -> Entry:
    result = Result(run_id=run.run_id, started_at=run.started_at, device=run.device, **fields)
    if result.status != Status.OK:
        return filled(status=result.status, reason=shortened(result.reason))
    remarks = filled(marks=warning_marks(result))
    if result.verdict in _QUIET:
        return remarks | filled(restart=result.verdict == Verdict.NEW and result.verdict_reason)
    if result.standing:
        return remarks | {"verdict": result.verdict, "open": True}
    return remarks | filled(
        verdict=result.verdict,
        confirmed=result.confirmed,
        firstBad=result.first_bad,
        firstBadRepo=result.first_bad_repo,
    )
