"""Turns a table's cells into measurements."""

import json
import re
import warnings
from collections.abc import Sequence
from decimal import Decimal

from ..records import IMPORTED, Attempt, Measurement, Role, Status
from ..units import Unit
from .columns import STATUSES, ResultColumn, columns_of
from .numbers import Numbers, is_nothing, is_number, unit_of
from .options import ImportOptions, words_of
from .parsed import FileLine, TextRow, TextTable

_SUMMARY = re.compile(r"((grand )?total|sum|average|(geo(metric)? ?)?mean):?", re.I)
_MARKS = ("unchecked", "disturbed", "past limit")
_RATIO_SLACK = 0.1  # The file's ratio may be a median of paired ratios, and its times are rounded.
_LARGEST = 2**62


class TableResults:
    """The attempts that one table holds."""

    def __init__(self, table: TextTable, alike: Sequence[TextTable], options: ImportOptions) -> None:
        self.table, self._options = table, options
        self._columns = columns = columns_of(table, alike, options)
        self.rows: list[tuple[FileLine, Attempt]] = []
        self.kinds: set[str] = set()  # of its units
        self.written: list[str] = []  # its numbers, whatever the spelling and the flags
        self._numbers = Numbers(cell for line in table.lines for cell in line.cells if is_number(cell))
        self._has_units = any(unit_of(cell) for impl in columns.impls for cell in table.column(impl.index))
        self._given_unit: Unit | None = None
        words = set(words_of(table.name))
        backward = words & {"bwd", "backward"} and not words & {"fwd", "forward"}
        self._mode = table.mode or ("bwd" if backward else "fwd")
        for line in table.lines:
            if _SUMMARY.fullmatch(name := line.cells[[*columns.params, columns.label or 0][0]]):
                warnings.warn(f"{line.place}: the row {name!r} is left out, as a summary", stacklevel=1)
            else:
                self.rows.append((line.place, self._attempt(line)))

    def _attempt(self, line: TextRow) -> Attempt:
        titles, columns = self.table.header.cells, self._columns
        cells = dict(zip(map(str.casefold, titles), line.cells, strict=False))
        params = {titles[index]: self._parameter(line.cells[index], line.place) for index in columns.params}
        named = ",".join(f"{name}={value}" for name, value in params.items())
        label = named or line.cells[columns.label or 0]
        if not label:
            raise line.place.error("the row's config is blank")
        measurements = [self._measurement(impl, line, label) for impl in columns.impls]
        if len({each.unit for each in measurements if each.status == Status.OK}) > 1:
            raise line.place.error("the units of this row cannot be compared")
        for each in measurements:
            title = "path" if each.role == Role.CANDIDATE else f"{each.impl.casefold()} path"
            each.path = cells.get(title) or None
            if each.role == Role.CANDIDATE and (marks := [m for m in _MARKS if m in cells.get("marks", "")]):
                each.note = f"the file marks it as {', '.join(marks)}"
        self._check_ratio(line, measurements)
        runs = cells.get("runs", "")
        sizes = [name for name, value in params.items() if type(value) in (int, float)]
        return Attempt(
            kernel=self.table.name,
            config=label,
            mode=self._mode,
            params=json.dumps(params),
            views=json.dumps({"sweep": sizes[0]} if sizes else {}),
            kernel_note=self.table.note,
            device="",
            timer=IMPORTED,
            # The file has one figure for them all, so there is one attempt.
            rerun_reason=f"the file gives one figure for {runs} runs"
            if runs.isdigit() and runs != "1"
            else None,
            disturbed="as the file says" if "disturbed" in cells.get("marks", "") else None,
            measurements=measurements,
        )

    def _parameter(self, cell: str, place: FileLine) -> object:
        if is_nothing(cell) and cell != "None":
            raise place.error(f"{cell!r} stands where a parameter's value should")
        if not is_number(cell) or unit_of(cell):
            return cell
        number = self._numbers.read(cell, place)
        return int(number) if number == number.to_integral_value() else float(number)

    def _measurement(self, impl: ResultColumn, line: TextRow, label: str) -> Measurement:
        cell, found = line.cells[impl.index], Measurement(impl=impl.name, role=impl.role)
        if cell.casefold() in STATUSES:
            found.status, found.reason = Status(cell.casefold()), "as the file says"
            return found
        number = Decimal(0) if is_nothing(cell) else self._numbers.read(cell, line.place)
        if not number:
            found.status, found.reason = Status.SKIPPED, "the file gives no figure"
            return found
        stated = unit_of(cell) or impl.unit
        unit = stated or self._unit_for(cell, line.place)
        amount = number * unit.factor
        if not 1 / _LARGEST < amount < _LARGEST:
            raise line.place.error(f"{cell!r} cannot be a {unit.kind}")
        self.kinds.add(unit.kind)
        self.written.append(f"{label} {impl.name} {(amount if stated else number).normalize()}".casefold())
        if unit.kind == "time":
            found.samples_us = [float(amount)]
        elif unit.kind == "rate":
            found.value, found.unit = float(amount), unit.stored_as
        else:
            found.peak_bytes = round(amount)
        if "memory" in self.kinds and len(self.kinds) > 1:
            raise line.place.error("memory needs a table of its own")
        return found

    def _unit_for(self, cell: str, place: FileLine) -> Unit:
        if self._has_units:
            raise place.error(f"{cell!r} has no unit, though other cells of its table have")
        self._given_unit = self._given_unit or self._options.unit_of(self.table)
        return self._given_unit

    def _check_ratio(self, line: TextRow, measurements: list[Measurement]) -> None:
        """The file's own ratio is not stored, but it shows up a slip in a time or in the roles."""
        cell = "" if self._columns.ratio is None else line.cells[self._columns.ratio].rstrip("x")
        ours, theirs = (
            [cost for each in measurements if each.role == role for cost in each.costs]
            for role in (Role.CANDIDATE, Role.BASELINE)
        )
        if re.fullmatch(r"\d+[.,]\d+", cell) and len(ours) == 1 and theirs:
            quotient = min(theirs) / ours[0]
            if abs(float(cell.replace(",", ".")) / quotient - 1) > _RATIO_SLACK:
                differs = f"the file's ratio is {cell}, but its figures give {quotient:.3f}, which is stored"
                warnings.warn(f"{line.place}: {differs}", stacklevel=1)
