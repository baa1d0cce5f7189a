"""Judges the metrics other than time between two versions, and says why a row moved."""

import statistics
from collections.abc import Sequence

from ..analysis.levels import SUSPECT
from ..analysis.why import why
from ..metrics import METRICS, Metric, least_slowdown, watched
from ..records import FAILURES, SELF_TIMED, TIME, Attempt, Bounds, Measurement, Role, Status, Verdict
from .speedups import MOVED, Change, MetricChange, Pair, judge


def judge_all(
    pairs: Sequence[Pair], cold: Sequence[Pair], tests: int, bounds: Sequence[Bounds]
) -> list[Change]:
    """One row in every metric. `cold` are its pairs that began with empty caches."""
    changes = judge(pairs, tests, least_slowdown(bounds))
    for change in (change for change in changes if change.speedup):
        change.regressed_metrics = [TIME] * (change.verdict == Verdict.REGRESSED)
        of_time = change.verdict
        for metric in watched(bounds) if change.role == Role.CANDIDATE else ():
            if found := weigh(metric, change.impl, pairs, cold):
                change.metrics[metric.name] = found
        verdicts = [found.verdict for found in change.metrics.values()]
        change.regressed_metrics += [n for n, m in change.metrics.items() if m.verdict == Verdict.REGRESSED]
        if change.regressed_metrics:
            change.verdict = Verdict.REGRESSED
        elif of_time == Verdict.SAME:
            change.verdict = next((v for v in (Verdict.UNSURE, Verdict.IMPROVED) if v in verdicts), of_time)
        if change.verdict in MOVED:
            change.why = why_of(pairs, change.impl, described(change, MOVED))
    for change in (change for change in changes if _lost_check(pairs[0], change)):
        change.lost_check = True
        if change.verdict in (Verdict.SAME, Verdict.IMPROVED, Verdict.FIXED):  # It may be fast and wrong.
            change.verdict, change.why = Verdict.UNSURE, None
    return changes


def _lost_check(pair: Pair, change: Change) -> bool:
    """Whether a candidate ran unchecked in B, though it was checked in A or a baseline of B's broke."""
    if change.role != Role.CANDIDATE or not (timed := _lines(pair.b, change.impl)):
        return False
    was_checked = any(line.checked_against for line in pair.a[0].measurements) if pair.a else False
    broke = any(line.role == Role.BASELINE and line.status in FAILURES for line in pair.b[0].measurements)
    return (was_checked or broke) and not timed[0].checked_against and pair.b[0].timer != SELF_TIMED


def weigh(metric: Metric, impl: str, pairs: Sequence[Pair], cold: Sequence[Pair]) -> MetricChange | None:
    """A move holds if two or more pairs show it, each leans that way, and the two sides do not overlap."""
    counted = cold if metric.from_empty_caches and cold else pairs
    both = ((metric.read(_lines(pair.a, impl)), metric.read(_lines(pair.b, impl))) for pair in counted)
    if not (read := [(a, b) for a, b in both if a and b]):
        return None
    olds, news = zip(*read, strict=True)
    # Noise only adds, so each side is taken at its lower middle.
    before, after = statistics.median_low(olds), statistics.median_low(news)
    found, direction = MetricChange(before.value, after.value, len(read)), metric.direction(before, after)
    if metric.from_empty_caches and not cold:
        # Warm caches on one side look like a gain of that side, and B's are warm more often.
        found.verdict = Verdict.UNSURE if metric.direction(*read[0], SUSPECT) > 0 else Verdict.SAME
    elif direction:
        lower, higher = (olds, news)[::direction]
        leaning = all(metric.direction(a, b, SUSPECT) == direction for a, b in read)
        holds = len(read) > 1 and leaning and max(lower).value < min(higher).value
        found.verdict = (
            Verdict.UNSURE if not holds else Verdict.REGRESSED if direction > 0 else Verdict.IMPROVED
        )
    elif len(read) == 1 and 1 in metric.directions(before, after):  # One stray control must not clear a loss.
        found.verdict = Verdict.UNSURE
    return found


def described(change: Change, verdicts: Sequence[Verdict]) -> list[str]:
    """Those of its other metrics that have one of these verdicts, in words."""
    found = change.metrics.items()
    return [METRICS[name].describe(each.a, each.b) for name, each in found if each.verdict in verdicts]


def why_of(pairs: Sequence[Pair], impl: str, moved: Sequence[str] = ()) -> str | None:
    """From each side's attempt of middling time."""
    a, b = ([line for pair in pairs for line in _lines(pair[side], impl)] for side in (0, 1))
    before, after = (sorted(x, key=lambda line: statistics.median(line.costs))[len(x) // 2] for x in (a, b))
    return why(before, after, moved)


def _lines(attempts: Sequence[Attempt], impl: str) -> list[Measurement]:
    lines = (line for attempt in attempts for line in attempt.measurements)
    return [line for line in lines if line.impl == impl and line.status == Status.OK and line.costs]
