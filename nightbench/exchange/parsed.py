"""What a file says, before any of it is taken for a number."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import UsageError
from ..records import Source

_LONGEST_CELL = 500


@dataclass(frozen=True)
class FileLine:
    file: Path
    line: int

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}"

    def error(self, cause: str) -> UsageError:
        return UsageError(f"{self}: {cause}")


@dataclass(frozen=True)
class TextRow:
    place: FileLine
    cells: list[str]


@dataclass(kw_only=True)
class TextTable:
    """One table, with its cells as the file spells them."""

    name: str
    header: TextRow
    lines: list[TextRow]
    mode: str | None = None
    baselines: list[str] | None = None  # as a baseline table's heading names them; None for other tables
    candidate: str | None = None
    note: str | None = None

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

    def column(self, index: int) -> list[str]:
        return [line.cells[index] for line in self.lines]


@dataclass(kw_only=True)
class ParsedRun:
    """The tables that were measured together, on one device and date. The docs call it a "capture"."""

    place: FileLine
    tables: list[TextTable] = field(default_factory=list)
    date: str | None = None
    device: str | None = None
    arch: str | None = None
    settings: str | None = None
    sources: list[tuple[Source, list[str]]] = field(default_factory=list)  # with "kernel/impl" patterns
    software: dict[str, str] = field(default_factory=dict)  # fields of `Machine`
    trial: bool = False
    run_id: str | None = None  # on one of nightbench's own pages
