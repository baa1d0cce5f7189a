"""One device's history, in a file for each quarter and kernel: a chart loads few, and a night changes few."""

import base64
import functools
import hashlib
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any

from ...records import REPORTED, Result, Role, Run, Status, Verdict
from ...store.store import Store
from ..tables import warning_marks
from . import scripts

_LONGEST_REASON = 300  # A failure can repeat every night for years.
_QUIET = (None, Verdict.NEW, Verdict.SAME)
_METHOD = ("timer", "cache", "regime", "method_version", "params", "inputs")
_COLUMNS = (
    *("run_id", "kernel", "config", "mode", "impl", "role", "status", "reason", "time_us", "value", "unit"),
    *("checked_against", "disturbed", "past_limit", "baseline", "ratio", "ratio_low", "ratio_high", *_METHOD),
    *("verdict", "verdict_reason", "confirmed", "since_run", "changed", "first_bad", "first_bad_repo"),
)
_row, _method = itemgetter("kernel", "config", "mode"), itemgetter(*_METHOD)
_Fields = dict[str, Any]  # of one result


def nights(store: Store, runs: Mapping[str, Run]) -> Iterator[tuple[Run, list[_Fields]]]:
    """One run at a time, and only the columns that a chart needs: records are too slow to make for years."""
    blank = dict.fromkeys(_COLUMNS)  # An older file lacks some.
    for table in store.result_tables(_COLUMNS):
        if len(table) and (run := runs.get(table["run_id"][0].as_py())):
            filled = [name for name in table.schema.names if table[name].null_count < len(table)]
            yield run, [blank | fields for fields in table.select(filled).to_pylist()]


class HistoryFiles:
    def __init__(self, runs: Sequence[Run]) -> None:
        """`runs` are oldest first."""
        self.runs = runs
        self._read: set[str] = set()
        self._legends: dict[tuple[str, str], set[str]] = defaultdict(set)  # by kernel and quarter
        self._nights: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)  # the same, then by run

    def add(self, run: Run, results: Sequence[_Fields]) -> None:
        run_id, quarter = run.run_id, _quarter(run)
        self._read.add(run_id)
        points = defaultdict(list)
        for kernel, (series, legend), cells in _points(run, results):
            self._legends[kernel, quarter].add(legend)
            points[kernel].append(f'["{series}",{cells}]')
        for kernel, own in points.items():
            self._nights[kernel, quarter][run_id] = f"[{scripts.line(run_id)},{','.join(own)}]"

    def index(self) -> scripts.Entry:
        """Where the page finds `history/QUARTER/STEM.js`."""
        quarters = defaultdict(list)
        for kernel, quarter in sorted(self._nights):
            quarters[kernel].append(quarter)
        return {
            "runs": {"stem": self._stem(), "quarters": sorted(set(map(_quarter, self.runs)))},
            "kernels": [
                {"name": kernel, "stem": self._stem(kernel), "quarters": own}
                for kernel, own in quarters.items()
            ],
        }

    def files(self) -> dict[str, str]:
        lines = defaultdict(list)
        for run in self.runs:
            entry = scripts.run_entry(run, unreadable=run.run_id not in self._read)
            lines[_quarter(run), self._stem()].append(scripts.line(entry))
        for (kernel, quarter), nights in self._nights.items():
            legend = sorted(self._legends[kernel, quarter])
            lines[quarter, self._stem(kernel)] = legend + [nights[run_id] for run_id in sorted(nights)]
        named = {f"history/{quarter}/{stem}.js": own for (quarter, stem), own in lines.items()}
        return {name: scripts.script(name, own) for name, own in named.items()}

    def _stem(self, *kernel: str) -> str:
        names = (self.runs[0].device, *kernel)
        words = re.findall(r"[a-z0-9]+", " ".join(names).lower())
        return "-".join([*words, ""])[:80] + _digest(names)[:4].hex()  # Other names may have the same words.


def _quarter(run: Run) -> str:
    return f"{run.started_at.year}-Q{(run.started_at.month + 2) // 3}"


def _digest(value: object) -> bytes:
    return hashlib.sha256(scripts.line(value).encode()).digest()


@functools.cache
def _series(*key: Any) -> tuple[str, str]:
    """Points are comparable only within a series. Its id comes from its content, so it never shifts."""
    series = base64.urlsafe_b64encode(_digest(key)[:6]).decode()
    names = ("config", "mode", "impl", "baseline", "unit", "method")
    return series, scripts.line({"id": series, **dict(zip(names, key, strict=True))})


def _points(run: Run, results: Sequence[_Fields]) -> Iterator[tuple[str, tuple[str, str], str]]:
    """Each candidate's kernel, series, and cells: ours, theirs, ratio, low, high and any remarks."""
    figures = {(_row(r), r["impl"]): _figure(r) for r in results}
    for r in (r for r in results if r["role"] == Role.CANDIDATE and r["status"] != Status.SKIPPED):
        ours, unit = _figure(r)
        theirs, their_unit = figures.get((_row(r), r["baseline"]), (None, None))
        numbers = ours, theirs if their_unit == unit else None, r["ratio"], r["ratio_low"], r["ratio_high"]
        cells = [f"{number:.5g}" if number and math.isfinite(number) else "null" for number in numbers]
        if _has_remarks(r):
            cells.append(scripts.line(_remarks(Result(started_at=run.started_at, device=run.device, **r))))
        series = _series(r["config"], r["mode"], r["impl"], r["baseline"], unit, _method(r))
        yield r["kernel"], series, ",".join(cells)


def _figure(r: _Fields) -> tuple[float | None, str]:
    return (r["time_us"], scripts.MICROSECONDS) if r["time_us"] else (r["value"], r["unit"] or "")


def _has_remarks(r: _Fields) -> bool:
    checked = r["checked_against"] or r["timer"] in REPORTED
    doubted = not checked or r["disturbed"] or r["past_limit"]
    return bool(doubted or r["status"] != Status.OK or r["verdict"] not in _QUIET)


def _remarks(result: Result) -> scripts.Entry:
    if result.status != Status.OK:
        return scripts.filled(status=result.status, reason=_shortened(result.reason))
    remarks = scripts.filled(doubts=warning_marks(result))
    if result.verdict in _QUIET:
        return remarks
    if result.standing:
        return remarks | {"verdict": result.verdict, "open": True}
    return remarks | scripts.filled(
        verdict=result.verdict,
        confirmed=result.confirmed,
        reason=_shortened(result.verdict_reason),
        changed=result.changed,
        firstBad=result.first_bad,
        firstBadRepo=result.first_bad_repo,
    )


def _shortened(text: str | None) -> str | None:
    return f"{text[:_LONGEST_REASON]}…" if text and len(text) > _LONGEST_REASON else text
