"""A run's attempts, set against history: its results, the rows to measure again, and its exit code."""

from collections.abc import Sequence

from ..config import Schedule
from ..records import FAILURES, Attempt, Key, Result, Role, Run, Status, Track
from ..store.history import History
from ..store.store import Store
from . import calendar, tracking
from .moves import machine_drift_of, moves_of
from .observations import observations
from .summary import by_row, summarise
from .verdicts import judge


class Night:
    """The judged results of one run, and the tracks as it leaves them. `history` stays as it is."""

    def __init__(self, run: Run, attempts: Sequence[Attempt], history: History) -> None:
        self.run, self.history = run, history
        places = {row.key: place for place, row in enumerate(run.catalog)}
        rows = sorted(by_row(attempts).values(), key=lambda row: places.get(row[0].key, len(places)))
        summaries = [summarise(run, row) for row in rows]
        self.results = [result for results in summaries for result in results]
        seen = [
            s for results, row in zip(summaries, rows, strict=True) for s in observations(run, results, row)
        ]
        tracks = [tracking.copy_of(history.tracks.get(s.track_key) or tracking.new_track(s)) for s in seen]
        moves = [
            moves_of(track, observation, len(seen)) for track, observation in zip(tracks, seen, strict=True)
        ]
        machine = machine_drift_of([move for each in moves for move in each[:1]])
        self.judged: list[tuple[Result, Track]] = []
        self._suspicious: set[Key] = set()
        for track, observation, each in zip(tracks, seen, moves, strict=True):
            if each and each[0].suspicious:
                self._suspicious.add(observation.result.key)
            judge(track, observation, each, machine)
            self.judged.append((observation.result, track))

    def rerun_reasons(self) -> dict[Key, str]:
        reasons, below = {}, self.run.rerun_below or 0
        for result in self.results:
            if result.past_limit:
                reasons[result.key] = "past the physical limit"
            elif result.ratio and result.ratio < below:
                reasons[result.key] = f"below {below:g}"
            elif result.verdict and result.key in self._suspicious:
                reasons[result.key] = "differs from its history"
            elif result.verdict and result.disturbed and result.device_uuid:  # The card may be quieter later.
                reasons[result.key] = "disturbed"
        return reasons

    @property
    def newly_regressed(self) -> list[tuple[Result, Track]]:
        return [(result, track) for result, track in self.judged if result.newly_regressed]

    def finish(self, store: Store, schedule: Schedule) -> None:
        """Store the run as finished."""
        run = self.run
        if schedule.cron and not run.trial:
            run.next_due = calendar.due_after_run(schedule.cron, schedule.timezone, run.started_at)
            # Counted from what the last run expected, since the schedule may have been another then, or none.
            if (previous := self.history.last_run(store)) and previous.next_due:
                run.missed = calendar.missed(
                    schedule.cron, schedule.timezone, previous.next_due, run.started_at
                )
        ledger = self.history.after(run, self.results, [track for _, track in self.judged])
        store.finish(run, self.results, None if run.trial else ledger)


def finish(store: Store, run: Run, attempts: Sequence[Attempt], schedule: Schedule) -> None:
    Night(run, attempts, History.before(store, run)).finish(store, schedule)


def exit_code(run: Run, results: Sequence[Result]) -> int:
    candidates = [result for result in results if result.role == Role.CANDIDATE]
    if any(result.status == Status.WRONG or result.newly_regressed for result in candidates):
        return 1
    statuses = {result.status for result in candidates}
    return 3 if run.problems or Status.OK not in statuses or statuses.intersection(FAILURES) else 0
