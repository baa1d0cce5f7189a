"""Which implementation is running now, kept in a file that the host reads if this process dies or hangs."""

from __future__ import annotations

import os

_file: int | None = None
_current: str | None = None


def report_to(descriptor: int) -> None:
    global _file
    _file = descriptor


def current() -> str | None:
    return _current


def running(name: str | None) -> None:
    global _current
    if name != _current and _file is not None:
        os.pwrite(_file, f"{name or ''}\n".encode(), 0)
    _current = name
