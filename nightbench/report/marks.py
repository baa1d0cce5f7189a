"""The marks that a reader must see before believing a row's figures."""

from collections.abc import Iterable

from ..records import IMPORTED, REPORTED, SELF_TIMED, Result, Role, Status
from .cells import Column


def external_timer(result: Result) -> str | None:
    """Whether it is imported or self-timed. None if nightbench took the figure."""
    return result.timer if result.timer in REPORTED else None


def is_unchecked(result: Result) -> bool:
    """Imported and self-timed rows are never checked, which their own labels say."""
    due = result.role == Role.CANDIDATE and result.status == Status.OK and not external_timer(result)
    return due and not result.checked_against


def warning_marks(*results: Result) -> list[str]:
    """Why the times of one row may not be what they seem."""
    measured = [result for result in results if result.status == Status.OK]
    found = {
        IMPORTED: any(result.timer == IMPORTED for result in results),
        SELF_TIMED: any(result.timer == SELF_TIMED for result in results),
        "unchecked": any(map(is_unchecked, measured)),
        "disturbed": any(result.disturbed for result in measured),
        "past limit": any(result.past_limit for result in measured),
    }
    return [mark for mark, applies in found.items() if applies]


def bound_marks(result: Result) -> list[str]:
    """What limits the call, where it is not the card's memory or arithmetic."""
    found = {"in L2": result.cache_assisted, "host-bound": result.host_bound}
    return [mark for mark, applies in found.items() if applies]


def marks_column(rows: Iterable[Iterable[Result]]) -> list[Column]:
    """Empty if no row has a mark."""
    cells = [", ".join(warning_marks(*row)) for row in rows]
    return [Column("marks", cells, numeric=False)] if any(cells) else []
