"""Notices what can no longer be seen: a check, a baseline, a candidate or a whole row."""

import re
from collections.abc import Sequence
from dataclasses import replace

from ..records import FAILURES, REPORTED, Gap, GapKind, Key, Result, Role, Row, Run, Status, part
from ..store.ledger import Coverage

_FIGURES = re.compile(r"[-+]?\b(\d[\w.+-]*|nan|inf)\b")


def coverage_after(before: Sequence[Coverage], run: Run, results: Sequence[Result]) -> list[Coverage]:
    """An import is no evidence of what the benchmarks define."""
    if run.imported_from:
        return list(before)
    rows: dict[Key, dict[str, Result]] = {}
    lines = {(line.key, line.impl): line for line in before}
    # A row that failed for one of the run's own problems, such as a dead host, was never tried.
    for result in (r for r in results if r.role != Role.YARDSTICK and r.reason not in run.problems):
        rows.setdefault(result.key, {})[result.impl] = result
        known = lines.get((result.key, result.impl)) or Coverage(
            **part(result, Row), impl=result.impl, role=result.role
        )
        lines[result.key, result.impl] = replace(known, role=result.role)
    gone = run.gone_among(key for key, _ in lines)
    return [
        _seen(line, rows.get(line.key, {}), run) if line.key in rows or line.key in gone else line
        for line in lines.values()
    ]


def accept_gap(line: Coverage, reason: str) -> Coverage:
    """A failure stays listed, as known. What is merely absent is no longer expected."""
    gap = line.gap if line.gap and line.gap.kind in (GapKind.FAILING, GapKind.UNCHECKED) else None
    return replace(line, ran=bool(gap), checked=False, gap=gap and replace(gap, accepted_because=reason))


def _seen(line: Coverage, row: dict[str, Result], run: Run) -> Coverage:
    result = row.get(line.impl)
    if line.role == Role.BASELINE and not any(r.role == Role.CANDIDATE and r.cost for r in row.values()):
        return line  # With no candidate beside it, it may never have been tried.
    gap = None
    if found := _missing(line, result, list(row.values())):
        gap = Gap(**part(line, Row), impl=line.impl, kind=found[0], reason=found[1], since_run=run.run_id)
        gap.good_run = line.good_run
        if line.gap and _essence(line.gap) == _essence(gap):
            gap = replace(line.gap, reason=gap.reason)
    tried = (Status.OK, *FAILURES) if line.role == Role.CANDIDATE else (Status.OK,)
    ran, checked = bool(result and result.status in tried), bool(result and result.checked_against)
    good_run = run.run_id if ran and not gap else line.good_run
    return replace(line, ran=line.ran or ran, checked=line.checked or checked, good_run=good_run, gap=gap)


def _missing(line: Coverage, result: Result | None, row: Sequence[Result]) -> tuple[GapKind, str] | None:
    if result and result.status == Status.OK:
        broken = [r for r in row if r.role == Role.BASELINE and r.status in FAILURES]
        due = line.role == Role.CANDIDATE and result.timer not in REPORTED and (line.checked or broken)
        why = f"{broken[0].impl} ended in {broken[0].status}" if broken else "nothing gives the right answer"
        return (GapKind.UNCHECKED, why) if due and not result.checked_against else None
    why = f"{result.status}: {result.reason}" if result else "the benchmarks no longer define it"
    if line.role == Role.BASELINE:
        return (GapKind.BASELINE_LOST, why) if line.ran else None
    if result and result.status in FAILURES:
        return GapKind.FAILING, why
    return (GapKind.SKIPPED if result else GapKind.GONE, why) if line.ran else None


def _essence(gap: Gap) -> tuple[GapKind, str]:
    """A failure is news again when its words change. Its figures vary with each night's fresh inputs."""
    return gap.kind, _FIGURES.sub("", gap.reason) if gap.kind == GapKind.FAILING else ""
