"""Computes each implementation's speedup and verdict from two versions' attempts at a row."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from .. import stats
from ..inputs_hash import same_inputs
from ..records import FAILURES, SELF_TIMED, TIME, Attempt, Measurement, Role, Row, Status, Verdict, part

FLOOR = math.log(1.01)
MOVED = (Verdict.REGRESSED, Verdict.IMPROVED, Verdict.BASELINE_MOVED)
_ROUGH_TIMERS = ("wall", SELF_TIMED)


class Pair(NamedTuple):
    """The attempts at one row of two processes that took turns. A side that lacks the row has none."""

    a: list[Attempt]
    b: list[Attempt]


@dataclass
class MetricChange:
    """A metric other than time, in its own unit."""

    a: float
    b: float
    runs: int  # pairs of processes
    verdict: Verdict = Verdict.SAME


@dataclass(kw_only=True)
class Change(Row):
    """One implementation on one row, from A to B."""

    impl: str
    role: Role
    speedup: float | None = None  # A's time over B's
    speedup_low: float | None = None
    speedup_high: float | None = None
    verdict: Verdict = Verdict.SAME
    reason: str | None = None
    a_us: float | None = None
    b_us: float | None = None
    a_value: float | None = None  # a rate, from a script that gives no time
    b_value: float | None = None
    unit: str | None = None
    runs: int = 0  # pairs of processes
    checked_against: str | None = None
    disturbed: str | None = None
    metrics: dict[str, MetricChange] = field(default_factory=dict)
    regressed_metrics: list[str] = field(default_factory=list)
    why: str | None = None

    @property
    def unsure_metrics(self) -> set[str]:
        """Beside a speedup, a reason says why the time is unsure."""
        others = {name for name, found in self.metrics.items() if found.verdict == Verdict.UNSURE}
        return others | {TIME} if self.speedup and self.reason else others


@dataclass
class _Lines:
    """One implementation's lines on one side, each with its attempt."""

    lines: list[tuple[Attempt, Measurement]]
    timed: list[tuple[Attempt, Measurement]] = field(init=False)

    def __post_init__(self) -> None:
        timed = [(attempt, line) for attempt, line in self.lines if line.status == Status.OK and line.costs]
        self.timed = [(attempt, line) for attempt, line in timed if not attempt.disturbed] or timed

    @classmethod
    def of(cls, attempts: Sequence[Attempt], impl: str) -> "_Lines":
        return cls([(each, line) for each in attempts for line in each.measurements if line.impl == impl])

    @property
    def level(self) -> stats.Estimate:
        return stats.level_of_attempts([line.costs for _, line in self.timed])

    def ended(self, *statuses: Status) -> Measurement | None:
        return next((line for _, line in self.lines if line.status in statuses), None)


class _Speedup(NamedTuple):
    """The logarithm of one pair's speedup, and its 95% margins."""

    log: float
    sampling: float
    least: float  # the spread between processes, on a quiet machine
    margin: float
    disturbed: str | None


def judge(pairs: Sequence[Pair], tests: int) -> list[Change]:
    """Judge a row's first pair and its reruns. `tests` is the number of lines that are being compared."""
    first = pairs[0].b[:1] + pairs[0].a[:1]
    roles: dict[str, Role] = {}
    for line in (line for attempt in first for line in attempt.measurements):
        roles.setdefault(line.impl, line.role)
    changes = [Change(**part(first[0], Row), impl=impl, role=role) for impl, role in roles.items()]
    for change in changes:
        a = _Lines.of([attempt for pair in pairs for attempt in pair.a], change.impl)
        b = _Lines.of([attempt for pair in pairs for attempt in pair.b], change.impl)
        (change.a_us, change.a_value), (change.b_us, change.b_value) = _figures(a), _figures(b)
        for _, line in a.timed[:1] + b.timed[:1]:
            change.unit, change.checked_against = line.unit, line.checked_against
        if obstacle := _obstacle(a, b):
            change.verdict, change.reason = obstacle
        else:
            _weigh(change, [move for pair in pairs if (move := _move(pair, change.impl))], tests)
    return changes


def wants_more_turns(pair: Pair) -> bool:
    """Whether an A B B A is half done, or a side's attempts disagree."""
    compared = [change.impl for change in judge([pair], 1) if change.speedup]
    moves = [move for impl in compared if (move := _move(pair, impl))]
    return any(len(pair.a) % 2 or move.sampling > move.least for move in moves)


def _figures(side: _Lines) -> tuple[float | None, float | None]:
    """Its time, or else its rate."""
    if not side.timed or side.ended(*FAILURES):
        return None, None
    return (None, 1 / side.level.value) if side.timed[0][1].value else (side.level.value, None)


