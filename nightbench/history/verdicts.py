"""What moved since a row was last measured. Pure functions."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from ..records import Attempt, Result
from .summary import attempt_ratios

_NOISE = math.log(1.05)


@dataclass(frozen=True)
class Judgement:
    verdict: str
    change: float | None = None  # of the ratio, against the same named baseline
    reason: str | None = None
    moved: bool = False
    confirmed: bool = False  # the move is real, whether or not its cause can be told


def history_key(result: Result) -> tuple[object, ...]:
    """Results are compared only where all of this is equal."""
    method = (result.timer, result.cache, result.regime, result.method_version)
    return result.key, result.device, method, result.params, result.inputs


def judge(
    candidate: Result, tonight: Sequence[Result], attempts: Sequence[Attempt], past: Sequence[Result]
) -> Judgement:
    """`tonight` and `past` hold the results of all the row's implementations."""
    now, then = ({r.impl: r.time_us for r in results if r.time_us} for results in (tonight, past))
    if candidate.impl not in then:
        return Judgement("new")
    before = next(result for result in past if result.impl == candidate.impl)
    # The same named baseline on both nights, so that a peer which goes missing is no gain.
    names = (before.baseline, candidate.baseline, *(r.impl for r in tonight if r.role == "baseline"))
    baseline = next((name for name in names if name and name in now and name in then), None)
    sides = [name for name in (candidate.impl, baseline) if name]
    times = ", ".join(f"{name} {then[name]:.2f}us to {now[name]:.2f}us" for name in sides)
    facts = f"{times} since run {before.run_id}{_commits(before, candidate)}"
    ours = math.log(now[candidate.impl] / then[candidate.impl])
    if baseline is None:
        if candidate.baseline or abs(ours) < _NOISE:
            return Judgement("new" if candidate.baseline else "same")
        return Judgement(
            "unsure", None, f"{facts}; no baseline tells the kernel from the machine", moved=True
        )

    theirs = math.log(now[baseline] / then[baseline])
    old_ratio = (before.baseline == baseline and before.ratio) or then[baseline] / then[candidate.impl]
    moves = [ratio.log - math.log(old_ratio) for ratio in attempt_ratios(attempts, candidate.impl, baseline)]
    change = math.expm1(statistics.median(moves))
    if abs(statistics.median(moves)) < _NOISE:
        both_moved = min(abs(ours), abs(theirs)) >= _NOISE
        return Judgement("machine_moved", change, facts) if both_moved else Judgement("same", change)
    if doubt := _doubt(moves, candidate, before):
        return Judgement("unsure", change, f"{facts}; {doubt}", moved=True)
    if abs(ours) > 2 * abs(theirs):
        verdict = "regressed" if ours > 0 else "improved"
    elif abs(theirs) > 2 * abs(ours):
        verdict = "baseline_moved"
    else:
        verdict, facts = "unsure", f"{facts}; both moved, by different amounts"
    return Judgement(verdict, change, facts, moved=True, confirmed=True)


def _doubt(moves: Sequence[float], candidate: Result, before: Result) -> str | None:
    """Why the ratio's moves, one for each attempt, may be noise."""
    typical = statistics.median(moves)
    if candidate.disturbed or before.disturbed:
        return "one of the two runs was disturbed"
    if len(moves) < 2:
        return "it was not rerun"
    if not all(abs(move) >= _NOISE and move * typical > 0 for move in moves):
        return "the reruns disagree"
    return "the intervals overlap" if abs(typical) <= _margin(candidate) + _margin(before) else None


def _margin(result: Result) -> float:
    low, high = result.ratio_low, result.ratio_high
    return math.log(high / low) / 2 if low and high else 0.0


def _commits(before: Result, after: Result) -> str:
    old = {source.name: source.sha for source in before.sources}
    ranges = [
        f"{source.name} {sha[:12]}..{source.sha[:12]}"
        for source in after.sources
        if (sha := old.get(source.name)) and source.sha and sha != source.sha
    ]
    return f" ({', '.join(ranges)})" if ranges else ""
