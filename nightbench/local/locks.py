"""File locks. The system frees one when its holder dies."""

import contextlib
import fcntl
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ..errors import NightbenchError


def lock_exclusively(descriptor: int) -> bool:
    """Whether it worked, without waiting. A lock on a file that has been deleted keeps nobody out."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return bool(os.fstat(descriptor).st_nlink)


@contextlib.contextmanager
def shared_between_users(file: Path) -> Iterator[bool]:
    """Gives whether the lock was free, and is now ours."""
    try:
        create_once(file, b"", 0o666)
        # flock needs no right to write, and Linux may refuse O_CREAT on another user's file in /tmp.
        descriptor = os.open(file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError as error:
        raise NightbenchError(f"cannot open the lock {file}: {error.strerror}; have it deleted") from None
    try:
        yield lock_exclusively(descriptor)
    finally:
        os.close(descriptor)


def create_once(file: Path, data: bytes, mode: int) -> None:
    """Unless it exists. It appears whole and with its mode, whatever the umask and whoever else tries."""
    if os.path.lexists(file):
        return
    with (
        tempfile.NamedTemporaryFile(dir=file.parent, buffering=0) as new,
        contextlib.suppress(FileExistsError),
    ):
        new.write(data)
        os.fchmod(new.fileno(), mode)
        os.link(new.name, file)
