"""What `triton.testing.perf_report` saves: PLOT_NAME.csv, perhaps saved again by a spreadsheet."""

import csv
import io
import statistics
from pathlib import Path

from ...units import unit_named
from ..numbers import is_number
from ..parsed import FileLine, TextRow, TextTable

_SEPARATORS = ";\t|,"  # The comma comes last, since beside any other it is a decimal mark.


def read_csv(file: Path, text: str) -> list[TextTable]:
    lines = _lines(file, text)
    wide = [line for line in lines if sum(map(bool, line.cells)) > 1]
    if len(wide) < 2:
        return []
    usual = statistics.median_high(map(_extent, wide))
    header = next(line for line in wide if _extent(line) >= usual)  # Titles above it are shorter.
    if all(map(is_number, filter(None, header.cells))):
        raise header.place.error("the table has no header")
    start = lines.index(header)
    named = [line.cells[0][:-1] for line in lines[:start] if _extent(line) == 1 and line.cells[0][-1] == ":"]
    # A lone cell that is no number is a remark.
    rows = [line for line in lines[start + 1 :] if _extent(line) > 1 or is_number(line.cells[0])]
    titles = header.cells[: _extent(header)]
    units = [cell.strip("()[]-") for cell in rows[0].cells[1:]] if rows else []
    if rows and (any(units) or not rows[0].cells[0].strip("-")) and all(map(unit_named, filter(None, units))):
        del rows[0]  # a row of units
        for index, unit in enumerate(units[: len(titles) - 1], 1):
            titles[index] += f" ({unit})" if unit and not titles[index].endswith(f"({unit})") else ""
    header = TextRow(header.place, titles)
    return [TextTable(name=named[-1] if named else file.stem, header=header, lines=rows)]


def _lines(file: Path, text: str) -> list[TextRow]:
    written = [line for line in text.split("\n") if line.strip()]
    separator = next((s for s in _SEPARATORS if 2 * sum(s in line for line in written) > len(written)), ",")
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        rows = ([" ".join(cell.split()) for cell in cells] for cells in reader)
        return [TextRow(FileLine(file, reader.line_num), cells) for cells in rows if any(cells)]
    except csv.Error as error:
        raise FileLine(file, reader.line_num).error(str(error)) from None


def _extent(line: TextRow) -> int:
    return max(index for index, cell in enumerate(line.cells, 1) if cell)
