"""One device's history, in a file for each quarter and kernel: a chart loads few, and a night changes few."""

import base64
import hashlib
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from ...records import FAILURES, REPORTED, Result, Run, Status
from ..tables import doubts
from . import scripts
from .reading import KEY, METHOD, MICROSECONDS, RunTable

_LONGEST_REASON = 300  # A failure can repeat every night for years.
_QUIET = (None, "new", "same")


class HistoryFiles:
    def __init__(self, runs: Sequence[Run]) -> None:
        """`runs` are oldest first."""
        self._runs = runs
        self._read: set[str] = set()
        self._series: dict[tuple[Any, ...], tuple[str, str]] = {}  # the id and the line of each
        self._legends: dict[tuple[str, str], set[str]] = defaultdict(set)  # by kernel and quarter
        self._nights: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)  # the same, then by run

    def add(self, night: RunTable) -> None:
        run_id, quarter = night.run.run_id, _quarter(night.run)
        self._read.add(run_id)
        points = defaultdict(list)
        for kernel, key, cells in _points(night):
            if key not in self._series:
                self._series[key] = _series(*key)
            series, legend = self._series[key]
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
            "runs": {"stem": self._stem(), "quarters": sorted(set(map(_quarter, self._runs)))},
            "kernels": [
                {"name": kernel, "stem": self._stem(kernel), "quarters": own}
                for kernel, own in quarters.items()
            ],
        }

    def files(self) -> dict[str, str]:
        lines = defaultdict(list)
        for run in self._runs:
            entry = scripts.run_entry(run, lost=run.run_id not in self._read)
            lines[_quarter(run), self._stem()].append(scripts.line(entry))
        for (kernel, quarter), nights in self._nights.items():
            legend = sorted(self._legends[kernel, quarter])
            lines[quarter, self._stem(kernel)] = legend + [nights[run_id] for run_id in sorted(nights)]
        named = {f"history/{quarter}/{stem}.js": own for (quarter, stem), own in lines.items()}
        return {name: scripts.script(name, own) for name, own in named.items()}

    def _stem(self, *kernel: str) -> str:
        names = (self._runs[0].device, *kernel)
        words = re.findall(r"[a-z0-9]+", " ".join(names).lower())
        return "-".join([*words, ""])[:80] + _digest(names)[:4].hex()  # Other names may have the same words.


def _quarter(run: Run) -> str:
    return f"{run.started_at.year}-Q{(run.started_at.month + 2) // 3}"


def _digest(value: object) -> bytes:
    return hashlib.sha256(scripts.line(value).encode()).digest()


def _series(*key: Any) -> tuple[str, str]:
    """Points are comparable only within a series. Its id comes from its content, so it never shifts."""
    series = base64.urlsafe_b64encode(_digest(key)[:6]).decode()
    names = ("config", "mode", "impl", "baseline", "unit", "method")
    return series, scripts.line({"id": series, **dict(zip(names, key, strict=True))})


def _points(night: RunTable) -> Iterator[tuple[str, tuple[Any, ...], str]]:
    """Each candidate's kernel, series, and cells: ours, theirs, ratio, low, high and any remarks."""
    amounts = {
        (kernel, config, mode, impl): (time_us, MICROSECONDS) if time_us else (value, unit or "")
        for kernel, config, mode, impl, time_us, value, unit in night.lines(
            *KEY, "impl", "time_us", "value", "unit"
        )
    }
    remarks = _remarks_by_place(night)
    lines = night.candidates(*KEY, "impl", "baseline", "status", "ratio", "ratio_low", "ratio_high")
    for place, (line, method) in enumerate(zip(lines, night.candidates(*METHOD), strict=True)):
        kernel, config, mode, impl, baseline, status, ratio, low, high = line
        if status != Status.SKIPPED:
            ours, unit = amounts[kernel, config, mode, impl]
            theirs, their_unit = amounts.get((kernel, config, mode, baseline), (None, None))
            numbers = (ours, theirs if their_unit == unit else None, ratio, low, high)
            cells = [f"{number:.5g}" if number and math.isfinite(number) else "null" for number in numbers]
            if remarks.get(place):
                cells.append(scripts.line(remarks[place]))
            yield kernel, (config, mode, impl, baseline, unit, method), ",".join(cells)


def _remarks_by_place(night: RunTable) -> dict[int, scripts.Entry]:
    """Most candidates have none, and are ruled out before they become records."""
    signs = night.candidates("status", "verdict", "timer", "checked_against", "disturbed", "past_limit")
    places = [
        place
        for place, (status, verdict, timer, checked, disturbed, past_limit) in enumerate(signs)
        if status in FAILURES
        or verdict not in _QUIET
        or disturbed
        or past_limit
        or (status == Status.OK and not checked and timer not in REPORTED)
    ]
    return dict(zip(places, map(_remarks, night.candidate_results(places)), strict=True))


def _remarks(result: Result) -> scripts.Entry:
    if result.status != Status.OK:
        return scripts.filled(status=result.status, reason=_shortened(result.reason))
    remarks = scripts.filled(doubts=doubts(result))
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
