"""Numbers as people and spreadsheets write them."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal

from ..units import Unit, unit_named
from .parsed import FileLine

_NUMBER = re.compile(r"([+-]?[.,]?\d[\d.,]*)(e[+-]?\d{1,2})?\s*([^\W\d][\w/ ]*)?", re.IGNORECASE)
_GROUPING = re.compile(r"(?<=\d)[\s'\N{RIGHT SINGLE QUOTATION MARK}](?=\d{3}(?!\d))")
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_NOTHING = re.compile(
    r"[-\N{EN DASH}\N{EM DASH}]*|([+-]?(nan|inf))\s*\w*|none|null|#?n/?a|<na>", re.IGNORECASE
)


def is_nothing(cell: str) -> bool:
    return bool(_NOTHING.fullmatch(cell))


def is_number(cell: str) -> bool:
    """With a unit or without."""
    match = _match(cell)
    return bool(match and (not match[3] or unit_named(match[3])))


def unit_of(cell: str) -> Unit | None:
    match = _match(cell)
    return unit_named(match[3]) if match and match[3] else None


class Numbers:
    """Reads the cells of one table. Whether 1,234 has a decimal comma is told from its other cells."""

    def __init__(self, cells: Iterable[str]) -> None:
        self._marks = {
            _decimal_mark(match[1]) for match in map(_match, filter(is_number, cells)) if match
        } - {None}

    def read(self, cell: str, place: FileLine) -> Decimal:
        match = _match(cell)
        if not match or not is_number(cell):
            raise place.error(f"{cell!r} is not a number, or has an unknown unit")
        digits = match[1]
        mark = _decimal_mark(digits) or "."
        if _EITHER_WAY.fullmatch(digits):
            if len(self._marks) > 1 or (not self._marks and "," in digits):
                raise place.error(
                    f"{cell!r} may have a decimal mark or a thousands separator, and its table does not show "
                    "which; write its numbers with a decimal point and no separator"
                )
            mark = "," if "," in self._marks else "."
        separator = "," if mark == "." else "."
        if not re.fullmatch(rf"[+-]?(\d*|\d{{1,3}}([{separator}]\d{{3}})+)([{mark}]\d*)?", digits):
            raise place.error(f"{cell!r} is not a number")
        return Decimal(digits.replace(separator, "").replace(mark, ".") + (match[2] or ""))

    def parameter(self, cell: str, place: FileLine) -> object:
        if not is_number(cell) or unit_of(cell):
            return cell
        number = self.read(cell, place)
        return int(number) if number == number.to_integral_value() else float(number)


def _match(cell: str) -> re.Match[str] | None:
    return _NUMBER.fullmatch(_GROUPING.sub("", unicodedata.normalize("NFKC", cell)))


def _decimal_mark(digits: str) -> str | None:
    """The one that these digits prove, if any."""
    marks = re.sub(r"[^.,]", "", digits)
    # Between two marks stand three digits, and not so in a version such as 0.1.0.
    if not marks or _EITHER_WAY.fullmatch(digits) or re.search(r"[.,](\d{0,2}|\d{4,})[.,]", digits):
        return None
    return marks[-1] if marks.count(marks[-1]) == 1 else {".": ",", ",": "."}[marks[-1]]