def _obstacle(a: _Lines, b: _Lines) -> tuple[Verdict, str | None] | None:
    """The verdict and its reason, where there are no two times to compare."""
    if wrong := b.ended(Status.WRONG):
        return Verdict.WRONG, f"in {'both' if a.ended(Status.WRONG) else 'B'}: {wrong.reason}"
    if failed := b.ended(*FAILURES):
        return (
            Verdict.FAILED,
            f"{failed.status} in {'both' if a.ended(failed.status) else 'B'}: {failed.reason}",
        )
    if not b.lines:
        return Verdict.REMOVED, None
    if skipped := b.ended(Status.SKIPPED):
        return Verdict.SKIPPED, f"in {'B' if a.timed else 'both'}: {skipped.reason}"
    if not a.lines:
        return Verdict.NEW, None
    if wrong := a.ended(Status.WRONG):
        return Verdict.FIXED, f"wrong in A: {wrong.reason}"
    if failed := a.ended(*FAILURES):
        return Verdict.FAILED, f"{failed.status} in A: {failed.reason}"
    if skipped := a.ended(Status.SKIPPED):
        return Verdict.SKIPPED, f"in A: {skipped.reason}"
    for what, name in (("parameters", "params"), ("inputs", "inputs"), ("timers", "timer")):
        old, new = (sorted({str(getattr(attempt, name)) for attempt, _ in side.timed}) for side in (a, b))
        if len({*old, *new}) > 1:
            return (
                Verdict.NOT_COMPARABLE,
                f"the {what} differ: {' or '.join(old)} in A, {' or '.join(new)} in B",
            )
    if a.timed and b.timed and not same_inputs(a.timed[0][0].inputs_hash, b.timed[0][0].inputs_hash):
        return Verdict.NOT_COMPARABLE, "the inputs hold other values"
    if len({line.unit for _, line in a.timed + b.timed}) > 1:
        return Verdict.NOT_COMPARABLE, "the units differ"
    if len({_devices_took_turns(attempt) for attempt, _ in a.timed + b.timed}) > 1:
        return Verdict.NOT_COMPARABLE, "the CPU and the GPU took turns in only some attempts"
    return None


def _devices_took_turns(attempt: Attempt) -> bool:
    """Whether a CPU and a GPU side alternated. A launch takes longer right after the CPU's call."""
    timed = [line for line in attempt.measurements if line.status == Status.OK]
    on_cpu, on_gpu = ({line.tier for line in timed if line.on_cpu == side} for side in (True, False))
    return bool(attempt.device_uuid and on_cpu & on_gpu)


def _move(pair: Pair, impl: str) -> _Speedup | None:
    a, b = _Lines.of(pair.a, impl), _Lines.of(pair.b, impl)
    if not (a.timed and b.timed):
        return None
    old, new = a.level, b.level
    shorter, sampling = min(old.value, new.value), math.hypot(old.margin, new.margin)
    least = stats.margin_across_processes(shorter, wall=a.timed[0][0].timer in _ROUGH_TIMERS)
    disturbed = a.timed[0][0].disturbed or b.timed[0][0].disturbed
    # The usual spread is that of a quiet machine, so only a gross move can be confirmed on a busy one.
    between = max(stats.margin_across_processes(shorter, wall=True), 3 * least) if disturbed else least
    return _Speedup(old.log - new.log, sampling, least, math.hypot(sampling, between), disturbed)


def _weigh(change: Change, moves: Sequence[_Speedup], tests: int) -> None:
    first, *reruns = moves
    typical = statistics.median(move.log for move in moves)
    margin = statistics.median(move.margin for move in moves)
    change.speedup, change.runs = math.exp(typical), len(moves)
    # A few pairs cannot narrow the interval, and where they disagree it must span them.
    change.speedup_low = math.exp(min(typical - margin, *(move.log for move in moves)))
    change.speedup_high = math.exp(max(typical + margin, *(move.log for move in moves)))
    change.disturbed = next((move.disturbed for move in moves if move.disturbed), None)

    sign, bar = math.copysign(1, typical), max(FLOOR, stats.allowance(tests) * first.least)
    if abs(typical) <= bar:
        return
    change.verdict = Verdict.UNSURE
    if not reruns:
        change.reason = "it was not rerun"
    elif sign * first.log <= bar or any(sign * move.log <= max(FLOOR, move.least) for move in reruns):
        change.reason = "the reruns disagree"
    elif abs(typical) <= stats.allowance(tests) * margin or any(abs(m.log) <= m.margin for m in reruns):
        change.reason = change.disturbed or "its times scatter too widely"
    elif change.role != Role.CANDIDATE:
        change.verdict = Verdict.BASELINE_MOVED
    else:
        change.verdict = Verdict.IMPROVED if typical > 0 else Verdict.REGRESSED
