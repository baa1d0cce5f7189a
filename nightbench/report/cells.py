"""Columns of plain text, which a page and a terminal both show, and the figures in them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from ..records import Result, Status

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Column:
    title: str
    cells: list[str]
    numeric: bool = True
    optional: bool = False  # a narrow terminal may drop it


def column_of(items: Iterable[_Item], title: str, cell: Callable[[_Item], object], **options: bool) -> Column:
    """A cell is blank where `cell` gives nothing."""
    return Column(title, [str(cell(item) or "") for item in items], **options)


def time_or_rate(result: Result) -> str:
    if result.status == Status.OK and result.value:
        return _rate(result.value, result.unit)
    return microseconds(result.time_us)


def _rate(value: float, unit: str | None) -> str:
    digits = f"{value:.2f}" if value >= 1 else significant(value)
    return f"{digits} {unit or ''}".rstrip()


def microseconds(time_us: float | None) -> str:
    return "" if time_us is None else f"{time_us:.2f}us"


def significant(value: float) -> str:
    """Three digits, and never an exponent."""
    exponent = int(f"{value:.2e}".partition("e")[2])
    return f"{value:.{max(0, 2 - exponent)}f}"


def factor(speed_up: float | None) -> str:
    return f"{significant(speed_up)}x" if speed_up else ""
