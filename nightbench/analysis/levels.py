"""Carries the references of the metrics other than time from night to night, from stored results alone."""

import math
import statistics
from dataclasses import replace

from ..metrics import Metric, Reading, watched
from ..records import IMPORTED, MetricMove, Verdict, part
from ..store.ledger import Level, MetricFinding
from .observations import Observation

SUSPECT = 0.6  # of the bounds, since one figure may understate a move

_FIGURES_KEPT, _EXTREMES_KEPT = 5, 10


def readings(seen: Observation) -> list[tuple[Metric, Reading]]:
    """An import has none, since nothing could confirm a move of theirs."""
    found = ((metric, metric.read([seen.result])) for metric in watched(seen.bounds))
    return [(metric, reading) for metric, reading in found if reading and seen.result.timer != IMPORTED]


def expected(metric: Metric, level: Level, tonight: Reading) -> Reading:
    figures, value = level.figures, statistics.median(level.figures)
    if metric.from_empty_caches:  # Which row compiles a kernel that several share varies from night to night.
        value = (
            max(figures) if level.steps else statistics.median([min(figures), tonight.value, max(figures)])
        )
    return Reading(value, level.matters, level.basis, statistics.median(level.controls or [0]) or None)


def size_of(loss: MetricMove) -> float:
    return math.log(loss.after / max(loss.before, loss.after / 1000))


def levels_after(before: list[Level], seen: Observation) -> list[Level]:
    """A metric that was turned off is forgotten. One that gave no figure tonight waits."""
    on = {metric.name for metric in watched(seen.bounds)}
    levels = {level.metric: level for level in before if level.metric in on}
    for metric, tonight in readings(seen):
        level = levels.get(metric.name)
        if level and level.basis == tonight.basis:
            levels[metric.name] = _learn(metric, level, seen, tonight)
        elif not seen.unchecked:
            levels[metric.name] = _started(metric, seen, tonight)
    return list(levels.values())


def _started(metric: Metric, seen: Observation, tonight: Reading) -> Level:
    return Level(
        metric=metric.name,
        reference_run=seen.result.run_id,
        pins=seen.pins,
        good=seen.provenance,
        figures=[tonight.value],
        matters=tonight.matters,
        basis=tonight.basis,
        controls=[tonight.control] if tonight.control else [],
    )


def _learn(metric: Metric, level: Level, seen: Observation, tonight: Reading) -> Level:
    # A verdict against another reference is an open step, or void since an `accept` or a `forget`.
    ours = (move for move in seen.result.metric_moves if move.metric == metric.name)
    found = next((move for move in ours if move.reference_run == level.reference_run), None)
    if found and found.verdict == Verdict.IMPROVED:
        now = tonight._replace(value=found.after)
        left = [step for step in level.steps if metric.direction(now._replace(value=step.before), now) > 0]
        left[-1:] = [replace(step, after=min(step.after, now.value)) for step in left[-1:]]
        return replace(_started(metric, seen, tonight), steps=left)
    if found and found.verdict != Verdict.SAME:
        step = MetricFinding(
            **part(found, MetricMove), impl=seen.result.impl, at=seen.result.started_at, size=size_of(found)
        )
        first = level.unproven if level.unproven and level.unproven.since_run == found.since_run else step
        if found.confirmed:
            return replace(_started(metric, seen, tonight), steps=[*level.steps, replace(step, at=first.at)])
        return replace(level, unproven=first)
    usual = expected(metric, level, tonight)
    if seen.unchecked or (not found and metric.direction(usual, tonight, SUSPECT) > 0):
        return level
    level = replace(level, unproven=None)
    if not found and 1 in metric.directions(usual, tonight, SUSPECT):  # The control may be masking a loss.
        return level
    if 1 not in metric.directions(usual, tonight, SUSPECT / 2):
        level.good = seen.provenance
    counted = tonight._replace(value=found.after) if found else tonight
    return _with_figure(metric, level, counted, cleared=bool(found))


def _with_figure(metric: Metric, level: Level, tonight: Reading, *, cleared: bool) -> Level:
    """After the first few, only a suspect that was cleared can raise them, so that creep adds up."""
    figures, controls = level.figures, level.controls
    if tonight.control and len(controls) != len(figures):  # Nothing tells how fast their host was.
        figures, controls = [], []
    joins = cleared or len(figures) < _FIGURES_KEPT
    if metric.from_empty_caches:  # The largest counts, so that of one slow night must not stay for ever.
        figures = [*figures, tonight.value if joins else min(tonight.value, max(figures))][-_EXTREMES_KEPT:]
    elif joins:
        figures = [*figures, tonight.value][-_FIGURES_KEPT:]
        controls = [*controls, tonight.control][-_FIGURES_KEPT:] if tonight.control else []
    return replace(level, figures=figures, controls=controls)
