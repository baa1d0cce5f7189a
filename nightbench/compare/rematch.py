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
    batches = [list(batch) for batch in grouped(suspects, _batch_of).values()]
    of_time = [batch for batch in batches if batch[0].metric == TIME]
    others = [batch for batch in batches if batch[0].metric != TIME]
    others.sort(key=lambda batch: needs_empty_caches(batch[0].metric))  # One of those can take all the rest.
    with _Rematches(devices, benchmarks) as rematches:
        # Time leaves the others half of the budget, and gets back what they do not need.
        for share, due in ((0.5 if others else 1, of_time), (1, others), (1, of_time)):
            for batch in filter(None, due):
                yield from rematches.settle(batch, began + share * budget_s)
    why = f"the rematches' budget of {budget_s:g} s was spent"
    for batch in filter(None, batches):
        yield from _give_up(batch, why)


class _Rematches(contextlib.ExitStack):
    """Keeps each card's checkouts and spare workers from one batch to the next."""

    def __init__(self, devices: LeasedDevices, benchmarks: Sequence[PlannedBenchmark]) -> None:
        super().__init__()
        self._devices, self._benchmarks = devices, benchmarks
        self._on_card: dict[str | None, SideBySide] = {}
        self._failed: dict[_Commits, str] = {}  # A build that fails is tried once.

    def settle(self, batch: list[Suspect], deadline: float) -> Iterator[Rematch]:
        """What the deadline leaves open stays in `batch`."""
        card, _, metric, _ = _batch_of(batch[0])
        try:
            if card not in self._on_card:
                self._on_card[card] = self.enter_context(SideBySide(self._devices, card=card))
            side_by_side = self._on_card[card]
            side_by_side.deadline = deadline
            a, b = self._sides_unless_failed(side_by_side, batch[0])
            b.kernels = {benchmark.name: benchmark for benchmark in self._benchmarks}
            _load(side_by_side, a, b, batch[0])
            yield from (_settle if metric == TIME else _settle_metric)(side_by_side, a, b, batch)
        except (NightbenchError, OSError) as error:
            if self._devices.held[0].stop.is_set():
                raise
            if time.monotonic() < deadline:
                why = briefly(error, self._devices.workspace.config)
                yield from _give_up(batch, f"its reference could not be measured: {why}")
            elif cut_short := self._on_card.pop(card, None):
                cut_short.close()  # Its workers may be in the middle of a request.

    def _sides_unless_failed(self, side_by_side: SideBySide, suspect: Suspect) -> tuple[Side, Side]:
        *_, commits = _batch_of(suspect)
        if obstacle := self._failed.get(commits):
            raise NightbenchError(obstacle)
        try:
            return _sides(side_by_side, self._devices, suspect.track.pins)
        except NightbenchError as error:
            if not isinstance(error, Stopped):
                self._failed[commits] = str(error)
            raise


def _give_up(batch: list[Suspect], why: str) -> Iterator[Rematch]:
    log.warning("%s: no rematch, since %s", batch[0].track.kernel, why)
    while batch:
        yield _record(batch.pop(0), obstacle=why)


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
    if moved is not None:
        return replace(_record(move), slowdown=statistics.fmean(slowdowns), moved=moved, pairs=len(slowdowns))
    if len(slowdowns) < MOST_PAIRS:
        return None
    return replace(_record(move, "side by side its times scatter too widely"), pairs=len(slowdowns))


def _record(move: Suspect, obstacle: str | None = None) -> Rematch:
    row, impl, run_id = part(move.track, Row), move.track.impl, move.track.reference_run
    return Rematch(**row, impl=impl, metric=move.metric, reference_run=run_id, obstacle=obstacle)
