"""A run's attempts, set against history: its results, what to measure again, and its exit code."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from ..config.tables import Schedule
from ..grouping import grouped
from ..records import FAILURES, Attempt, GapKind, Key, Rematch, Result, Role, Run, Status
from ..store.ledger import History
from ..store.store import Store
from . import calendar
from .coverage import coverage_after
from .history import history_before, last_run, ledger_of, renamed, save_ledger, track_for, tracks_of
from .metric_verdicts import Departure, combine, departures
from .moves import Move, machine_move
from .observations import observations
from .reasons import Reasons, Stored
from .summary import add_ratio, by_row, summarise
from .verdicts import judge, judge_new

Suspect = Move | Departure


class Night:
    """The judged results of one run. Judge it again when more attempts or rematches have come in."""

    def __init__(
        self,
        run: Run,
        attempts: Sequence[Attempt],
        history: History,
        rematches: Sequence[Rematch] = (),
        stored: Stored = lambda _: (),
    ) -> None:
        self._history = history = renamed(history, run)
        places, rows = {row.key: place for place, row in enumerate(run.catalog)}, by_row(attempts)
        ordered = sorted(rows, key=lambda key: places.get(key, len(places)))
        self.results = [result for key in ordered for result in summarise(run, rows[key])]
        self.run = self._with_gaps(run)

        tracks, seen, moves = tracks_of(history), list(observations(run, self.results)), []
        by_candidate = grouped(tracks.values(), lambda track: (track.key, track.impl))
        for each in seen:
            if track := track_for(tracks, each):
                moves.append(Move(track, each, len(seen), rows[each.result.key]))
                if each.result.ratio and not moves[-1].new_card:
                    add_ratio(each.result, rows[each.result.key], moves[-1].ratio_noise.own)
            else:
                judge_new(each, by_candidate.get(each.track_key[:2], ()))
        apparent = _machine_moves(run, moves, in_doubt=())
        self._worth_a_rerun = {move.track.key for move in moves if move.worth_a_rerun(apparent[move])}
        suspects = {move for move in moves if move.is_suspect(apparent[move])}
        # With no quiet night on this card, by this method, to compare with, only a rematch can tell.
        due = (move for move in moves if move in suspects or (run.rerun_times and not move.quiet_nights))
        others = departures(moves)
        named: list[Suspect] = [*sorted(due, key=lambda move: -max(move.ours, move.ratio))]
        named += [d for own in others.values() for d in own if d.is_suspect]
        self.suspects = [suspect for suspect in named if suspect.pins_differ]
        self._worth_a_rerun |= {d.track.key for own in others.values() for d in own if d.worth_a_rerun}

        found = {(r.key, r.impl, r.metric, r.reference_run): r for r in rematches}
        self.rematches = {
            m: found.get((m.track.key, m.track.impl, m.metric, m.track.reference_run)) for m in self.suspects
        }
        in_doubt = {m for m, r in self.rematches.items() if not r or r.moved or r.slowdown is None}
        reasons = Reasons(self.results, stored)
        machine = _machine_moves(run, moves, in_doubt)
        for move in moves:
            judge(move, self.rematches.get(move), machine[move], suspect=move in suspects)
            result = move.seen.result
            result.metric_moves = [
                each for d in others[move] for each in d.judged(self.rematches.get(d), history.tracks)
            ]
            reasons.add(result, move.baseline)
            combine(result)

    @property
    def to_bisect(self) -> dict[Suspect, Rematch]:
        """The proven regressions that have not been searched."""
        return {move: r for move, r in self.rematches.items() if r and r.loss > 0 and not r.bisect_note}

    def rerun_reasons(self) -> dict[Key, str]:
        reasons, below = {}, self.run.rerun_below or 0
        across_devices = {result.key for result in self.results if result.on_cpu and result.device_uuid}
        for result in self.results:
            if result.past_limit:
                reasons[result.key] = "past the physical limit"
            elif result.ratio and result.ratio < below and result.key not in across_devices:
                reasons[result.key] = f"below {below:g}"
            elif result.verdict and result.key in self._worth_a_rerun:
                reasons[result.key] = "differs from its history"
            elif result.verdict and result.disturbed and result.device_uuid:  # The card may be quieter later.
                reasons[result.key] = "disturbed"
        return reasons

    def finish(self, store: Store, schedule: Schedule) -> Run:
        """Store the run as finished."""
        run = (
            self.run if self.run.imported_from else replace(self.run, sequence=ledger_of(store).sequence + 1)
        )
        if schedule.cron and not run.trial:
            run.next_due = calendar.due_after_run(schedule.cron, schedule.timezone, run.started_at)
            # Counted from what the last run expected, since the schedule may have been another then, or none.
            previous = last_run(store, self._history)
            if previous and previous.next_due:
                run.missed = calendar.missed(
                    schedule.cron, schedule.timezone, previous.next_due, run.started_at
                )
        store.finish(run, [replace(result, sequence=run.sequence) for result in self.results])
        save_ledger(store)
        return run

    def _with_gaps(self, run: Run) -> Run:
        """Mark the results that are unchecked or known to fail, and give the run with its new gaps."""
        coverage = coverage_after(self._history.coverage, run, self.results)
        gaps = {(line.key, line.impl): line.gap for line in coverage if line.gap}
        for result in self.results:
            if gap := gaps.get((result.key, result.impl)):
                result.lost_check, result.known = gap.kind == GapKind.UNCHECKED, gap.accepted_because
        new = (gap for gap in gaps.values() if gap.since_run == run.run_id and gap.kind != GapKind.FAILING)
        return replace(run, gaps=list(new))


def _machine_moves(run: Run, moves: Sequence[Move], in_doubt: Collection[Suspect]) -> dict[Move, float]:
    """For each, the move of the host that measured it. One host of a fleet may slow down alone."""
    found: dict[Move, float] = {}
    for on_host in grouped(moves, lambda move: run.share_of(move.track.key).queue).values():
        witnesses = [move for move in on_host if move not in in_doubt]
        found |= dict.fromkeys(on_host, machine_move(on_host, witnesses))
    return found


def judge_stored(store: Store, run: Run, attempts: Sequence[Attempt]) -> Night:
    return Night(run, attempts, history_before(store, run), store.rematches(run.run_id), store.results)


def worst(codes: Collection[int]) -> int:
    return 1 if 1 in codes else max(codes)


def exit_code(run: Run, results: Sequence[Result]) -> int:
    candidates = [result for result in results if result.role == Role.CANDIDATE]
    news = [result for result in candidates if not result.known]
    if any(r.status == Status.WRONG for r in news) or any(r.newly_regressed for r in candidates):
        return 1
    nothing_ran = all(result.status == Status.SKIPPED for result in candidates)
    return 3 if run.problems or nothing_ran or any(r.status in FAILURES or r.lost_check for r in news) else 0
