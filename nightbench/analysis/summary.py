"""From a run's attempts to one result for each row and implementation."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence

from .. import stats
from ..records import FAILURES, Attempt, Context, Key, Measurement, Outcome, Result, Role, Run, Status, part
from .rates import add_rates


def by_row(attempts: Iterable[Attempt]) -> dict[Key, list[Attempt]]:
    """The attempts that count. A rerun that fell back to another timer cannot be pooled with the first."""
    rows: dict[Key, list[Attempt]] = defaultdict(list)
    for attempt in sorted(attempts, key=lambda attempt: attempt.round):
        pooled = rows[attempt.key]
        if not attempt.replaced and (not pooled or attempt.timer in (None, pooled[0].timer)):
            pooled.append(attempt)
    return rows


def summarise(run: Run, attempts: Sequence[Attempt]) -> list[Result]:
    """The results of one row."""
    results = [_result(run, attempts, line.impl) for line in attempts[0].measurements]
    timed = [result for result in results if result.status == Status.OK]
    baseline = min((r for r in timed if r.role == Role.BASELINE), key=lambda r: r.cost or 0, default=None)
    for result in timed:
        if result.role != Role.YARDSTICK and result.time_us:
            add_rates(result, run.share_of(result.key).ceilings)
        if result.role == Role.CANDIDATE and baseline:
            result.baseline = baseline.impl
            add_ratio(result, attempts)
    return results


def add_ratio(result: Result, attempts: Sequence[Attempt], history: stats.Scatter = stats.UNKNOWN) -> None:
    """Against `result.baseline`. The interval draws on the row's `history` and on these attempts' scatter."""
    lines = ((each, _line(each, result.impl), _line(each, str(result.baseline))) for each in attempts)
    timed = [
        (each, ours, theirs) for each, ours, theirs in lines if ours.status == theirs.status == Status.OK
    ]

    def ratios(own: stats.Scatter) -> list[stats.Estimate]:
        return [
            stats.ratio(
                theirs.costs, ours.costs, paired=ours.tier == theirs.tier, wall=each.timer == "wall", own=own
            )
            for each, ours, theirs in timed
        ]

    found = ratios(history)
    if len(found) > 1:
        found = ratios(history.plus(stats.Scatter.of([ratio.log for ratio in found])))
    result.ratio = statistics.median(ratio.value for ratio in found)
    if bounds := [(low, high) for low, high in (ratio.bounds for ratio in found) if low and high]:
        # Reruns are chosen by their first attempt, so they do not narrow the interval, and it spans them.
        result.ratio_low = min(statistics.median(low for low, _ in bounds), min(found).value)
        result.ratio_high = max(statistics.median(high for _, high in bounds), max(found).value)


def _line(attempt: Attempt, impl: str) -> Measurement:
    return next(line for line in attempt.measurements if line.impl == impl)


def _result(run: Run, attempts: Sequence[Attempt], impl: str) -> Result:
    lines = [_line(attempt, impl) for attempt in attempts]
    timed = [line for line in lines if line.status == Status.OK]
    failed = sorted(
        (line for line in lines if line.status in FAILURES), key=lambda line: line.status != Status.WRONG
    )
    # Wrong once is wrong, and a candidate that ever crashes has failed. A baseline's other times stand.
    disqualified = bool(failed) and (
        failed[0].status == Status.WRONG or failed[0].role == Role.CANDIDATE or not timed
    )
    shown = failed[0] if disqualified else (timed or lines)[0]
    result = Result(
        **part(attempts[0], Context) | part(shown, Outcome),
        run_id=run.run_id,
        started_at=run.started_at,
        trial=run.trial,
    )
    result.rerun_reason = attempts[-1].rerun_reason
    # A median survives a disturbed minority.
    disturbances = [attempt.disturbed for attempt in attempts if attempt.disturbed]
    result.disturbed = disturbances[0] if 2 * len(disturbances) >= len(attempts) else None
    if result.status == Status.OK:
        if shown.value:
            result.value = statistics.median(line.value or 0 for line in timed)
        else:
            result.time_us = statistics.median(statistics.median(line.samples_us) for line in timed)
        result.runs, result.samples = len(timed), sum(len(line.costs) for line in timed)
        if failed:
            result.reason = f"one rerun ended in {failed[0].status}: {failed[0].reason}"
        if host_times := [line.host_us for line in timed if line.host_us is not None]:
            result.host_us = statistics.median(host_times)
            # Each attempt's loop goes with its own host time.
            if loops := [
                line.host_loop_us / line.host_us for line in timed if line.host_loop_us and line.host_us
            ]:
                result.host_loop_us = result.host_us * statistics.median(loops)
    return result
