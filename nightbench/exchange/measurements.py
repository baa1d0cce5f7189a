"""Turns a table's cells into measurements."""

import json
from collections.abc import Sequence
from decimal import Decimal

from ..records import IMPORTED, Attempt, Measurement, Role, Status
from ..reported.names import names_memory, table_mode
from ..units import Unit
from . import ratios
from .columns import STATUSES, ResultColumn, columns_of
from .numbers import Numbers, is_nothing, unit_of
from .options import ImportOptions
from .parsed import FileLine, TextRow, TextTable

_MARKS = ("unchecked", "disturbed", "past limit")
_LARGEST = 2**62


class TableResults:
    """The attempts that one table holds."""

    def __init__(self, table: TextTable, alike: Sequence[TextTable], options: ImportOptions) -> None:
        self.table, self._options = table, options
        self._columns = columns = columns_of(table, alike, options)
        self.rows: list[tuple[FileLine, Attempt]] = []
        self.kinds: set[str] = set()  # of its units
        self.written: list[str] = []  # its numbers, whatever the spelling and the flags
        self._numbers = Numbers(cell for line in table.lines for cell in line.cells)
        self._has_units = any(unit_of(cell) for impl in columns.impls for cell in table.column(impl.index))
        self._given_unit: Unit | None = None
        self.mode = table.mode or table_mode(table.name, (impl.name for impl in columns.impls)) or "fwd"
        for line in table.without_summaries([*columns.params, columns.label or 0][0]):
            # In a pivoted table, a blank is an implementation that this row does not have.
            impls = [impl for impl in columns.impls if line.cells[impl.index] or not table.is_pivoted]
            modes = dict.fromkeys(impl.mode for impl in impls)
            attempts = [self._attempt(line, [i for i in impls if i.mode == mode]) for mode in modes]
            self._check_ratios(line, [each for attempt in attempts for each in attempt.measurements])
            self.rows += [(line.place, attempt) for attempt in attempts]

    def _attempt(self, line: TextRow, impls: Sequence[ResultColumn]) -> Attempt:
        titles, columns = self.table.header.cells, self._columns
        cells = (
            {} if self.table.is_pivoted else dict(zip(map(str.casefold, titles), line.cells, strict=False))
        )
        params = {titles[index]: self._parameter(line.cells[index], line.place) for index in columns.params}
        named = ",".join(f"{name}={value}" for name, value in params.items())
        label = named or line.cells[columns.label or 0]
        if not label:
            raise line.place.error("the row's config is blank")
        params = line.params or params
        measurements = [self._measurement(impl, line, label) for impl in impls]
        if len({each.unit for each in measurements if each.status == Status.OK}) > 1:
            raise line.place.error("the units of this row cannot be compared")
        for each in measurements:
            title = "path" if each.role == Role.CANDIDATE else f"{each.impl.casefold()} path"
            each.path = cells.get(title) or None
            if each.role == Role.CANDIDATE and (marks := [m for m in _MARKS if m in cells.get("marks", "")]):
                each.note = f"the file marks it as {', '.join(marks)}"
        runs = cells.get("runs", "")
        sizes = [name for name, value in params.items() if type(value) in (int, float)]
        return Attempt(
            kernel=self.table.name,
            config=label,
            mode=impls[0].mode or self.mode,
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
        return self._numbers.parameter(cell, place)

    def _measurement(self, impl: ResultColumn, line: TextRow, label: str) -> Measurement:
        cell, found = line.cells[impl.index], Measurement(impl=impl.name, role=impl.role)
        if cell.casefold() in STATUSES:
            found.status, found.reason = Status(cell.casefold()), "as the file says"
            return found
        number = Decimal(0) if is_nothing(cell) else self._numbers.read(cell, line.place)
        if not number:
            found.status, found.reason = Status.SKIPPED, "the file gives no figure"
            return found
        stated = unit_of(cell) or self._unit_in_title(impl)
        unit = self._options.meant_by(stated, line.place.file) if stated else self._unit_for(cell, line.place)
        amount = number * unit.factor
        if not 1 / _LARGEST < amount < _LARGEST:
            raise line.place.error(f"{cell!r} cannot be a {unit.kind}")
        self.kinds.add(unit.kind)
        written = number * (stated.factor if stated else 1)
        self.written.append(f"{label} {impl.name} {written.normalize()}".casefold())
        if unit.kind == "time":
            found.samples_us = [float(amount)]
        elif unit.kind == "rate":
            found.value, found.unit = float(amount), unit.stored_as
        else:
            found.peak_bytes = round(amount)
        if "memory" in self.kinds and len(self.kinds) > 1:
            raise line.place.error("memory needs a table of its own")
        return found

    def _unit_in_title(self, impl: ResultColumn) -> Unit | None:
        """Triton puts the ylabel there, and many scripts give their memory the ylabel of their times."""
        is_memory = self.table.baselines is None and names_memory(self.table.name)
        return None if is_memory and impl.unit and impl.unit.kind == "time" else impl.unit

    def _unit_for(self, cell: str, place: FileLine) -> Unit:
        if self._has_units:
            raise place.error(f"{cell!r} has no unit, though other cells of its table have")
        self._given_unit = self._given_unit or self._options.unit_of(self.table)
        return self._given_unit

    def _check_ratios(self, line: TextRow, row: list[Measurement]) -> None:
        if not self._options.lacks("--unit"):  # A rate would turn them over.
            ratios.check_lines(line, row)
            for index in self._columns.ratios:
                title, is_sure = self.table.header.cells[index], bool(self.table.candidates)
                ratios.check_column(line, title, line.cells[index], row, is_sure=is_sure)
