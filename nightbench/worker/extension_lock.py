"""Keeps the lock file that a killed build of a torch extension leaves behind from blocking the next build.

torch waits for that file to go, for ever. Here a build also holds a lock that ends with its process.
"""

import contextlib
import fcntl
import time
from pathlib import Path
from typing import Any

from torch.utils.file_baton import FileBaton

_try_acquire, _release = FileBaton.try_acquire, FileBaton.release


def install() -> None:
    FileBaton.try_acquire, FileBaton.release = _acquire, _release_both  # type: ignore[method-assign,assignment]


def _acquire(baton: Any) -> bool:
    """Always succeeds: after another process's build, ninja finds nothing left to do."""
    lock = Path(baton.lock_file_path).resolve()
    baton.owner = lock.with_suffix(".owner").open("a")
    fcntl.flock(baton.owner, fcntl.LOCK_EX)
    while not _try_acquire(baton):
        if _is_open(lock):  # A program that is no worker is building.
            time.sleep(baton.wait_seconds)
        else:
            lock.unlink(missing_ok=True)
    return True


def _release_both(baton: Any) -> None:
    with baton.owner:
        _release(baton)


def _is_open(file: Path) -> bool:
    for folder in Path("/proc").glob("[0-9]*/fd"):
        with contextlib.suppress(OSError):  # It is another user's, or has ended.
            for descriptor in folder.iterdir():
                with contextlib.suppress(OSError):
                    if descriptor.readlink() == file:
                        return True
    return False
