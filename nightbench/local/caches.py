"""Entries of the cache folder: held while a command uses them, and deleted oldest first past a size limit."""

import contextlib
import fcntl
import functools
import logging
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from . import home
from .locks import lock_exclusively

log = logging.getLogger(__name__)

_KINDS = ("mirrors", "checkouts", "jit", "stores", "dashboards")
_DISCARDED = "discarded-"


def entry(kind: str, key: str) -> Path:
    """An entry's path. It is not pruned while this process lives. Its files are named KEY.*."""
    place = home.folder(kind) / key
    _hold(place.with_suffix(".used"))
    return place


@functools.cache
def _hold(mark: Path) -> None:
    while True:
        descriptor = os.open(mark, os.O_CREAT | os.O_RDWR, 0o666)  # It stays open, and so locked.
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        if os.fstat(descriptor).st_nlink:
            os.utime(descriptor)
            return
        os.close(descriptor)  # It was pruned while we waited.


def prune(limit_gb: float) -> None:
    """Delete the entries that were used longest ago, until the rest fit. Those in use stay."""
    entries = sorted(_entries())
    excess = sum(size for _, size, _ in entries) - limit_gb * 1e9
    for _, size, mark in entries:
        if excess > 0 and _discard(mark):
            log.info("deleting the cache entry %s/%s, %.0f MB", mark.parent.name, mark.stem, size / 1e6)
            excess -= size
    for kind in _KINDS:
        for discarded in home.folder(kind).glob(f"{_DISCARDED}*"):  # also those of a prune that was killed
            shutil.rmtree(discarded, ignore_errors=True)


def _discard(mark: Path) -> bool:
    """Move an unused entry aside whole. A half-deleted mirror or JIT cache would look valid."""
    with mark.open("ab") as file:
        if not lock_exclusively(file.fileno()):
            return False
        aside = Path(tempfile.mkdtemp(prefix=_DISCARDED, dir=mark.parent))
        for path in _parts(mark):
            path.rename(aside / path.name)
        mark.unlink()
    return True


def _entries() -> Iterator[tuple[float, int, Path]]:
    for mark in (mark for kind in _KINDS for mark in home.folder(kind).glob("*.used")):
        with contextlib.suppress(FileNotFoundError):  # Another command is changing it.
            files = (file for path in _parts(mark) for file in (path, *path.rglob("*")))
            yield mark.stat().st_mtime, sum(file.lstat().st_size for file in files), mark


def _parts(mark: Path) -> list[Path]:
    return [path for path in mark.parent.glob(f"{mark.stem}*") if path != mark]
