"""What each night hands on to the next, so that neither judging nor the page reads all of history."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from ..records import Key, Ledger, Result, Row, Run, Shown, Track, part
from .store import Store

# Hosts that overlap each write a ledger without the other's news, and a file may be damaged.
_MERGED = 5
_TRACKS_KEPT = timedelta(days=400)


class History:
    """The latest ledgers of one device model, as of some moment."""

    def __init__(self, ledgers: Sequence[Ledger] = ()) -> None:
        self._ledgers = ledgers  # oldest first
        tracks = sorted((track for ledger in ledgers for track in ledger.tracks), key=lambda t: t.as_of)
        self.tracks = {track.track_key: track for track in tracks}

    @classmethod
    def of(cls, store: Store, device: str, before: datetime | None = None) -> "History":
        return cls(store.ledgers(device, before, _MERGED))

    @classmethod
    def before(cls, store: Store, run: Run) -> "History":
        """An import takes its place by its date. Any other run follows all that has finished."""
        return cls.of(store, run.device, run.started_at if run.imported_from else None)

    def runs(self, store: Store) -> list[Run]:
        """The last few runs, and each one that holds a row's latest result. Oldest first."""
        ids = {shown.run_id for ledger in self._ledgers for shown in ledger.shown}
        ids |= {ledger.run_id for ledger in self._ledgers if ledger.run_id}
        return sorted(filter(None, map(store.run, sorted(ids))), key=lambda run: run.started_at)

    def last_run(self, store: Store) -> Run | None:
        ids = (ledger.run_id for ledger in reversed(self._ledgers) if ledger.run_id)
        return next(filter(None, map(store.run, ids)), None)

    def after(self, run: Run, results: Iterable[Result], tracks: Iterable[Track]) -> Ledger:
        # A run that began later has seen later commits, and this one must not undo what it found.
        news = (t for t in tracks if self.tracks.get(t.track_key, t).latest_start <= run.started_at)
        ledger = self.amended(run.device, run.started_at if run.imported_from else datetime.now(UTC), news)
        tonight = (Shown(**part(result, Row), run_id=run.run_id) for result in results)
        shown = _latest_of([*ledger.shown, *tonight])
        kept = {row.key for row in run.catalog} if run.defines_all_rows else shown.keys()
        ledger.run_id, ledger.shown = run.run_id, [row for key, row in shown.items() if key in kept]
        return ledger

    def amended(self, device: str, at: datetime, tracks: Iterable[Track]) -> Ledger:
        merged = self.tracks | {track.track_key: replace(track, as_of=at) for track in tracks}
        return Ledger(
            device=device,
            at=at,
            tracks=[track for track in merged.values() if at - track.as_of < _TRACKS_KEPT],
            shown=list(_latest_of(row for ledger in self._ledgers for row in ledger.shown).values()),
        )


def _latest_of(rows: Iterable[Shown]) -> dict[Key, Shown]:
    return {row.key: row for row in sorted(rows, key=lambda row: row.run_id)}
