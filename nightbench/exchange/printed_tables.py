"""What `triton.testing.perf_report` prints: a plot's name and a colon, then its DataFrame."""

import itertools
import re
from collections.abc import Sequence
from pathlib import Path

from ..units import unit_named
from .numbers import is_nothing, is_number
from .parsed import FileLine, TextRow, TextTable

_LONGEST_LINE = 2000
_INDEX = re.compile(r"\s*(\d{1,9})\s")


def read_printed(file: Path, text: str) -> list[TextTable]:
    """Whatever else the script printed is passed over."""
    tables: list[tuple[str, dict[FileLine, str]]] = []
    header: dict[FileLine, str] = {}
    name, is_open = file.stem, False
    for number, line in enumerate(text.split("\n"), 1):
        place, words = FileLine(file, number), line.split()
        if not words:
            continue
        if words[-1].endswith(":"):
            name, header, is_open = line.strip().removesuffix(":") or file.stem, {}, False
        elif not _is_row(words):
            header = {place: line}
        elif is_open:
            tables[-1][1][place] = line
        elif header:
            tables.append((name, header | {place: line}))
            is_open = True
    return [_table(name, lines) for name, lines in tables]


def _is_row(words: Sequence[str]) -> bool:
    return is_number(words[0]) and any(is_number(word) or is_nothing(word) for word in words[1:])


def _table(name: str, lines: dict[FileLine, str]) -> TextTable:
    for place, line in lines.items():
        if len(line) > _LONGEST_LINE:
            raise place.error(f"a table's line is longer than {_LONGEST_LINE} characters")
        if "..." in line.split() or line.rstrip().endswith("\\"):
            raise place.error("pandas cut or wrapped this table; import the CSV that `save_path` writes")
    header, *rows = (line.expandtabs().rstrip() for line in lines.values())
    indices = [int(match[1]) for match in map(_INDEX.match, rows) if match]
    layouts = [rows]
    if len(indices) == len(rows):
        # The DataFrame's index has no title. It starts at 0 unless rows were deleted.
        unindexed = [_INDEX.sub(lambda match: " " * len(match[0]), row, count=1) for row in rows]
        layouts.insert(1 if indices[0] else 0, unindexed)
    for layout in layouts:
        if cells := _split([header, *layout]):
            if layout is not rows:
                _require_rising(indices, list(lines)[1:])
            first, *others = map(TextRow, lines, cells)
            return TextTable(name=name, header=first, lines=others)
    widths = [len(_words(row)) for row in rows]
    odd = next((index for index, width in enumerate(widths, 1) if width != max(widths)), 0)
    raise list(lines)[odd].error("the cells of this table do not line up with its titles")


def _require_rising(indices: Sequence[int], places: Sequence[FileLine]) -> None:
    for (before, index), place in zip(itertools.pairwise(indices), places[1:], strict=True):
        if index <= before:
            raise place.error("a new table starts here without a name; put NAME: above its header")


def _split(lines: Sequence[str]) -> list[list[str]] | None:
    """The finest cut that fits: titles may hold spaces, and pandas may leave only one between columns."""
    by_gaps = [re.split(r"\s{2,}", line.strip()) for line in lines]
    cuts = ([_words(line) for line in lines], by_gaps, _by_alignment(lines))
    fitting = (
        cut
        for cut in cuts
        if len(set(map(len, cut))) == 1 and not any("  " in cell for cells in cut for cell in cells)
    )
    return max((cut for cut in fitting if len(cut[0]) > 1), key=lambda cut: len(cut[0]), default=None)


def _words(line: str) -> list[str]:
    """A unit stays with its number, and a label in brackets with its title."""
    words: list[str] = []
    for word in re.split(r"(?<!\s)\s+(?![\s(\[])", line.strip()):
        if words and unit_named(word) and is_number(words[-1]):
            words[-1] += word
        else:
            words.append(word)
    return words


def _by_alignment(lines: Sequence[str]) -> list[list[str]]:
    ends = set.intersection(*({match.end() for match in re.finditer(r"\S+", line)} for line in lines))
    spans = list(itertools.pairwise(sorted({0, *ends, max(map(len, lines))})))
    return [[line[start:end].strip() for start, end in spans] for line in lines]
