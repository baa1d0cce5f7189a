"""Builds the ledger from the stored runs and decisions, in the order in which they were stored."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from ..inputs_hash import same_inputs
from ..records import Decision, GapKind, Result, Row, Run, Verdict, part
from ..store.ledger import History, Ledger, Shown, Track
from ..store.store import Store
from . import tracking
from .coverage import accept_gap, coverage_after
from .levels import levels_after
from .observations import Observation, TrackKey, observations

_LAST_RUNS = 5

_Row = TypeVar("_Row", bound=Row)


def ledger_of(store: Store) -> Ledger:
    return _ledger(store, store.state())


def history_before(store: Store, run: Run) -> History:
    """An import takes its place by its date. Any other run follows all that has finished."""
    history = ledger_of(store).history(run.device)
    if run.imported_from and run.position < (history.sequence, history.at):
        earlier = {name: e for name, e in store.events(store.state()).items() if e.position < run.position}
        history = _taking_in(store, Ledger(), earlier).history(run.device)
    return history


def save_ledger(store: Store) -> None:
    store.add_ledger(ledger_of(store))


def last_run(store: Store, history: History) -> Run | None:
    """The latest whose file can still be read."""
    return next(filter(None, map(store.run, reversed(history.last_runs))), None)


def renamed(history: History, run: Run) -> History:
    """With the names that benchmarks have taken through `formerly`."""
    if not run.renamed:
        return history
    return replace(
        history,
        shown=_with_new_names(history.shown, run.renamed),
        tracks=_with_new_names(history.tracks, run.renamed),
        coverage=_with_new_names(history.coverage, run.renamed),
    )


def _with_new_names(rows: Iterable[_Row], names: Mapping[str, str]) -> list[_Row]:
    return [replace(row, kernel=names.get(row.kernel, row.kernel)) for row in rows]


def tracks_of(history: History) -> dict[TrackKey, Track]:
    return {(track.key, track.impl, track.setup): track for track in history.tracks}


def track_for(tracks: dict[TrackKey, Track], seen: Observation) -> Track | None:
    """None for a new row, and for one whose inputs now hold other values."""
    track = tracks.get(seen.track_key)
    return track if track and same_inputs(track.inputs_hash, seen.result.inputs_hash) else None


def after_run(history: History, run: Run, results: Sequence[Result]) -> History:
    history = renamed(history, run)
    tracks = tracks_of(history)
    for seen in observations(run, results):
        track = None if run.backfilled_at else track_for(tracks, seen)  # The latest commit is the reference.
        if track and seen.result.verdict != Verdict.NEW:
            levels = levels_after(track.levels, seen)
            tracks[seen.track_key] = replace(tracking.learn(track, seen.of_time), levels=levels)
        elif not (track or seen.unchecked):
            tracks[seen.track_key] = tracking.started(seen)
        if seen.track_key in tracks:  # Of a candidate's setups, the latest comes last.
            tracks[seen.track_key] = tracks.pop(seen.track_key)
    shown = {row.key: row for row in history.shown}
    shown |= {result.key: Shown(**part(result, Row), run_id=run.run_id) for result in results}
    gone = run.gone_among(shown)
    return replace(
        history,
        last_runs=[*history.last_runs, run.run_id][-_LAST_RUNS:],
        shown=[row for key, row in shown.items() if key not in gone],
        tracks=list(tracks.values()),
        coverage=history.coverage if run.backfilled_at else coverage_after(history.coverage, run, results),
        accepted=[],
        accepted_before=history.accepted,
    )


def _after_accept(store: Store, history: History, decision: Decision) -> History:
    latest = last_run(store, history)
    names = latest.renamed if latest else {}  # The accepted run may be from before a rename.
    wanted = {(row.key, row.impl): row.run_id for row in _with_new_names(decision.accepted, names)}
    gaps = {(c.key, c.impl): c.gap.kind for c in history.coverage if c.gap and (c.key, c.impl) in wanted}
    # Accepting a failure leaves an earlier regression open.
    settled = {line for line, run_id in wanted.items() if run_id or gaps.get(line) == GapKind.SKIPPED}
    # Under every setup, so that no regression stays listed from before a change of shapes or timer.
    tracks = {
        key: replace(track, steps=[], unproven=None, baseline_moves=[], levels=[])
        if key[:2] in settled
        else track
        for key, track in tracks_of(history).items()
        if gaps.get(key[:2]) != GapKind.GONE
    }
    for run in filter(None, map(store.run, set(filter(None, wanted.values())))):
        for seen in observations(run, _with_new_names(store.results(run.run_id), names)):
            if wanted.get(seen.track_key[:2]) == run.run_id:
                track = tracking.started(seen, tracks.get(seen.track_key))
                tracks[seen.track_key] = replace(track, accepted_because=decision.reason)
    coverage = [
        accept_gap(line, decision.reason) if line.gap and (line.key, line.impl) in wanted else line
        for line in history.coverage
    ]
    return replace(
        history, tracks=list(tracks.values()), coverage=coverage, accepted=[*history.accepted, decision]
    )


@functools.lru_cache(maxsize=1)  # A night asks several times.
def _ledger(store: Store, names: tuple[str, ...]) -> Ledger:
    """The stored ledger with whatever came after it, or else one from the start."""
    ledger = store.latest_ledger() or Ledger()
    news = store.events(set(names).difference(ledger.covers))
    if set(ledger.covers) <= set(names) and _all_follow(ledger, news.values()):
        return _taking_in(store, ledger, news)
    return _taking_in(store, Ledger(), store.events(names))


def _all_follow(ledger: Ledger, events: Iterable[Run | Decision]) -> bool:
    return not ledger.covers or all(
        event.position >= ((known := ledger.history(event.device)).sequence, known.at)
        and not (isinstance(event, Decision) and event.forgotten)
        for event in events
    )


def _taking_in(store: Store, ledger: Ledger, events: dict[str, Run | Decision]) -> Ledger:
    forgotten = [e.forgotten for e in events.values() if isinstance(e, Decision) and e.forgotten]
    histories = {history.device: history for history in ledger.histories}
    for event in sorted(events.values(), key=lambda event: event.position):
        history = histories.get(event.device) or History(device=event.device)
        if isinstance(event, Decision) and (rows := [r for r in event.accepted if r.run_id not in forgotten]):
            history = _after_accept(store, history, replace(event, accepted=rows))
        elif (
            isinstance(event, Run)
            and not (event.trial or event.after_nights)
            and event.run_id not in forgotten
        ):
            history = after_run(history, event, store.results(event.run_id))
        else:
            continue
        histories[event.device] = replace(history, sequence=event.position[0], at=event.position[1])
    return Ledger(
        covers=[*ledger.covers, *events],
        sequence=max([ledger.sequence, *(event.sequence for event in events.values())]),
        forgotten=[*ledger.forgotten, *forgotten],
        histories=[history for _, history in sorted(histories.items()) if history.last_runs],
    )
