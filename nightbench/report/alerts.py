"""What is worth waking someone for: a new regression, a wrong result, an incomplete run."""

from collections.abc import Sequence

from ..records import FAILURES, Result, Role, Run, Status
from . import changes, notes


def alerts(run: Run, results: Sequence[Result]) -> list[str]:
    """One line for each, and none exactly when the run's exit code is 0."""
    candidates = [result for result in results if result.role == Role.CANDIDATE]
    lines = [
        *(_line("wrong", r, r.reason) for r in candidates if r.status == Status.WRONG),
        *(_line("regressed", r, changes.describe(r)) for r in candidates if r.newly_regressed),
        *(f"incomplete: {problem}" for problem in run.problems),
        *(
            _line(r.status, r, r.reason)
            for r in candidates
            if r.status in FAILURES and r.status != Status.WRONG
        ),
    ]
    timed = any(result.status == Status.OK for result in candidates)
    return lines if lines or timed else ["incomplete: no candidate was timed"]


def _line(what: str, result: Result, why: str | None) -> str:
    return f"{what}: {result.kernel} {notes.row_name(result)} {result.impl}: {why}"
