"""Columns as a terminal's table."""

from collections.abc import Sequence

from rich import box
from rich.table import Table
from rich.text import Text

from ...records import FAILURES
from ..cells import Column


def grid(columns: Sequence[Column]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for column in columns:
        table.add_column(Text(column.title), justify="right" if column.numeric else "left", overflow="fold")
    for cells in zip(*(column.cells for column in columns), strict=True):
        table.add_row(*(Text(cell, "red" if cell in FAILURES else "") for cell in cells))
    return table
