"""What a file says, before any of it is taken for a number."""

import re
import warnings
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import UsageError
from ..records import Source
from ..reported.figures import Figure

_LONGEST_CELL = 500
_SUMMARY = re.compile(r"((grand )?total|sum|average|(geo(metric)? ?)?mean):?", re.I)


def says_nothing(heading: str) -> bool:
    return bool(re.fullmatch(r"(benchmark |test )?results?|benchmarks?|timings?|summary", heading, re.I))


@dataclass(frozen=True)
class FileLine:
    file: Path
    line: int

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}"

    def error(self, cause: str) -> UsageError:
        return UsageError(f"{self}: {cause}")

    def warn(self, remark: str) -> None:
        warnings.warn(f"{self}: {remark}", stacklevel=2)


@dataclass(frozen=True)
class TextRow:
    place: FileLine
    cells: list[str]
    # Only in a pivoted table:
    params: dict[str, Any] | None = None
    speedups: dict[str, str] = field(default_factory=dict)  # by implementation


@dataclass(kw_only=True)
class TextTable:
    """One table, with its cells as the file spells them."""

    name: str
    header: TextRow
    lines: list[TextRow]
    mode: str | None = None
    baselines: list[str] | None = None  # as a baseline table's heading names them; None for other tables
    candidates: list[str] = field(default_factory=list)
    note: str | None = None
    headings: list[str] = field(default_factory=list)  # above it, the outermost first
    is_memory: bool | None = None  # Only a pivoted table says.

    def __post_init__(self) -> None:
        width = len(self.header.cells)
        for line in (self.header, *self.lines):
            if len(line.cells) < width or any(line.cells[width:]):
                raise line.place.error(f"{len(line.cells)} cells, where the header has {width}")
            if max(map(len, line.cells)) > _LONGEST_CELL:
                raise line.place.error(f"a cell is longer than {_LONGEST_CELL} characters")
        for title, count in Counter(title.casefold() for title in self.header.cells if title).items():
            if count > 1:
                raise self.header.place.error(f"two columns are named {title!r}")
        self.lines = [line for line in self.lines if any(line.cells) and line.cells != self.header.cells]

    @property
    def is_pivoted(self) -> bool:
        return self.is_memory is not None

    @property
    def own_name(self) -> str:
        """That of the heading above, if its own is such as "Results"."""
        return next((name for name in (self.name, *self.headings[::-1]) if not says_nothing(name)), self.name)

    def without_summaries(self, index: int) -> list[TextRow]:
        """The lines, but for those that have a word such as "mean" in this column."""
        summaries = [
            line for line in self.lines if _SUMMARY.fullmatch(line.cells[index]) and not self.is_pivoted
        ]
        for line in summaries:
            line.place.warn(f"the row {line.cells[index]!r} is left out, as a summary")
        return [line for line in self.lines if line not in summaries]

    def column(self, index: int) -> list[str]:
        return [line.cells[index] for line in self.lines]


@dataclass(kw_only=True)
class ParsedRun:
    """The tables that were measured together, on one device and date. The docs call it a "capture"."""

    place: FileLine
    tables: list[TextTable] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)  # of a JSON file
    date: str | None = None
    device: str | None = None
    arch: str | None = None
    settings: str | None = None
    sources: list[tuple[Source, list[str]]] = field(default_factory=list)  # with "kernel/impl" patterns
    software: dict[str, str] = field(default_factory=dict)  # fields of `Machine`
    trial: bool = False
    run_id: str | None = None  # on one of nightbench's own pages
