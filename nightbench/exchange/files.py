"""Parses a file, whatever its format."""

import re
from pathlib import Path

from ..errors import UsageError
from .csv_tables import read_csv
from .markdown_tables import has_table, read_markdown
from .parsed import FileLine, ParsedRun
from .printed_tables import read_printed

LARGEST_MIB = 2
_OWN_EXPORT = re.compile(rb'run_id,started_at,device,|\[\s*\{"run_id"')
_COLOURS = re.compile(r"\x1b\[[\d;]*m")  # in a saved terminal log


def read_file(file: Path) -> list[ParsedRun]:
    text = _COLOURS.sub("", _text(file))
    if has_table(text):
        parsed_runs = read_markdown(file, text)
    else:
        printed = [] if file.suffix.lower() in (".csv", ".tsv") else read_printed(file, text)
        parsed_runs = [ParsedRun(place=FileLine(file, 1), tables=printed or read_csv(file, text))]
    for parsed in parsed_runs:
        parsed.tables = [table for table in parsed.tables if table.lines]
        if not parsed.tables:
            raise UsageError(f"{file} holds no rows of a markdown table, or of perf_report's text or CSV")
    return parsed_runs


def _text(file: Path) -> str:
    try:
        with file.open("rb") as source:
            data = source.read(LARGEST_MIB * 2**20 + 1)
        if _OWN_EXPORT.match(data):
            raise UsageError(
                f"{file} is from `nightbench export`, which writes for other tools; "
                "to move history, copy the store's folder"
            )
        if file.suffix.lower() == ".json":
            raise UsageError(f"{file} is JSON; only markdown tables and perf_report's text or CSV are read")
        if len(data) > LARGEST_MIB * 2**20:
            raise UsageError(f"{file} is larger than {LARGEST_MIB} MiB, the limit for one file; split it")
        return "\n".join(data.decode("utf-8-sig").splitlines())
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        place = FileLine(file, data.count(b"\n", 0, error.start) + 1)
        raise place.error("this is not UTF-8 text; save the file as UTF-8") from None
