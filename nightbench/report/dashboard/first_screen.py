"""One device's first screen: its last run, and each row's latest result.

Numbers are rounded here, as the baseline page rounds them, so that the two never disagree.
"""

from collections.abc import Iterator, Mapping, Sequence

from ...records import IMPORTED, Result, Role, Run
from ..cpu_vs_gpu import compares_devices
from ..snapshot import Snapshot
from ..tables import grouped, rate, significant, warning_marks
from .scripts import MICROSECONDS, Entry, filled, moment, run_entry


def device(snapshot: Snapshot, runs: Sequence[Run]) -> Entry:
    """`runs` are all of the device's, oldest first."""
    # An import knows nothing of the schedule.
    due = next((run.next_due for run in reversed(runs) if not run.imported_from), None)
    return filled(
        device=snapshot.run.device,
        runs=[*map(run_entry, snapshot.earlier), run_entry(snapshot.run, unreadable=snapshot.unreadable)],
        nextDue=due and moment(due),
        removed=[row.key for row in snapshot.removed],
    )


def rows(snapshot: Snapshot, runs: Mapping[str, Run]) -> Iterator[Entry]:
    """One for each row and candidate."""
    for together in grouped(snapshot.results, lambda result: result.key).values():
        candidates = (result for result in together if result.role == Role.CANDIDATE)
        yield from (_row(result, together, runs.get(result.since_run or "")) for result in candidates)


def _row(result: Result, together: Sequence[Result], since: Run | None) -> Entry:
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
        comparesDevices=compares_devices(result),
        doubts=warning_marks(result, *(other for other in together if other.role != Role.CANDIDATE)),
        verdict=result.verdict,
        reason=result.verdict_reason,
        confirmed=result.confirmed,
        open=result.standing,
        sinceRun=result.since_run,
        since=since and moment(since.started_at),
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
