import os
import signal
import threading

import pytest
from torch.utils.file_baton import FileBaton

from nightbench.worker import extension_lock


@pytest.fixture
def lock(tmp_path, monkeypatch):
    for name in ("try_acquire", "release"):
        monkeypatch.setattr(FileBaton, name, getattr(FileBaton, name))  # so that they are put back
    extension_lock.install()
    return tmp_path / "lock"


def test_the_lock_of_a_killed_build_is_taken_over(lock):
    if not (builder := os.fork()):
        FileBaton(lock).try_acquire()
        os.kill(os.getpid(), signal.SIGKILL)
    os.waitpid(builder, 0)
    assert lock.exists()
    retry = FileBaton(lock)
    assert retry.try_acquire()
    retry.release()
    assert not lock.exists()


@pytest.mark.parametrize("builder", ["a worker", "another program"])
def test_a_live_build_is_waited_for(lock, builder):
    first, second = FileBaton(lock), FileBaton(lock, wait_seconds=0.01)
    by_worker = builder == "a worker"
    assert first.try_acquire() if by_worker else extension_lock._try_acquire(first)
    waiting = threading.Thread(target=second.try_acquire)
    waiting.start()
    waiting.join(0.3)
    assert waiting.is_alive()
    first.release() if by_worker else extension_lock._release(first)
    waiting.join(30)
    assert not waiting.is_alive()
    second.release()
