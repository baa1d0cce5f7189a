"""Judges the metrics other than time as time is judged: history names suspects, and a rematch decides."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..grouping import grouped
from ..metrics import Metric, Reading
from ..records import TIME, Cause, FirstBad, Judgement, MetricMove, Rematch, Result, Verdict, part
from ..store.ledger import Level, Track
from .levels import SUSPECT, expected, readings, size_of
from .moves import Move
from .observations import differences

_MOVED = {1: Verdict.REGRESSED, -1: Verdict.IMPROVED}
# A night compiles many rows at once, and so may take this many times as long as a rematch.
_PARALLEL_SLOWDOWN = 1.3


class Departure:
    """Tonight's figure of one metric against its reference. A rematch takes it as it takes a `Move`."""

    def __init__(
        self, rule: Metric, level: Level, move: Move, tonight: Reading, same_kernels: Sequence[Move]
    ) -> None:
        self.metric, self.seen, self._rule, self._level = rule.name, move.seen, rule, level
        self.track = replace(move.track, reference_run=level.reference_run, pins=level.pins, good=level.good)
        self._before = before = expected(rule, level, tonight)
        self._after = tonight
        self.pins_differ = bool(differences(level.pins, move.seen.pins))
        each = [reading for line in move.lines if (reading := rule.read([line]))]

        leaning = (
            _compile_leaning(rule, before, tonight, same_kernels)
            if rule.from_empty_caches
            else _leaning(rule, before, tonight, each)
        )
        self._host_unknown = bool(tonight.matters and tonight.control and not before.control)
        self.is_suspect = leaning > 0 or (leaning < 0 and not move.seen.unchecked) or self._host_unknown
        self._direction = rule.direction(before, tonight) * self.is_suspect

        noisy = rule.without_rematch > 1 and (move.new_card or move.seen.sample.disturbed)
        agree = all(rule.direction(before, one, rule.without_rematch) == self._direction for one in each)
        self._certain = len(each) > 1 and agree and not noisy

    @property
    def worth_a_rerun(self) -> bool:
        """At the reference's pins there is no rematch, so only a larger move could become a verdict."""
        share = 1 if self.pins_differ else self._rule.without_rematch
        moved = self._direction and self._rule.direction(self._before, self._after, share)
        return bool(moved) and not self._rule.from_empty_caches

    def judged(self, rematch: Rematch | None, tracks: Sequence[Track]) -> Iterator[MetricMove]:
        """Tonight's verdict if it was a suspect, and the latest step of a loss that stays open."""
        found, told = self._verdict(rematch) if self.is_suspect else None, self._level.unproven
        # `same` takes the figure into the reference, which only a rematch may raise.
        cleared = self._direction < 0 or bool(rematch and rematch.pairs)
        if found and (found.verdict != Verdict.SAME or cleared):
            found.changed = differences(self._level.good, self.seen.provenance)
            if (
                told
                and found.verdict == Verdict.UNSURE
                and not (self._host_unknown or self._may_share_a_compile(tracks))
            ):
                found.slowdown = math.expm1(size_of(found))  # It has lasted, so it gets its message.
            same_news = told and 0 < _urgency(found) <= _urgency(told) and not self._has_grown(told.after)
            found.since_run = told.since_run if told and same_news else self.seen.result.run_id
            yield found
        if not found or found.verdict not in _MOVED.values():
            yield from (MetricMove(**part(step, MetricMove)) for step in self._level.steps[-1:])

    def _has_grown(self, told: float) -> bool:
        return self._rule.direction(self._after._replace(value=told), self._after) > 0

    def _may_share_a_compile(self, tracks: Sequence[Track]) -> bool:
        """Whether it may merely have compiled what another row of its benchmark used to."""
        levels = (level for track in tracks if track.kernel == self.track.kernel for level in track.levels)
        figures = (max(level.figures) for level in levels if level.metric == self.metric)
        return self._rule.from_empty_caches and not self._has_grown(max(figures))

    def _verdict(self, rematch: Rematch | None) -> MetricMove:
        found = MetricMove(
            metric=self.metric,
            before=self._before.value,
            after=self._after.value,
            reference_run=self.track.reference_run,
            verdict=Verdict.SAME,
        )
        if rematch and rematch.moved and rematch.before is not None and rematch.after is not None:
            how = f"confirmed side by side, in {rematch.pairs} pairs of processes"
            found = replace(found, **part(rematch, FirstBad), before=rematch.before, after=rematch.after)
            found.verdict, found.why = _MOVED[1 if rematch.loss > 0 else -1], rematch.why
            found.verdict_reason = how + " with empty caches" * self._rule.from_empty_caches
            return replace(found, cause=Cause.COMMIT, confirmed=True)
        if rematch and rematch.after and self._rule.from_empty_caches:
            found.after = min(found.after, _PARALLEL_SLOWDOWN * rematch.after)
        moved = _MOVED.get(self._direction) if self._certain else None
        lost = self._rule.direction(self._before, self._after._replace(value=found.after)) > 0
        doubtful = Verdict.UNSURE if lost else Verdict.SAME
        if self.pins_differ and not (rematch and rematch.pairs):
            obstacle = rematch.obstacle if rematch else "it had no rematch"
            reason = "judged by the night's figures" if moved else "that is not confirmed"
            return replace(found, verdict=moved or doubtful, verdict_reason=f"{reason}, since {obstacle}")
        if not differences(self._level.good, self.seen.environment):
            reason = "neither its code nor its environment explains that"
            return replace(found, verdict=doubtful, verdict_reason=reason) if moved else found
        found = replace(found, verdict=moved or doubtful, verdict_reason="its code is not the cause")
        return replace(found, cause=Cause.ENVIRONMENT, confirmed=True) if moved else found


