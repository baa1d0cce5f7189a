"""What is worth a message: a wrong result, a new loss, an incomplete run, or something lost from sight."""

from collections.abc import Sequence

from ..records import FAILURES, Result, Role, Run, Status, Verdict
from . import changes, notes


def alerts_of(nights: Sequence[tuple[Run, Sequence[Result]]]) -> list[str]:
    """Those of each GPU model's run, which is named if there are several."""
    several = len(nights) > 1
    return [f"{run.device}: " * several + line for run, results in nights for line in alerts(run, results)]


def alerts(run: Run, results: Sequence[Result]) -> list[str]:
    """One line for each, the most urgent first."""
    candidates = [result for result in results if result.role == Role.CANDIDATE]
    failed = [result for result in candidates if result.status in FAILURES and not result.known]
    lines = [
        *(_failure(result) for result in failed if result.status == Status.WRONG),
        *changes.lines(list(filter(_is_a_new_loss, changes.moves(candidates)))),
        *(f"incomplete: {problem}" for problem in run.problems),
        *(_failure(result) for result in failed if result.status != Status.WRONG),
    ]
    if not lines and all(result.status == Status.SKIPPED for result in candidates):
        lines = ["incomplete: no candidate was timed"]
    return [*lines, *map(changes.gap_line, changes.alike(run.gaps)), *changes.restarts(candidates)]


def _is_a_new_loss(result: Result) -> bool:
    unexplained = result.verdict == Verdict.UNSURE and (result.slowdown or 0) > 0
    return result.newly_regressed or (unexplained and not result.standing)


def _failure(result: Result) -> str:
    return f"{result.status}: {result.kernel} {notes.row_name(result)} {result.impl}: {result.reason}"
