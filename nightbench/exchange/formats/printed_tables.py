"""Tables of aligned text, such as `triton.testing.perf_report` prints under a plot's name and a colon."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ...units import unit_named
from ..numbers import is_nothing, is_number
from ..parsed import FileLine, TextRow, TextTable
from .headings import Headings

_LONGEST_LINE = 2000
_INDEX = re.compile(r"\s*(\d{1,9})\s")
_RULE = re.compile(r"[-=+|:*\s\u2500-\u257f]*")  # The range is of the characters that draw boxes.
_BAR = re.compile(r"(?<!\S)\|(?!\S)|[\u2502\u2503\u2551]")
_HEADING = re.compile(r"(#{1,6}) (.*)|[-=*#]{3,} *([^-=*# ].*?) *[-=*#]{3,}")
_CAPTION = re.compile(r"[A-Za-z][A-Za-z ,=_-]{0,39}")  # a few words above a plot's name


@dataclass
class _Block:
    name: str | None
    headings: list[str]
    lines: dict[FileLine, str]  # the header first

    @property
    def starts_with_text(self) -> bool:
        return not _is_row(list(self.lines.values())[1].split())


def read_printed(file: Path, text: str) -> list[TextTable]:
    """Whatever else the script printed is passed over."""
    blocks = _blocks(file, text)
    if any(block.name and not block.starts_with_text for block in blocks):  # a log of perf_report
        for block in (block for block in blocks if block.starts_with_text):
            left_out = "this table is left out, since it is not one of perf_report's; import it on its own"
            next(iter(block.lines)).warn(left_out)
        blocks = [block for block in blocks if not block.starts_with_text]
    tables = [_table(block.name or file.stem, block.lines) for block in blocks]
    for table, block in zip(tables, blocks, strict=True):
        table.headings = block.headings
    return tables


def _blocks(file: Path, text: str) -> list[_Block]:
    blocks: list[_Block] = []
    above: list[tuple[FileLine, str]] = []  # the lines since the last row, name or heading
    name, headings, is_open = None, Headings(), False
    for number, written in enumerate(text.split("\n"), 1):
        place, line = FileLine(file, number), _BAR.sub(" ", written)
        if _RULE.fullmatch(line):
            continue
        header = above[-1][1] if above else next(iter(blocks[-1].lines.values())) if is_open else ""
        follows_row = is_open and FileLine(file, number - 1) in blocks[-1].lines
        if heading := _HEADING.fullmatch(line.strip()[:_LONGEST_LINE]):
            headings.add(len(heading[1] or "#" * 7), heading[2] or heading[3])
            above, is_open = [], False
        elif line.rstrip().endswith(":"):
            for caption in (each.strip() for _, each in above[-2:] if _CAPTION.fullmatch(each.strip())):
                headings.add(8, caption)
            name, above, is_open = line.strip().removesuffix(":") or None, [], False
        elif not (_is_row(line.split()) or _is_row_of_text(line, header, follows_row=follows_row)):
            above.append((place, line))
        elif above and not (is_open and _continues(blocks[-1], [each for _, each in above], line)):
            title = [
                " ".join(each.split()) for _, each in above[-2:-1] if not name and re.search(r"\w", each)
            ]
            blocks.append(_Block(name, headings.path + title, dict([above[-1], (place, line)])))
            above, is_open = [], True
        elif is_open:
            blocks[-1].lines[place], above = line, []
    return blocks


def _continues(block: _Block, between: Sequence[str], row: str) -> bool:
    """Whether the lines before this row are stray output, and not a new table's title and header."""
    if between[-1].split() == next(iter(block.lines.values())).split():
        return len(between) == 1
    return len(_gaps(between[-1])) < max(2, len(_gaps(row)) - 1)


def _gaps(line: str) -> list[str]:
    return re.split(r" {2,}", line.strip())


def _is_row_of_text(line: str, header: str, *, follows_row: bool) -> bool:
    first, *others = cells = _gaps(line)
    fits = follows_row or len(cells) == len(_gaps(header))
    return fits and not first.endswith((":", ",", ";")) and any(map(is_number, others))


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
