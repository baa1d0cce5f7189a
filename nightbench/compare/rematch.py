"""Measures a night's suspects beside the commits of their references, largest loss first."""

import contextlib
import logging
import math
import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..analysis.moves import Move
from ..analysis.rematches import MOST_PAIRS, decide
from ..errors import NightbenchError
from ..records import Rematch, Row, Source, part
from ..repos.checkout import resolve
from ..runner.leased import LeasedDevices
from ..runner.plan import PlannedBenchmark
from ..runner.worker import Stopped
from .commit_search import briefly, in_words
from .side import Side
from .side_by_side import SideBySide
from .speedups import judge

log = logging.getLogger(__name__)

_SPARE_WORKERS = 4  # on each side, since most suspects are settled in fewer pairs


def rematch(
    devices: LeasedDevices, benchmarks: Sequence[PlannedBenchmark], suspects: Sequence[Move]
) -> Iterator[Rematch]:
    """One for each suspect, as soon as it is settled. It raises only if the run is stopped."""
    budget_s = devices.workspace.config.rematch.budget_s
    batches: dict[tuple[str | None, ...], list[Move]] = {}
    for move in suspects:  # Those of a batch share their workers.
        batch = (move.seen.sample.card, move.track.kernel, *(pin.sha for pin in move.track.pins))
        batches.setdefault(batch, []).append(move)
    deadline, failed = time.monotonic() + budget_s, dict[tuple[str | None, ...], str]()
    with contextlib.ExitStack() as stack:
        on_card: dict[str | None, SideBySide] = {}
        for (card, _, *commits), moves in batches.items():
            left = list(moves)
            try:
                if obstacle := failed.get(tuple(commits)):
                    raise NightbenchError(obstacle)
                if card not in on_card:
                    on_card[card] = stack.enter_context(SideBySide(devices, deadline, card))
                try:
                    sides = _sides(on_card[card], devices, moves[0].track.pins)
                except NightbenchError as error:
                    failed[tuple(commits)] = str(error)  # A build that fails is tried once.
                    raise
                sides[1].kernels = {benchmark.name: benchmark for benchmark in benchmarks}
                yield from _settle(on_card[card], *sides, left)
            except (NightbenchError, OSError) as error:
                if devices.held[0].stop.is_set():
                    raise
                why = f"its reference could not be measured: {briefly(error, devices.workspace.config)}"
                if time.monotonic() >= deadline:
                    why = f"the rematches' budget of {budget_s:g} s was spent"
                log.warning("%s: no rematch, since %s", moves[0].track.kernel, why)
                yield from (_record(move, obstacle=why) for move in left)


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


def _settle(side_by_side: SideBySide, a: Side, b: Side, left: list[Move]) -> Iterator[Rematch]:
    """Take pairs of fresh processes until each move is settled, and remove it from `left` then."""
    kernel = left[0].track.kernel
    log.info("rematch of %s against run %s", kernel, left[0].track.reference_run)
    for side in (a, b):
        side.expect(_SPARE_WORKERS)
    side_by_side.together(lambda: a.look_up(kernel, like=b), lambda: b.start(kernel, fresh=True))
    slowdowns: dict[Move, list[float]] = {move: [] for move in left}
    while left:
        # Other implementations would only cost time. The gate needs the one that gives the right answer.
        impls = {
            name for move in left for name in (move.track.impl, move.seen.result.checked_against) if name
        }
        pairs = side_by_side.take_turns(a, b, list(dict.fromkeys(move.track.key for move in left)), impls)
        for move in list(left):
            (change,) = (each for each in judge([pairs[move.track.key]], 1) if each.impl == move.track.impl)
            settled: Rematch | None
            if change.speedup is None:
                settled = _record(move, obstacle=f"side by side it is {in_words(change)}")
            else:
                slowdowns[move].append(-math.log(change.speedup))
                settled = outcome(move, slowdowns[move])
            if settled:
                left.remove(move)
                yield settled


def outcome(move: Move, slowdowns: Sequence[float]) -> Rematch | None:
    """What these pairs prove, or None if another is needed."""
    moved = decide(move, slowdowns)
    if moved is None:
        scattered = len(slowdowns) >= MOST_PAIRS
        return _record(move, obstacle="side by side its times scatter too widely") if scattered else None
    return replace(_record(move), slowdown=statistics.fmean(slowdowns), moved=moved, pairs=len(slowdowns))


def _record(move: Move, obstacle: str | None = None) -> Rematch:
    track = move.track
    return Rematch(**part(track, Row), impl=track.impl, reference_run=track.reference_run, obstacle=obstacle)
