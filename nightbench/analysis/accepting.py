"""Makes stored results the reference of their rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from ..errors import NightbenchError
from ..records import Key, Result, Run, Track
from ..store.history import History
from ..store.store import Store
from . import tracking
from .observations import Observation, observations
from .summary import by_row, summarise


def accept(store: Store, run: Run | None, reason: str, wanted: Callable[[Result], bool]) -> list[Result]:
    """Accept the wanted candidates of one run or, with none given, each row's latest on every device."""
    accepted: list[Result] = []
    now = datetime.now(UTC)
    for device in [run.device] if run else store.devices():
        history, tracks = History.of(store, device), list[Track]()
        for observation in _latest(store, [run] if run else history.runs(store)):
            result = observation.result
            track = tracking.copy_of(
                history.tracks.get(observation.track_key) or tracking.new_track(observation)
            )
            # A night on which every baseline failed has no ratio to put in the place of the track's.
            if wanted(result) and (result.baseline or not track.baseline):
                tracking.accept(track, observation, reason, now)
                tracks += [track, *_closed_under_other_setups(history, track)]
                accepted.append(result)
        if tracks:
            store.add_ledger(history.amended(device, now, tracks))
    return accepted


def _closed_under_other_setups(history: History, accepted: Track) -> Iterator[Track]:
    """Their regressions stay listed too. Should such a setup return, it starts afresh."""
    for track in history.tracks.values():
        if (
            track.regression
            and track.setup != accepted.setup
            and (track.key, track.impl) == (accepted.key, accepted.impl)
        ):
            yield replace(track, regressions=[], levels=[], good_run=None)


def _latest(store: Store, runs: Sequence[Run]) -> Iterator[Observation]:
    seen: set[Key] = set()
    for run in reversed(runs):
        rows = by_row(store.attempts(run.run_id))
        if not rows and not run.problems:
            raise NightbenchError(f"the attempts of run {run.run_id} are missing from {store}")
        for key in rows.keys() - seen:
            yield from observations(run, summarise(run, rows[key]), rows[key])
        seen |= rows.keys()
