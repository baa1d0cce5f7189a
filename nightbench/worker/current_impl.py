"""Which implementation is running now, kept in a file that the host reads if this process dies or hangs."""

import os

_file: int | None = None
_current: str | None = None


def report_to(descriptor: int) -> None:
    global _file
    _file = descriptor


def name() -> str | None:
    return _current


def report(impl: str | None) -> None:
    global _current
    if impl != _current and _file is not None:
        os.pwrite(_file, f"{impl or ''}\n".encode(), 0)
    _current = impl
