"""The latest results of one device model. The page, the dashboard and the terminal all show a `Snapshot`."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..records import Finding, Key, Result, Row, Run, Track
from ..store.history import History
from ..store.store import Store
from . import changes
from .tables import grouped


@dataclass(frozen=True)
class Snapshot:
    """`Snapshot(run, results)` shows one run alone, trial or not."""

    run: Run  # the latest
    results: Sequence[Result]  # each row's latest, in the catalog's order
    earlier: Sequence[Run] = ()  # the other runs that those results come from, oldest first
    removed: Sequence[Row] = ()  # the last night defined them, and this run does not
    also_open: Sequence[tuple[Track, Finding]] = ()  # regressions that no result's verdict names
    accepted: Sequence[changes.Acceptance] = ()  # since the run before

    @property
    def news(self) -> list[Result]:
        """The candidates whose ratio has newly moved."""
        return [result for result in changes.moves(self.results) if not result.standing]

    @property
    def still_open(self) -> list[Result]:
        return [result for result in changes.moves(self.results) if result.standing]

    @property
    def tonight(self) -> list[Result]:
        return [result for result in self.results if result.run_id == self.run.run_id]

    @property
    def unreadable(self) -> bool:
        """Whether the latest run's file of results is missing or damaged."""
        return not self.tonight and not self.run.problems


def latest_snapshot(store: Store, device: str, runs: Sequence[Run] = ()) -> Snapshot | None:
    """Trials are left out. The ledgers say which runs to read; where they are lost, `runs` are read."""
    history = History.of(store, device)
    runs, tracks = history.runs(store) or runs, list(history.tracks.values())
    if not runs:
        return None
    *before, last = runs
    complete = max((index for index, run in enumerate(runs) if run.defines_all_rows), default=0)
    catalog = dict.fromkeys(row.key for run in reversed(runs[complete:]) for row in run.catalog)
    found: dict[Key, list[Result]] = {}
    for run in reversed(runs):
        found = grouped(store.results(run.run_id), lambda result: result.key) | found
        if found.keys() >= catalog.keys():
            break
    results = [result for key in catalog for result in found.get(key, ())]
    shown = {result.run_id for result in results}
    # No benchmark ever defined an import's rows, so they cannot be removed.
    nights = [run for run in before if not run.imported_from]
    return Snapshot(
        last,
        changes.with_acceptances(results, tracks),
        earlier=[run for run in before if run.run_id in shown],
        removed=[row for run in nights[-1:] for row in run.catalog if row.key not in catalog],
        also_open=changes.unmentioned_regressions(results, tracks),
        accepted=changes.acceptances(tracks, since=before[-1].started_at if before else None),
    )
