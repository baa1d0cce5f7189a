"""Checks our reading of a row against the file's own speed-up, which is not stored."""

import re
from collections.abc import Sequence
from decimal import Decimal

from ..records import Measurement, Role
from ..reported.names import mode_in
from .parsed import TextRow

_RATIO = re.compile(r"(\d+(?:[.,]\d+)?) ?[x\N{MULTIPLICATION SIGN}]?", re.IGNORECASE)
_SLACK = 0.1  # The file's ratio may be a median of paired ratios.
_HAS_DIRECTION = re.compile(r".*speed[-_ ]?up.*|(baseline|ref\w*) ?/.*", re.IGNORECASE)


def check_column(line: TextRow, title: str, cell: str, row: Sequence[Measurement], *, is_sure: bool) -> None:
    """`is_sure` says that the roles are beyond doubt, as on our own pages."""
    stated = _ratio(cell)
    rows = [[m for m in row if mode_in(m.impl) == mode_in(title)], row] if mode_in(title) else [row]
    ours, theirs = (
        [cost for each in next(filter(None, rows), ()) if each.role == role for cost in each.costs]
        for role in (Role.CANDIDATE, Role.BASELINE)
    )
    if not (stated and ours and theirs):
        return
    quotients = [their / our for our in ours for their in theirs]
    stored = min(theirs) / ours[0]
    differs = f"the file's ratio is {cell}, but its figures give {stored:.3f}"
    inverses = [] if _HAS_DIRECTION.fullmatch(title) else [1 / quotient for quotient in quotients]
    if not is_sure and not _agrees(stated, quotients + inverses, line):
        roles = ", ".join(f"{each.impl} ({each.role})" for each in row)
        raise line.place.error(f"{differs}, read as {roles}; check the roles, the units and the figures")
    if len(ours) == 1 and not inverses and not _agrees(stated, [stored], line):
        line.place.warn(f"{differs} against the fastest baseline, which is stored")


def check_lines(line: TextRow, row: Sequence[Measurement]) -> None:
    """Where each implementation has a speed-up, all are over one time, which need not be listed."""
    costs = {each.impl: each.costs[0] for each in row if each.costs}
    stated = {impl: ratio for impl in costs if (ratio := _ratio(line.speedups.get(impl, "")))}
    for impl, ratio in stated.items():
        implied = [float(stated[other]) * costs[other] for other in stated if other != impl]
        references = implied or [*costs.values()]
        if len(costs) > 1 and not _agrees(ratio, [each / costs[impl] for each in references], line):
            raise line.place.error(
                f"the file gives {impl} a speed-up of {ratio}, which the figures of this row contradict"
            )


def _ratio(cell: str) -> Decimal | None:
    found = _RATIO.fullmatch(cell)
    return Decimal(found[1].replace(",", ".")) if found else None


def _agrees(stated: Decimal, quotients: Sequence[float], line: TextRow) -> bool:
    figures = [Decimal(found.replace(",", ".")) for found in re.findall(r"\b0[.,]\d+", " ".join(line.cells))]
    rounding = 2 * max((_rounding(figure) for figure in figures if figure and figure != stated), default=0)
    slack = _SLACK + _rounding(stated) + rounding
    return any(abs(quotient / float(stated) - 1) <= slack for quotient in quotients)


def _rounding(number: Decimal) -> float:
    """Half of its last digit, as a share of it."""
    return 0.5 * 10.0 ** int(number.as_tuple().exponent) / float(number)
