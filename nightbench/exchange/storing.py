"""Stores imported runs, each at most once."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from ..analysis.night import judge_stored
from ..config.tables import Schedule
from ..errors import UsageError
from ..records import Attempt, Row, Run
from ..store.store import Store
from .runs import ImportedRun


def store_new(store: Store, found: Sequence[ImportedRun]) -> list[tuple[ImportedRun, Run | None]]:
    """Each import, with the stored run that it repeats if it does. A conflict stores nothing."""
    stored = store.runs()
    known, pending = list(stored), dict[str, list[Attempt]]()
    outcomes = []
    for imported in found:
        duplicate = _duplicate(imported, known, lambda run_id: pending.get(run_id) or store.attempts(run_id))
        outcomes.append((imported, duplicate))
        if duplicate is None:
            imported.run.run_id = store.id_for(imported.run.started_at, imported.run.run_id[-6:])
            _refuse_leftovers(store, imported)
            known.append(imported.run)
            pending[imported.run.run_id] = imported.attempts
    for imported, duplicate in outcomes:
        if duplicate is None:
            _store(store, imported, stored)
            stored.append(imported.run)
    return outcomes


def _duplicate(
    imported: ImportedRun, known: Sequence[Run], attempts_of: Callable[[str], list[Attempt]]
) -> Run | None:
    new, parsed = imported.run, imported.parsed
    for run in known:
        if run.run_id == parsed.run_id:  # the run that this page was rendered from
            return run
        same_moment = _second(run) == _second(new)
        # A file that dates itself may repeat another day's numbers. One that is dated by a flag may not.
        same_numbers = run.run_id[-6:] == new.run_id[-6:] and (same_moment or not parsed.date)
        if not run.imported_from or not (same_moment or same_numbers):
            continue
        differences = {
            "date": not same_moment,
            "device": run.device.casefold() != new.device.casefold(),
            "unit, candidate or memory": not _figures(imported.attempts) <= _figures(attempts_of(run.run_id)),
        }
        if not any(differences.values()):
            return run
        if same_numbers:
            raise UsageError(
                f"{parsed.place.file} has the numbers of run {run.run_id}, from {run.imported_from}, "
                f"with another {' and '.join(name for name, differs in differences.items() if differs)}. "
                f"To replace that run, first take it out with `nightbench forget {run.run_id} --reason TEXT`"
            )
    return None


def _refuse_leftovers(store: Store, imported: ImportedRun) -> None:
    """Files are written once, so those of a half-deleted run would stand in for the new ones."""
    run_id = imported.run.run_id
    left = [name for folder in ("rows", "attempts") if store.place.file(name := f"{folder}/{run_id}.parquet")]
    if left and _figures(store.attempts(run_id)) != _figures(imported.attempts):
        raise UsageError(
            f"{store} still holds {' and '.join(left)} from an earlier import; delete that first"
        )


def _second(run: Run) -> datetime:
    return run.started_at.replace(microsecond=0)


def _figures(attempts: Sequence[Attempt]) -> set[tuple[object, ...]]:
    return {
        (attempt.config.casefold(), each.impl.casefold(), each.role, figure)
        for attempt in attempts
        for each in attempt.measurements
        for figure in ((*each.samples_us, each.value, each.unit), each.peak_bytes)
        if figure
    }


def _store(store: Store, imported: ImportedRun, stored: Sequence[Run]) -> None:
    run, attempts = imported.run, [replace(each, run_id=imported.run.run_id) for each in imported.attempts]
    nights = sorted(
        (other for other in stored if other.device == run.device and not other.trial),
        key=lambda other: other.started_at,
    )
    earlier = [other for other in nights if _second(other) <= run.started_at]
    if earlier:  # Captures that share a date keep the order in which they came.
        run.started_at = max(run.started_at, earlier[-1].started_at + timedelta(microseconds=1))
        run.sequence = earlier[-1].sequence
    if len(earlier) < len(nights) and not run.trial:
        warnings.warn(
            f"{run.imported_from} ({run.started_at:%Y-%m-%d}) is older than run {nights[-1].run_id} on "
            f"{run.device}; the later runs are not judged again",
            stacklevel=1,
        )
    # A file may hold only some of the rows, so it removes none from the page.
    rows = [*(earlier[-1].catalog if earlier else ()), *attempts]
    run.catalog = [*{r.key: Row(kernel=r.kernel, config=r.config, mode=r.mode) for r in rows}.values()]
    store.close(run.run_id)  # An import that was interrupted may have left its attempts.
    store.add_attempts(run.run_id, attempts)
    judge_stored(store, run, attempts).finish(store, Schedule())
    store.close(run.run_id)
