"""Real users other than the one who runs the tests."""

import contextlib
import os
import pickle
import tempfile
from pathlib import Path

import pytest

ALICE, BOB = 61001, 61002
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to act as other users")


@contextlib.contextmanager
def folder_like_tmp():
    """Not under pytest's folder, which only its owner may enter."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o1777)
        yield Path(folder)


def as_user(user, function):
    """What `function` gives or raises in a fork, since that user may be unable to read our interpreter."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            os.setgroups([])
            os.setgid(user)
            os.setuid(user)
            os.umask(0o077)
            try:
                outcome = function()
            except Exception as error:
                outcome = error
            os.write(writing, pickle.dumps(outcome))
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        outcome = pickle.load(pipe)
    os.waitpid(child, 0)
    return outcome
