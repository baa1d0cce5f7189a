"""Markdown baseline tables, with what their page says of the capture."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.token import Token

from ...reported.names import mode_in
from ..columns import is_ratio
from ..parsed import FileLine, ParsedRun, TextRow, TextTable
from .headings import Headings
from .page_facts import read_captured, read_provenance

_PARSER = MarkdownIt("commonmark").enable("table")
_RULE = re.compile(r"(?=.*\|)(?=.*-)[-|: \t]+")
_HEADING = re.compile(
    r"(?P<name>.*?)(?P<mode> (forward and )?backward)? ?\( ?baselines? ?[=:] ?(?P<baselines>.*)\)", re.I
)
_LONGEST_HEADING = 2000
_OWN_RUN = re.compile(r"Run (\S+), by nightbench")
_EARLIER = re.compile(r"Rows of .* that it did not measure are from run (\S+)\.")


@dataclass
class _Element:
    """A heading, a paragraph or a table."""

    tag: str
    place: FileLine
    text: str = ""
    quoted: list[str] = field(default_factory=list)  # its code spans
    rows: list[TextRow] = field(default_factory=list)


def has_table(text: str) -> bool:
    return any(_RULE.fullmatch(line) for line in text.split("\n"))


def read_markdown(file: Path, text: str) -> list[ParsedRun]:
    parsed_runs = [ParsedRun(place=FileLine(file, 1))]
    heading, trial, stated = _Element("h1", FileLine(file, 1), file.stem), False, False
    notes: dict[str, str] = {}
    headings = Headings()
    for block in _blocks(file, text):
        parsed = parsed_runs[-1]
        if block.tag == "table":
            parsed.tables.append(_table(heading, block.rows, own=bool(parsed.run_id), notes=notes))
            parsed.tables[-1].headings = headings.path[:-1]
        elif facts := read_captured(block.text, block.place):
            if not stated:  # A page's only such line may stand anywhere.
                facts.tables, facts.sources = parsed.tables, parsed.sources
                parsed_runs.clear()
            facts.trial, stated, notes = trial, True, {}
            parsed_runs.append(facts)
        elif block.tag != "p":
            heading = block
            headings.add(int(block.tag[1]), block.text)
            trial = block.text.startswith("Trial: ") if block.tag == "h1" else trial
        elif block.text.startswith("|"):
            raise block.place.error("this row is in no table; a header needs a |---| line of as many cells")
        elif own := _OWN_RUN.match(block.text):
            parsed.run_id = own[1]
        elif earlier := _EARLIER.match(block.text):
            notes |= dict.fromkeys(block.quoted, f"the file has some of these rows from its run {earlier[1]}")
        elif "provenance" in heading.text.casefold():
            read_provenance(block.text, parsed)
    for parsed in parsed_runs:
        if len(parsed_runs) > 1 and not parsed.tables:
            raise parsed.place.error("no table follows; with several captures, each line precedes its tables")
        parsed.tables = _results_among(parsed)
    return parsed_runs


def _results_among(parsed: ParsedRun) -> list[TextTable]:
    """Beside baseline tables, the others are summaries and views of them."""
    results = [table for table in parsed.tables if table.baselines is not None]
    if parsed.run_id:
        return results
    for table in parsed.tables:
        if results and table.baselines is None:
            left_out = "this table is left out: it has no (baseline=NAME) in its heading, and no ratio column"
            table.header.place.warn(left_out)
    return results or parsed.tables


def _table(heading: _Element, rows: list[TextRow], *, own: bool, notes: dict[str, str]) -> TextTable:
    table = TextTable(name=heading.text, header=rows[0], lines=rows[1:])
    titles = table.header.cells
    ratio = next((index for index, title in enumerate(titles) if is_ratio(title, titles)), None)
    if named := _HEADING.fullmatch(heading.text[:_LONGEST_HEADING]):
        table.name, table.mode = named["name"], mode_in(named["mode"] or "") or ("fwd" if own else None)
        names = [name.strip() for name in named["baselines"].split(",")]
        # A name in a code span may hold a comma.
        quoted = heading.quoted[1:] if ", ".join(heading.quoted[1:]) == named["baselines"] else names
        table.baselines = [name for name in quoted if name.casefold() != "none"]
        table.candidates = [titles[ratio - 1]] if own and ratio else []
    elif ratio and not own:
        table.baselines = []
    table.note = notes.get(table.name)
    return table


def _blocks(file: Path, text: str) -> Iterator[_Element]:
    numbers, lines = zip(*_tidied(text), strict=True)
    tokens = _PARSER.parse("\n".join(lines))
    table = _Element("table", FileLine(file, 1))
    for index, token in enumerate(tokens):
        start = token.map[0] if token.map else 0
        place = FileLine(file, numbers[start])
        if token.type == "table_open":
            table = _Element("table", place)
        elif token.type == "tr_open":
            table.rows.append(TextRow(place, []))
            written = len(re.split(r"(?<!\\)\|", lines[start].removeprefix("|").removesuffix("|")))
            # The parser would pad or cut the row, and put its numbers under other titles.
            if table.rows[0].cells and written != len(table.rows[0].cells) and lines[start].strip("| "):
                raise place.error(f"{written} cells, where the header has {len(table.rows[0].cells)}")
        elif token.type == "table_close":
            yield table
        elif token.type == "inline" and tokens[index - 1].tag in ("th", "td"):
            table.rows[-1].cells.append("".join(line.text for line in _lines(token, "td", place)))
        elif token.type == "inline":
            yield from _lines(token, tokens[index - 1].tag, place)


def _lines(inline: Token, tag: str, place: FileLine) -> list[_Element]:
    """Its text without emphasis, a block for each line."""
    blocks = [_Element(tag, place)]
    for part in inline.children or ():
        if part.type.endswith("break"):
            blocks.append(_Element(tag, FileLine(place.file, place.line + len(blocks))))
        elif part.type in ("text", "code_inline"):
            blocks[-1].text += part.content
            blocks[-1].quoted += [part.content] if part.type == "code_inline" else []
    for block in blocks:
        block.text = " ".join(block.text.split())
    return blocks


def _tidied(text: str) -> Iterator[tuple[int, str]]:
    """Numbered lines, without the indents, and the gaps between rows, that would end a table."""
    lines = [(number, line.strip()) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    for index, (number, line) in enumerate(lines):
        is_header = any(_RULE.fullmatch(following) for _, following in lines[index + 1 : index + 2])
        before, previous = lines[index - 1] if index else (0, "")
        in_table = line.startswith("|") and previous.startswith("|") and not is_header
        if (number > before + 1 and not in_table) or (previous.startswith("|") and "|" not in line):
            yield number, ""
        yield number, line
