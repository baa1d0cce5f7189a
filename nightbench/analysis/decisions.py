"""Stores what a person decides: `accept` and `forget`."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime

from ..errors import UsageError
from ..records import Accepted, Decision, Role, Row, Run, Status, part
from ..store.ledger import History
from ..store.store import Store
from .history import ledger_of, save_ledger


def accept(store: Store, run: Run | None, reason: str, wanted: Callable[[Row], bool]) -> list[Decision]:
    """Accept the wanted rows of one run or, with none given, each row's latest state on every device."""
    ledger, decisions = ledger_of(store), []
    if run and (run.trial or run.run_id in ledger.forgotten):
        what = "is a trial" if run.trial else "was forgotten"
        raise UsageError(f"run {run.run_id} {what}, and only a run that is part of history can be accepted")
    for history in [ledger.history(run.device)] if run else ledger.histories:
        if rows := [row for row in _acceptable(store, history, run) if wanted(row)]:
            decisions.append(_decide(store, history.device, reason, accepted=rows))
    return decisions


def forget(store: Store, run: Run, reason: str) -> None:
    if run.run_id in ledger_of(store).forgotten:
        raise UsageError(f"run {run.run_id} has been forgotten already")
    _decide(store, run.device, reason, accepted=[], forgotten=run.run_id)


def _acceptable(store: Store, history: History, run: Run | None) -> Iterator[Accepted]:
    latest = {row.key: row.run_id for row in history.shown}
    timed = set()
    for run_id in [run.run_id] if run else dict.fromkeys(latest.values()):
        for result in store.results(run_id):
            if (
                result.role == Role.CANDIDATE
                and result.status == Status.OK
                and (run or latest.get(result.key) == run_id)
            ):
                timed.add((result.key, result.impl))
                yield Accepted(**part(result, Row), impl=result.impl, run_id=run_id)
    for line in history.coverage:
        in_run = not run or latest.get(line.key, history.last_runs[-1]) == run.run_id
        if line.gap and not line.gap.accepted_because and in_run and (line.key, line.impl) not in timed:
            yield Accepted(**part(line, Row), impl=line.impl)


def _decide(
    store: Store, device: str, reason: str, accepted: list[Accepted], forgotten: str | None = None
) -> Decision:
    decision = Decision(
        device=device,
        sequence=ledger_of(store).sequence + 1,
        at=datetime.now(UTC),
        reason=reason,
        accepted=accepted,
        forgotten=forgotten,
    )
    store.add_decision(decision)
    save_ledger(store)
    return decision
