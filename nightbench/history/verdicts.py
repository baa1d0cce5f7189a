"""What moved since a row was last measured. Pure functions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ..records import Attempt, Result
from .summary import attempt_ratios

_NOISE = math.log(1.05)


@dataclass(frozen=True)
class Judgement:
    verdict: str
    change: float | None = None  # of the ratio, against the same named baseline
    surprising: bool = False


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
    ours = math.log(now[candidate.impl] / then[candidate.impl])
    # The same named baseline on both nights, so that a peer which goes missing is no gain.
    names = (before.baseline, candidate.baseline, *(r.impl for r in tonight if r.role == "baseline"))
    baseline = next((name for name in names if name and name in now and name in then), None)
    if baseline is None:
        moved = abs(ours) >= _NOISE
        return (
            Judgement("new") if candidate.baseline else Judgement("unsure" if moved else "same", None, moved)
        )
    theirs = math.log(now[baseline] / then[baseline])
    old_ratio = (
        before.ratio
        if before.ratio and before.baseline == baseline
        else then[baseline] / then[candidate.impl]
    )
    moves = sorted(
        ratio.log - math.log(old_ratio) for ratio in attempt_ratios(attempts, candidate.impl, baseline)
    )
    move = (moves[len(moves) // 2] + moves[~(len(moves) // 2)]) / 2
    noise = max(_NOISE, _margin(candidate) + _margin(before))
    if abs(move) < _NOISE:
        both_moved = min(abs(ours), abs(theirs)) >= _NOISE
        return Judgement("machine_moved" if both_moved else "same", math.expm1(move))
    confirmed = len(moves) > 1 and all(abs(each) >= _NOISE and each * move > 0 for each in moves)
    trusted = confirmed and abs(move) > noise and not candidate.disturbed and not before.disturbed
    return Judgement(_who_moved(ours, theirs) if trusted else "unsure", math.expm1(move), surprising=True)


def _who_moved(ours: float, theirs: float) -> str:
    if abs(ours) > 2 * abs(theirs):
        return "regressed" if ours > 0 else "improved"
    return "baseline_moved" if abs(theirs) > 2 * abs(ours) else "unsure"


def _margin(result: Result) -> float:
    return (
        math.log(result.ratio_high / result.ratio_low) / 2 if result.ratio_low and result.ratio_high else 0.0
    )
