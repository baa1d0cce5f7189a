"""Computes each implementation's speedup and verdict from two versions' attempts at a row."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from .. import stats
from ..analysis.noise import ERRORS_FOR_SAME, ROUGH_TIMERS, SMALLEST, significant_mean
from ..inputs_hash import same_inputs
from ..records import FAILURES, TIME, Attempt, Measurement, Role, Row, Status, Verdict, part

MOVED = (Verdict.REGRESSED, Verdict.IMPROVED, Verdict.BASELINE_MOVED)
MOST_PAIRS = 20
# No smaller move is reported, and `same` rules out twice as much. By whether the timer is a rough one.
_SMALLEST = {False: SMALLEST, True: math.log(1.05) / 2}
_CHANCE_OF_A_FALSE_MOVE = 0.002  # at each look, for all lines together
TOO_FEW_PAIRS = "more pairs of processes could settle it"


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
    lost_check: bool = False  # B should have been checked, and could not be.
    disturbed: str | None = None
    metrics: dict[str, MetricChange] = field(default_factory=dict)
    regressed_metrics: list[str] = field(default_factory=list)
    why: str | None = None

    @property
    def unsure_metrics(self) -> set[str]:
        """Beside a speedup, a reason says why the time is unsure."""
        others = {name for name, found in self.metrics.items() if found.verdict == Verdict.UNSURE}
        return others | {TIME} if self.speedup and self.reason else others

    @property
    def no_longer_runs(self) -> bool:
        return self.verdict == Verdict.SKIPPED and bool(self.a_us or self.a_value)

    @property
    def seems_to_move(self) -> bool:
        return not (self.speedup_low or 1) <= 1 <= (self.speedup_high or 1)

    @property
    def is_unproven_loss(self) -> bool:
        return self.role == Role.CANDIDATE and TIME in self.unsure_metrics and (self.speedup_high or 1) < 1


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


def judge(pairs: Sequence[Pair], tests: int, least: float = 0) -> list[Change]:
    """Judge a row's pairs, as one of `tests` lines. A move under `least`, a logarithm, is of no interest."""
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
            moves = [move for pair in pairs if (move := _move(pair, change.impl))]
            _weigh(change, moves, tests, max(least, _SMALLEST[_is_rough(a)]))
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
    return None


def _is_rough(side: _Lines) -> bool:
    return side.timed[0][0].timer in ROUGH_TIMERS


def _move(pair: Pair, impl: str) -> _Speedup | None:
    a, b = _Lines.of(pair.a, impl), _Lines.of(pair.b, impl)
    if not (a.timed and b.timed):
        return None
    old, new = a.level, b.level
    shorter, sampling = min(old.value, new.value), math.hypot(old.margin, new.margin)
    least = stats.process_margin(shorter, wall=_is_rough(a), paired=False)
    disturbed = a.timed[0][0].disturbed or b.timed[0][0].disturbed
    # The usual spread is that of a quiet machine, so a move on a busy one needs more pairs.
    between = max(stats.process_margin(shorter, wall=True, paired=False), 3 * least) if disturbed else least
    return _Speedup(old.log - new.log, sampling, least, math.hypot(sampling, between), disturbed)


def _weigh(change: Change, moves: Sequence[_Speedup], tests: int, smallest: float) -> None:
    kept, own = stats.trimmed([move.log for move in moves])
    default = statistics.median_low(move.margin for move in moves)
    typical, root = statistics.fmean(kept), math.sqrt(len(kept))
    change.speedup, change.runs = math.exp(typical), len(moves)
    change.speedup_low, change.speedup_high = stats.Estimate(typical, own.margin(default) / root).bounds
    change.disturbed = next((move.disturbed for move in moves if move.disturbed), None)

    size, error = abs(typical), own.pooled_with(default / stats.Z).deviation / root
    chance = _CHANCE_OF_A_FALSE_MOVE / max(tests, 1)
    needed = significant_mean(own.pooled_with(default / stats.Z, weight=1), len(kept), chance)
    if own.freedom:  # A row may scatter ten times as much as the default, and then stays open for many looks.
        needed = max(needed, significant_mean(own, len(kept), chance / len(moves)))
    # One pair shows nothing of the row's own scatter, so it must come closer.
    close = size < (smallest if len(moves) > 1 else smallest / 2)
    if len(moves) > 1 and size > max(smallest, needed):
        gain = Verdict.IMPROVED if typical > 0 else Verdict.REGRESSED
        change.verdict = gain if change.role == Role.CANDIDATE else Verdict.BASELINE_MOVED
    elif not close or size + ERRORS_FOR_SAME * error >= 2 * smallest:
        # What the most pairs would leave. Until they can be trimmed, one outlier may be all their scatter.
        least_error = (error * root if len(kept) < len(moves) else default / stats.Z) / math.sqrt(MOST_PAIRS)
        hopeful = len(moves) == 1 or ERRORS_FOR_SAME * least_error < max(size, 2 * smallest)
        change.verdict = Verdict.UNSURE
        change.reason = (
            TOO_FEW_PAIRS if hopeful and len(moves) < MOST_PAIRS else "its times scatter too widely"
        )
