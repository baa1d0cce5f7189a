"""The latest results of one device model. The page, the dashboard and the terminal all show a `Snapshot`."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from ..analysis.history import ledger_of
from ..grouping import grouped
from ..records import Decision, Gap, GapKind, Judgement, Key, Result, Run, Verdict, part
from ..store.ledger import Finding, History, Level, Track
from ..store.store import Store
from . import changes


@dataclass(frozen=True)
class Snapshot:
    run: Run  # the latest
    results: Sequence[Result]  # each row's latest, in the catalog's order
    all_gaps: Sequence[Gap]
    earlier: Sequence[Run] = ()  # the other runs that those results come from, oldest first
    tracks: Sequence[Track] = ()
    accepted: Sequence[Decision] = ()  # since the run before

    @property
    def news(self) -> list[Result]:
        """The candidates that have newly moved, or whose baseline has. Worst first."""
        return [result for result in changes.moves(self.results) if not result.standing]

    @property
    def still_open(self) -> list[Result]:
        return [result for result in changes.moves(self.results) if result.standing]

    @property
    def machine_moved(self) -> list[Result]:
        return [result for result in self.tonight if result.verdict == Verdict.MACHINE_MOVED]

    @property
    def open(self) -> list[tuple[Track, list[Finding]]]:
        """Each loss from before the latest run with its steps, for each row and metric. Worst first."""
        losses = ((track, steps) for track in self.tracks for steps in losses_of(track))
        older = (loss for loss in losses if any(finding.since_run != self.run.run_id for finding in loss[1]))
        return sorted(older, key=lambda loss: -sum(finding.size for finding in loss[1]))

    @property
    def moved_baselines(self) -> dict[tuple[str, str, str], list[Track]]:
        """From before the latest run, by the run that found it, the baseline and the benchmark."""
        found: dict[tuple[str, str, str], list[Track]] = {}
        for track in self.tracks:
            for moved in (moved for moved in track.baseline_moves if moved.since_run != self.run.run_id):
                found.setdefault((moved.since_run or "", moved.impl, track.kernel), []).append(track)
        return found

    @property
    def gaps(self) -> list[Gap]:
        """What is gone, skipped or unchecked, and the lost baselines. Failures are among the results."""
        return [gap for gap in self.all_gaps if gap.kind != GapKind.FAILING and not gap.accepted_because]

    @property
    def known(self) -> list[Gap]:
        return [gap for gap in self.all_gaps if gap.accepted_because]

    @property
    def removed(self) -> list[Gap]:
        return [gap for gap in self.gaps if gap.kind == GapKind.GONE]

    @property
    def tonight(self) -> list[Result]:
        return [result for result in self.results if result.run_id == self.run.run_id]

    @property
    def unreadable(self) -> bool:
        """Whether the latest run's file of results is missing or damaged."""
        return not self.tonight and not self.run.problems


def losses_of(track: Track) -> list[list[Finding]]:
    """The steps that are still open: those in time, and then those in each other metric."""
    references: list[Track | Level] = [track, *track.levels]
    return [[step for step in (*each.steps, each.unproven) if step and step.size > 0] for each in references]


def snapshot_of(run: Run, results: Sequence[Result]) -> Snapshot:
    """One run alone, trial or not."""
    return Snapshot(run, results, run.gaps)


def latest_snapshots(store: Store) -> list[Snapshot]:
    """One for each device model. Trials and forgotten runs are left out."""
    ledger = ledger_of(store)
    return list(filter(None, (_latest(store, history, ledger.forgotten) for history in ledger.histories)))


def _latest(store: Store, history: History, forgotten: Collection[str]) -> Snapshot | None:
    ids = {*history.last_runs, *(row.run_id for row in history.shown)}
    runs = sorted(filter(None, map(store.run, ids)), key=lambda run: run.position)
    if not runs:
        return None
    complete = max((index for index, run in enumerate(runs) if run.defines_all_rows), default=0)
    catalog = dict.fromkeys(row.key for run in reversed(runs[complete:]) for row in run.catalog)
    found: dict[Key, list[Result]] = {}
    for run in reversed(runs):
        found = grouped(store.results(run.run_id), lambda result: result.key) | found
        if found.keys() >= catalog.keys():
            break
    results = _as_now([result for key in catalog for result in found.get(key, ())], history, forgotten)
    shown = {result.run_id for result in results}
    return Snapshot(
        runs[-1],
        results,
        [line.gap for line in history.coverage if line.gap],
        earlier=[run for run in runs[:-1] if run.run_id in shown],
        tracks=history.tracks,
        accepted=[*history.accepted_before, *history.accepted],
    )


def _as_now(results: Sequence[Result], history: History, forgotten: Collection[str]) -> list[Result]:
    """With what `accept` and `forget` have settled since they were judged."""
    accepted = {(t.key, t.impl, t.reference_run): t.accepted_because for t in history.tracks}
    known = {(line.key, line.impl): line.gap.accepted_because for line in history.coverage if line.gap}

    def now(result: Result) -> Result:
        result = replace(result, known=known.get((result.key, result.impl)))
        reason = accepted.get((result.key, result.impl, result.run_id))
        if changes.moves([result]) and (reason or {result.reference_run, result.since_run} & set(forgotten)):
            verdict = Verdict.ACCEPTED if reason else Verdict.NEW
            blank = part(Judgement(verdict=verdict, verdict_reason=reason), Judgement)
            blank |= {"metric_moves": [], "time_judgement": None}
            return replace(result, **blank, drift=None, reference_ratio=None)
        return result

    return list(map(now, results))
