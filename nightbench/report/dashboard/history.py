"""A quarter of history. Each device has a file of runs and one for each kernel, so a chart loads few."""

import functools
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ...grouping import grouped
from ...records import TIME, Outcome, Result, Role, Run, Status, Verdict
from ...store.schema import schema_of
from ...store.store import Store
from ..marks import warning_marks
from .metrics import RATIO_DECIMALS, measures, rounded, time_of, unit_of
from .scripts import METHOD, Entry, digest, file_name, filled, run_entry, script, shortened

_QUIET = (None, Verdict.NEW, Verdict.SAME)
# A metric may be made from any of these.
_NUMBERS = [f.name for f in schema_of(Outcome) if pa.types.is_floating(f.type) or pa.types.is_integer(f.type)]
_BASELINE_COLUMNS = ("kernel", "config", "mode", "impl", "role", "time_us", "value", "unit")
_COLUMNS = (
    *dict.fromkeys((*_BASELINE_COLUMNS, *METHOD, *_NUMBERS)),
    *("status", "reason", "baseline", "ratio", "ratio_low", "ratio_high"),
    *("checked_against", "disturbed", "past_limit", "metric_moves", "time_judgement"),
    *("verdict", "verdict_reason", "confirmed", "since_run", "why", "first_bad", "first_bad_repo"),
)
_method = attrgetter(*METHOD)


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
        for kernel, own in grouped(results, attrgetter("kernel")).items():
            lines, points = entries[file_name(device, kernel)], []
            for series, *point in _points(own):
                if (kernel, series["id"]) not in listed:
                    listed.add((kernel, series["id"]))
                    lines.append(series)
                points.append([series["id"], *point])
            lines.append([run.run_id, *points])
    return entries


def _results(store: Store, run: Run) -> list[Result]:
    """With only the fields that history shows: a quarter of whole records would take minutes."""
    table, results = store.result_table(run.run_id, _COLUMNS), []
    for role, columns in ((Role.CANDIDATE, _COLUMNS), (Role.BASELINE, _BASELINE_COLUMNS)):
        own = table.filter(pc.field("role") == str(role))
        used = [name for name in columns if name in own.schema.names and own[name].null_count < len(own)]
        for line in own.select(used).to_pylist():
            result = object.__new__(Result)  # The class's defaults stand for the other fields.
            vars(result).update(line, run_id=run.run_id)
            results.append(result)
    return results


def _means(results: Sequence[Result]) -> Iterator[list[object]]:
    """Each family's mean ratio and time. Each comes with a digest of its rows, since other rows move it."""
    passed = (r for r in results if r.role == Role.CANDIDATE and r.status == Status.OK)
    for family, own in grouped(passed, attrgetter("kernel", "mode", "impl")).items():
        yield [*family, _mean(own, "ratio"), _mean(own, "time_us")]


def _mean(results: Sequence[Result], column: str) -> list[object] | None:
    figures = {
        repr((r.config, r.inputs_hash, _method(r))): figure for r in results if (figure := getattr(r, column))
    }
    if not figures:
        return None
    return [rounded(statistics.geometric_mean(figures.values()), 6), digest(sorted(figures))[:6]]


def _points(results: Sequence[Result]) -> Iterator[list[Any]]:
    """Each candidate's series; the baseline's time, the ratio and its bounds; the metrics; any remarks."""
    by_name: dict[object, Result] = {(r.key, r.impl): r for r in results}
    for r in (r for r in results if r.role == Role.CANDIDATE):
        baseline = by_name.get((r.key, r.baseline))
        theirs = time_of(baseline) if baseline and unit_of(baseline) == unit_of(r) else None
        ratios = (rounded(ratio, RATIO_DECIMALS) for ratio in (r.ratio, r.ratio_low, r.ratio_high))
        series = _series(r.config, r.mode, r.impl, r.baseline, unit_of(r), _method(r))
        yield [series, [theirs, *ratios, *measures(r)], *filter(None, [_remarks(r)])]


@functools.cache
def _series(
    config: str, mode: str, impl: str, baseline: str | None, unit: str, method: tuple[Any, ...]
) -> Entry:
    """Points are comparable only within a series. Its id comes from its content, so it never shifts."""
    series = filled(config=config, mode=mode, impl=impl, baseline=baseline, unit=unit)
    series["method"] = dict(zip(METHOD, method, strict=True))
    return {"id": digest(series)[:10], **series}


def _remarks(result: Result) -> Entry:
    if result.status != Status.OK:
        return filled(status=result.status, reason=shortened(result.reason))
    remarks = filled(marks=warning_marks(result))
    if result.verdict in _QUIET:
        return remarks | filled(restart=result.verdict == Verdict.NEW and result.verdict_reason)
    if result.standing:
        return remarks | {"verdict": result.verdict, "open": True}
    return remarks | filled(
        verdict=result.verdict,
        moves=_confirmed_moves(result),
        reason=shortened(result.why),
        firstBad=result.first_bad,
        firstBadRepo=result.first_bad_repo,
    )


def _confirmed_moves(result: Result) -> Entry:
    """The verdict on each metric that this night confirmed."""
    nested: Entry = vars(result)  # `_results` leaves the records inside a result as dictionaries.
    judged = {TIME: nested.get("time_judgement") or nested}
    judged |= {move["metric"]: move for move in nested.get("metric_moves") or ()}
    new = {name: each for name, each in judged.items() if each.get("since_run") in (None, result.run_id)}
    return {name: each["verdict"] for name, each in new.items() if each.get("confirmed")}
