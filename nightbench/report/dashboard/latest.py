"""One device's first screen: its last run, and each row's latest result.

Numbers are rounded here, as the baseline page rounds them, so that the two never disagree.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from ...records import IMPORTED, Key, Result, Role, Run, Track
from ..changes import with_acceptances
from ..tables import doubts, rate, significant
from . import scripts
from .reading import KEY, MICROSECONDS, RunTable
from .scripts import Entry, filled, moment


class Latest:
    def __init__(self, runs: Sequence[Run]) -> None:
        """`runs` are oldest first."""
        self._runs = runs
        self._places = {run.run_id: place for place, run in enumerate(runs)}
        # A file that failed to load has not removed its rows.
        self._whole = max((i for i, run in enumerate(runs) if run.catalog and not run.problems), default=0)
        self._catalog = dict.fromkeys(row.key for run in reversed(runs[self._whole :]) for row in run.catalog)
        self._newest: dict[Key, tuple[int, RunTable]] = {}
        self._read: set[str] = set()

    def add(self, night: RunTable) -> None:
        place = self._places[night.run.run_id]
        self._read.add(night.run.run_id)
        for key in night.candidates(*KEY):
            defined = key in self._catalog or place >= self._whole
            if defined and (key not in self._newest or self._newest[key][0] < place):
                self._newest[key] = place, night

    def device(self) -> Entry:
        last = self._runs[-1]
        shown = sorted({len(self._runs) - 1, *(place for place, _ in self._newest.values())})
        runs = (self._runs[place] for place in shown)
        # An import knows nothing of the schedule.
        due = next((run.next_due for run in reversed(self._runs) if not run.imported_from), None)
        before = (row.key for run in self._runs[-2:-1] for row in run.catalog)
        return filled(
            device=last.device,
            runs=[scripts.run_entry(run, lost=run.run_id not in self._read) for run in runs],
            nextDue=due and moment(due),
            removed=[key for key in before if key not in self._catalog and key not in self._newest],
        )

    def rows(self, tracks: Collection[Track]) -> Iterator[Entry]:
        """One for each row and candidate, in the catalog's order."""
        found: dict[Key, list[Result]] = defaultdict(list)
        for place, night in sorted(dict(self._newest.values()).items()):
            for result in with_acceptances(night.results(), tracks):
                if result.key in self._newest and self._newest[result.key][0] == place:
                    found[result.key].append(result)
        for key in self._catalog | found:
            yield from (
                self._row(result, found[key]) for result in found[key] if result.role == Role.CANDIDATE
            )

    def _row(self, result: Result, together: Sequence[Result]) -> Entry:
        since = self._places.get(result.since_run or "")
        low, high = result.ratio_low, result.ratio_high
        return filled(
            kernel=result.kernel,
            config=result.config,
            mode=result.mode,
            impl=result.impl,
            run=result.run_id,
            impls=list(map(_implementation, together)),
            baseline=result.baseline,
            ratio=_ratio(result.ratio),
            behind=result.ratio and result.ratio < 1,
            interval=low and high and f"{_ratio(low)}\N{EN DASH}{_ratio(high)}",
            attempts=result.timer != IMPORTED and result.runs,
            comparesDevices="cpu_vs_gpu" in json.loads(result.views or "{}"),
            doubts=doubts(result, *(other for other in together if other.role != Role.CANDIDATE)),
            verdict=result.verdict,
            reason=result.verdict_reason,
            confirmed=result.confirmed,
            open=result.standing,
            sinceRun=result.since_run,
            since=since is not None and moment(self._runs[since].started_at),
            change=_percent(result.change),
            drift=_percent(result.drift),
            reference=_ratio(result.reference_ratio),
            threshold=result.threshold and f"{result.threshold:.1%}",
            changed=result.changed,
            firstBad=result.first_bad,
            firstBadRepo=result.first_bad_repo,
            bisectNote=result.bisect_note,
            timer=result.timer,
            cache=result.cache,
            regime=result.regime,
            warmup=result.warmup is not None and str(result.warmup),
            repeat=result.repeat,
            inputs=result.inputs,
        )


def _implementation(result: Result) -> Entry:
    time = result.time_us and f"{result.time_us:.2f} {MICROSECONDS}"
    return filled(
        name=result.impl,
        role=result.role,
        status=result.status,
        reason=result.reason,
        measure=time or (result.value and rate(result.value, result.unit)),
        onCpu=result.on_cpu,
    )


def _ratio(ratio: float | None) -> str | None:
    if not ratio:
        return None
    return f"{ratio:.3f}" if ratio >= 0.01 else significant(ratio)  # never 0.000


def _percent(fraction: float | None) -> str | None:
    return None if fraction is None else f"{fraction:+z.1%}"