def _leaning(rule: Metric, before: Reading, tonight: Reading, attempts: Sequence[Reading]) -> int:
    """1 for a loss and -1 for a gain, if every attempt leans that way too. Otherwise 0."""
    seen, net = rule.directions(before, tonight)
    # A host that is faster than the reference's was can mask a loss.
    moved = seen == net or (net > 0 and tonight.matters)
    return net if moved and all(rule.directions(before, one, SUSPECT).net == net for one in attempts) else 0


def _compile_leaning(rule: Metric, before: Reading, tonight: Reading, same_kernels: Sequence[Move]) -> int:
    """As `_leaning`, for compile time, where the rows that share its kernels must lean that way too."""
    # The reference is the slowest of its nights, which understates a loss, so part of the bounds will do.
    leaning = rule.direction(before, tonight, SUSPECT)
    return leaning if leaning and _group_moved(rule, same_kernels, leaning) else 0


def _urgency(found: Judgement) -> int:
    """Of a loss: 1 if it is only listed, 2 if it sends a message, and 3 if it fails the night."""
    if found.verdict == Verdict.UNSURE:
        return 2 if (found.slowdown or 0) > 0 else 1
    return 3 * (found.verdict == Verdict.REGRESSED)


def departures(moves: Sequence[Move]) -> dict[Move, list[Departure]]:
    same_kernels = grouped(moves, _compile_key)
    return {
        move: [
            Departure(rule, level, move, now, same_kernels[_compile_key(move)])
            for rule, level, now in _with_levels(move)
        ]
        for move in moves
    }


def _with_levels(move: Move) -> list[tuple[Metric, Level, Reading]]:
    """Tonight's reading of each metric that has a reference."""
    levels = {level.metric: level for level in move.track.levels}
    return [
        (rule, levels[rule.name], tonight) for rule, tonight in readings(move.seen) if rule.name in levels
    ]


def _compile_key(move: Move) -> object:
    """The same for a candidate's rows that launch the same compiled kernels."""
    hashes = frozenset(filter(None, (launch.code_hash for launch in move.seen.result.launch_details)))
    return move.track.kernel, move.track.impl, hashes or move.track.key


def _group_moved(rule: Metric, same_kernels: Sequence[Move], leaning: int) -> bool:
    """Whether the rows' longest compile, or their sum, moved too. Any one of them may compile for all."""
    found = [
        (level, now)
        for each in same_kernels
        for its, level, now in _with_levels(each)
        if its.name == rule.name
    ]
    slowest = max(now for _, now in found)
    before = [
        max(level.figures) if leaning > 0 else expected(rule, level, slowest).value for level, _ in found
    ]

    def direction(old: float, new: float, share: float) -> int:
        return rule.direction(slowest._replace(value=old), slowest._replace(value=new), share)

    # Several processes may compile one kernel at once, so the sum is the rougher figure.
    of_sum = direction(sum(before), sum(now.value for _, now in found), 1)
    return direction(max(before), slowest.value, SUSPECT) == leaning or of_sum == leaning == 1


def combine(result: Result) -> None:
    """Give a result that was judged by its time the most urgent of all its metrics' verdicts."""
    of_time = Judgement(**part(result, Judgement))

    def rank(found: Judgement) -> int:
        """What sends a message comes first. Of equals, the verdict on time stays."""
        news = found.since_run in (None, result.run_id)
        if found.verdict == Verdict.REGRESSED:
            return 0 if news else 3
        if news and _urgency(found) == 2:
            return 1
        if found.verdict in (Verdict.SAME, Verdict.MACHINE_MOVED):
            return 6
        return 5 if not news else 2 if found is of_time else 4

    verdicts = [(TIME, of_time), *((move.metric, move) for move in result.metric_moves)]
    first = min((found for _, found in verdicts), key=rank)
    if first is not of_time:
        vars(result).update(part(first, Judgement), time_judgement=of_time)
    lost = [name for name, found in verdicts if found.verdict == Verdict.REGRESSED]
    result.regressed_metrics = lost if result.verdict == Verdict.REGRESSED else []
