"""Measures a night's suspects beside the commits of their references, largest loss first."""

import contextlib
import logging
import math
import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..analysis.moves import Move
from ..analysis.night import Suspect
from ..analysis.rematches import MOST_PAIRS, decide
from ..errors import NightbenchError
from ..grouping import grouped
from ..metrics import needs_empty_caches
from ..records import TIME, Key, Rematch, Row, Source, Verdict, part
from ..repos.checkout import resolve
from ..runner.leased import LeasedDevices
from ..runner.plan import PlannedBenchmark
from ..runner.worker import Stopped
from .commit_search import briefly, in_words
from .metric_changes import why_of
from .side import Side
from .side_by_side import SideBySide
from .speedups import MOVED, Change, Pair, judge

log = logging.getLogger(__name__)

_SPARE_WORKERS = 4  # on each side, since most suspects are settled in fewer pairs

_Commits = tuple[str | None, ...]


def rematch(
    devices: LeasedDevices, benchmarks: Sequence[PlannedBenchmark], suspects: Sequence[Suspect]
) -> Iterator[Rematch]:
    """One for each suspect, as soon as it is settled. It raises only if the run is stopped."""
    began, budget_s = time.monotonic(), devices.workspace.config.rematch.budget_s
    of_time = [suspect for suspect in suspects if suspect.metric == TIME]
    others = [suspect for suspect in suspects if suspect.metric != TIME]
    others.sort(key=lambda suspect: needs_empty_caches(suspect.metric))  # One of those can take all the rest.
    failed: dict[_Commits, str] = {}
    yield from _rematch_until(began + budget_s / (2 if others else 1), devices, benchmarks, of_time, failed)
    yield from _rematch_until(began + budget_s, devices, benchmarks, others, failed)


def _rematch_until(
    deadline: float,
    devices: LeasedDevices,
    benchmarks: Sequence[PlannedBenchmark],
    suspects: Sequence[Suspect],
    failed: dict[_Commits, str],
) -> Iterator[Rematch]:
    config = devices.workspace.config
    with contextlib.ExitStack() as stack:
        on_card: dict[str | None, SideBySide] = {}
        for (card, _, metric, commits), moves in grouped(suspects, _batch_of).items():
            left = list(moves)
            try:
                if obstacle := failed.get(commits):
                    raise NightbenchError(obstacle)
                if card not in on_card:
                    on_card[card] = stack.enter_context(SideBySide(devices, deadline, card))
                try:
                    sides = _sides(on_card[card], devices, moves[0].track.pins)
                except NightbenchError as error:
                    if not isinstance(error, Stopped):
                        failed[commits] = str(error)  # A build that fails is tried once.
                    raise
                sides[1].kernels = {benchmark.name: benchmark for benchmark in benchmarks}
                _load(on_card[card], *sides, moves[0])
                yield from (_settle if metric == TIME else _settle_metric)(on_card[card], *sides, left)
            except (NightbenchError, OSError) as error:
                if devices.held[0].stop.is_set():
                    raise
                why = f"its reference could not be measured: {briefly(error, config)}"
                if time.monotonic() >= deadline:
                    why = f"its share of the rematches' budget of {config.rematch.budget_s:g} s was spent"
                log.warning("%s: no rematch, since %s", moves[0].track.kernel, why)
                yield from (_record(move, obstacle=why) for move in left)


def _batch_of(suspect: Suspect) -> tuple[str | None, str, str, _Commits]:
    """Suspects that agree in these share their workers."""
    commits = tuple(pin.sha for pin in suspect.track.pins)
    return suspect.seen.sample.card, suspect.track.kernel, suspect.metric, commits


def pins_at(devices: LeasedDevices, sources: Sequence[Source]) -> dict[str, str]:
    """A commit for each configured repo: the one among `sources`, or else tonight's."""
    tonight = [tree.source for tree in devices.workspace.trees]
    commits = {source.name: source.sha for source in (*tonight, *sources) if source.sha}
    return {repo: commits[repo] for repo in devices.workspace.config.repos}


