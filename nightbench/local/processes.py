"""Child processes that cannot outlive this one."""

import contextlib
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

_GUARD = Path(__file__).with_name("guard.py")
_EXIT_WAIT_S = 30


def under_guard(command: Sequence[str], descriptors: Sequence[int] = ()) -> list[str]:
    """A command line that runs `command`, and kills it and its descendants once its input is closed."""
    return [sys.executable, "-I", "-S", str(_GUARD), " ".join(map(str, descriptors)), *command]


@contextlib.contextmanager
def guarded(
    command: Sequence[str],
    *,
    env: Mapping[str, str],
    cwd: Path,
    log: IO[bytes],
    descriptors: Sequence[int] = (),
) -> Iterator["subprocess.Popen[bytes]"]:
    """Start `command` with no input and its output in `log`. Leaving kills it and all that it started."""
    guard = subprocess.Popen(
        under_guard(command, descriptors),
        stdin=subprocess.PIPE,
        stdout=log,
        stderr=log,
        env=env,
        cwd=cwd,
        pass_fds=descriptors,
        start_new_session=True,
    )
    try:
        yield guard
    finally:
        assert guard.stdin
        guard.stdin.close()
        # A process stuck inside the driver cannot be killed, and must not hold up the night.
        with contextlib.suppress(subprocess.TimeoutExpired):
            guard.wait(_EXIT_WAIT_S)


def ending(code: int) -> str:
    """How a guarded command ended, in words."""
    if code - 128 in set(signal.Signals):
        return f"was killed by {signal.Signals(code - 128).name}"
    return f"exited with code {code}"
