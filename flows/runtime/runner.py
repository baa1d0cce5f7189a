"""Starts and stops the process of `serving.py`. It does not import Prefect."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator

from filelock import FileLock, Timeout

from nightbench.config import Config
from nightbench.errors import NightbenchError
from nightbench.local import home
from nightbench.local.processes import ending, guarded

_STOP_S = 45


@contextlib.contextmanager
def alone(identity: str) -> Iterator[None]:
    """Two servers on one database would each take some of the nights."""
    try:
        held = FileLock(home.folder("serving") / f"{identity}.lock").acquire(blocking=False)
    except Timeout:
        raise NightbenchError("another `nightbench serve` is already serving this config") from None
    with held:
        yield


@contextlib.contextmanager
def started(config: Config, suffix: str) -> Iterator["subprocess.Popen[bytes]"]:
    """Prefect's runner, once it serves. In a guarded process, it leaves no flow behind if we are killed."""
    ours, theirs = os.pipe()
    # -P keeps the files beside the config off the import path.
    command = [sys.executable, "-P", "-m", "nightbench.flows.runtime.serving", suffix, str(theirs)]
    log = sys.stderr.buffer
    with guarded(command, env=os.environ, cwd=config.folder, log=log, descriptors=[theirs]) as runner:
        os.close(theirs)
        with os.fdopen(ours) as pipe:
            if (answer := pipe.read()) != "\n":
                raise NightbenchError(answer.strip() or f"Prefect's runner {ending(runner.wait())}")
        try:
            yield runner
        finally:
            runner.terminate()  # It cancels its run and pauses the schedule, so that nights do not queue up.
            with contextlib.suppress(subprocess.TimeoutExpired):
                runner.wait(_STOP_S)
