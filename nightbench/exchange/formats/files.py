"""Parses a file, whatever its format."""

import re
import unicodedata
from pathlib import Path

from ...errors import UsageError
from ...reported import json_output
from ..parsed import FileLine, ParsedRun
from .csv_tables import read_csv
from .headings import tell_apart
from .markdown_tables import has_table, read_markdown
from .printed_tables import read_printed

LARGEST_MIB, LARGEST_JSON_MIB = 2, 100  # JSON often holds every sample.
_OWN_EXPORT = re.compile(rb'run_id,started_at,device,|\[\s*\{"run_id"')
_JSON = re.compile(r'\s*(\[\s*)?\{\s*"')
_LOOK_ALIKES = str.maketrans("\u00a0\uff08\uff09", " ()")  # a no-break space, and full-width brackets
_COLOURS = re.compile(r"\x1b\[[\d;]*m")  # in a saved terminal log


def read_file(file: Path) -> list[ParsedRun]:
    text = unicodedata.normalize("NFC", _COLOURS.sub("", _text(file))).translate(_LOOK_ALIKES)
    if _JSON.match(text) or '"benchmarks":' in text:
        parsed_runs = [_read_json(file, text)]
    elif has_table(text):
        parsed_runs = read_markdown(file, text)
    else:
        printed = [] if file.suffix.lower() in (".csv", ".tsv") else read_printed(file, text)
        if printed or not (parsed := _read_json(file, text)).figures:  # A log may hold JSON.
            parsed = ParsedRun(place=FileLine(file, 1), tables=printed or read_csv(file, text))
        parsed_runs = [parsed]
    for parsed in parsed_runs:
        parsed.tables = [table for table in parsed.tables if table.lines]
        if not (parsed.tables or parsed.figures):
            raise UsageError(f"{file} holds no rows of a table, and no JSON with results")
        tell_apart(parsed.tables)
    return parsed_runs


def _read_json(file: Path, text: str) -> ParsedRun:
    try:
        return ParsedRun(place=FileLine(file, 1), figures=json_output.figures_of(text))
    except json_output.Unreadable as error:
        raise FileLine(file, error.line).error(str(error)) from None


def _text(file: Path) -> str:
    largest = LARGEST_JSON_MIB if file.suffix.lower() in (".json", ".jsonl") else LARGEST_MIB
    try:
        with file.open("rb") as source:
            data = source.read(largest * 2**20 + 1)
        if _OWN_EXPORT.match(data):
            raise UsageError(
                f"{file} is from `nightbench export`, which writes for other tools; "
                "to move history, copy the store's folder"
            )
        if len(data) > largest * 2**20:
            raise UsageError(f"{file} is larger than {largest} MiB, the limit for one file; split it")
        return "\n".join(data.decode("utf-8-sig").splitlines())
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        place = FileLine(file, data.count(b"\n", 0, error.start) + 1)
        raise place.error("this is not UTF-8 text; save the file as UTF-8") from None
