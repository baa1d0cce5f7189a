"""Data as script files, since a page opened from disk may load those and may not fetch.

Each holds a list, one entry a line, so that a new entry is one added line to git.
"""

import hashlib
import json
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from ...records import Run

Entry = dict[str, Any]
# What must be equal for two results to be compared.
METHOD = ("timer", "cache", "regime", "method_version", "params", "inputs")
_encode = json.JSONEncoder(separators=(",", ":")).encode


def script(name: str, entries: Iterable[object]) -> dict[str, str]:
    """The file's text, by its name."""
    return {name: "".join([f"receive({_line(name)}, [\n", *(f"{_line(e)},\n" for e in entries), "]);\n"])}


def _line(value: object) -> str:
    """ASCII, so that no server's charset matters, and never markup, wherever it is pasted."""
    return _encode(value).replace("<", "\\u003c")


def digest(value: object) -> str:
    return hashlib.sha256(_line(value).encode()).hexdigest()


def file_name(*names: str) -> str:
    """For a device, or for a device and a kernel."""
    words = re.findall(r"[a-z0-9]+", " ".join(names).lower())
    return f"{'-'.join([*words, ''])[:80]}{digest(names)[:8]}.js"  # Other names may have the same words.


def filled(**fields: Any) -> Entry:
    """The fields that say something."""
    return {name: value for name, value in fields.items() if value}


def shortened(text: str | None, length: int = 300) -> str | None:
    return f"{text[:length]}…" if text and len(text) > length else text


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
        backfilled=bool(run.backfilled_at),
    )