def _sides(
    side_by_side: SideBySide, devices: LeasedDevices, reference: Sequence[Source]
) -> tuple[Side, Side]:
    old, new = pins_at(devices, reference), pins_at(devices, ())
    if old == new:
        raise NightbenchError("its code is in no configured repo")
    if side_by_side.out_of_time:
        raise Stopped("time ran out")
    for repo in old:
        if old[repo] != new[repo]:
            resolve(side_by_side.config, repo, old[repo])  # It will be run, so it must still be on a branch.
    return side_by_side.sides_at(old, new)


def _load(side_by_side: SideBySide, a: Side, b: Side, suspect: Suspect) -> None:
    kernel = suspect.track.kernel
    log.info("rematch of %s against run %s, for %s", kernel, suspect.track.reference_run, suspect.metric)
    for side in (a, b):
        side.expect(_SPARE_WORKERS)
    side_by_side.together(lambda: a.look_up(kernel, like=b), lambda: b.start(kernel, fresh=True))


def _needed(suspects: Sequence[Suspect]) -> tuple[list[Key], set[str]]:
    """Their rows and implementations. The gate also needs the one that gives the right answer."""
    impls = {
        name for each in suspects for name in (each.track.impl, each.seen.result.checked_against) if name
    }
    return list(dict.fromkeys(each.track.key for each in suspects)), impls


def _settle_metric(side_by_side: SideBySide, a: Side, b: Side, left: list[Suspect]) -> Iterator[Rematch]:
    """Compare the rows in one metric other than time, as `compare` does."""
    (keys, impls), metric = _needed(left), left[0].metric
    compared = side_by_side.compare(a, b, keys, max(1, side_by_side.config.rerun.times), impls, metric)
    changes = {(change.key, change.impl): change for change in compared}
    while left:
        suspect = left.pop()
        yield metric_outcome(suspect, changes[suspect.track.key, suspect.track.impl])


def metric_outcome(suspect: Suspect, change: Change) -> Rematch:
    if not (found := change.metrics.get(suspect.metric)):
        lacking = "a side gives no figure" if change.speedup else f"it is {in_words(change)}"
        return _record(suspect, obstacle=f"side by side {lacking}")
    if found.verdict == Verdict.UNSURE:
        return _record(suspect, obstacle="side by side its figures scatter too widely")
    settled = replace(_record(suspect), before=found.a, after=found.b, pairs=found.runs, why=change.why)
    return replace(settled, moved=found.verdict in MOVED)


def _settle(side_by_side: SideBySide, a: Side, b: Side, left: list[Suspect]) -> Iterator[Rematch]:
    """Take pairs of fresh processes until each move in time is settled, and remove it from `left` then."""
    slowdowns: dict[Suspect, list[float]] = {move: [] for move in left}
    taken: dict[Key, list[Pair]] = {}
    while left:
        pairs = side_by_side.take_turns(a, b, *_needed(left))
        taken = {key: [*taken.get(key, ()), pair] for key, pair in pairs.items()}
        for move in [move for move in left if isinstance(move, Move)]:
            (change,) = (each for each in judge([pairs[move.track.key]], 1) if each.impl == move.track.impl)
            settled: Rematch | None
            if change.speedup is None:
                settled = _record(move, obstacle=f"side by side it is {in_words(change)}")
            else:
                slowdowns[move].append(-math.log(change.speedup))
                settled = outcome(move, slowdowns[move])
            if settled:
                left.remove(move)
                settled.why = why_of(taken[move.track.key], move.track.impl) if settled.moved else None
                yield settled


def outcome(move: Move, slowdowns: Sequence[float]) -> Rematch | None:
    """What these pairs prove, or None if another is needed."""
    moved = decide(move, slowdowns)
    if moved is None:
        scattered = len(slowdowns) >= MOST_PAIRS
        return _record(move, obstacle="side by side its times scatter too widely") if scattered else None
    return replace(_record(move), slowdown=statistics.fmean(slowdowns), moved=moved, pairs=len(slowdowns))


def _record(move: Suspect, obstacle: str | None = None) -> Rematch:
    row, impl, run_id = part(move.track, Row), move.track.impl, move.track.reference_run
    return Rematch(**row, impl=impl, metric=move.metric, reference_run=run_id, obstacle=obstacle)
