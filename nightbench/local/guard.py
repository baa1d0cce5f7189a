"""Runs a command, and leaves none of its descendants alive once it ends or the host does.

Run by path as `guard.py DESCRIPTORS COMMAND...`. Standard input is a pipe that only the host holds open,
so it closes however the host dies. A parent-death signal would reach the child alone, not its children.
"""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

_PR_SET_CHILD_SUBREAPER = 36


def _children() -> list[int]:
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(stat.parent.name))
    return found


def main(descriptors: list[int], command: list[str]) -> None:
    # Orphans are handed to this process, even those that started a session of their own.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=descriptors, process_group=0)
    except OSError as error:
        sys.exit(f"cannot run {command[0]}: {error.strerror}")
    for descriptor in descriptors:
        os.close(descriptor)

    def kill_when_input_closes() -> None:
        os.read(0, 1)
        child.kill()

    for number in (signal.SIGTERM, signal.SIGUSR1):
        signal.signal(number, lambda received, _: child.send_signal(received))
    threading.Thread(target=kill_when_input_closes, daemon=True).start()
    code = child.wait()
    while orphans := _children():
        for pid in orphans:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
    os._exit(code if code >= 0 else 128 - code)


if __name__ == "__main__":
    main([int(text) for text in sys.argv[1].split()], sys.argv[2:])
