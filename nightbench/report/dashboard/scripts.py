"""Data as script files, since a page opened from disk may load those and may not fetch.

Each holds a list, one entry a line, so that a new entry is one added line to git.
"""

import json
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from ...records import Run

Entry = dict[str, Any]
MICROSECONDS = "µs"
_encode = json.JSONEncoder(separators=(",", ":")).encode


def script(name: str, lines: Iterable[str]) -> str:
    return "".join([f"receive({line(name)}, [\n", *(f"{each},\n" for each in lines), "]);\n"])


def line(value: object) -> str:
    """ASCII, so that no server's charset matters, and never markup, wherever it is pasted."""
    return _encode(value).replace("<", "\\u003c")


def filled(**fields: Any) -> Entry:
    """The fields that say something."""
    return {name: value for name, value in fields.items() if value}


def moment(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


def run_entry(run: Run, *, unreadable: bool = False) -> Entry:
    return filled(
        id=run.run_id,
        at=moment(run.started_at),
        sources=[
            filled(name=s.name, sha=s.sha, version=s.version, subject=s.subject, url=s.url, dirty=s.dirty)
            for s in run.sources
        ],
        problems=run.problems or (["its results are missing or cannot be read"] if unreadable else []),
        missed=list(map(moment, run.missed)),
        importedFrom=run.imported_from,
    )
