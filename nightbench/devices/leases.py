"""Leases on GPUs, so that two commands never measure on one card."""

import contextlib
import logging
import time
from collections.abc import Iterator
from pathlib import Path

from ..errors import NightbenchError
from ..local.locks import shared_between_users
from ..records import Machine
from . import gpus

log = logging.getLogger(__name__)

# Shared by every user and every NIGHTBENCH_HOME of the machine.
LEASE_FOLDER = Path("/tmp")
_POLL_S = 0.2


@contextlib.contextmanager
def lease(wait_s: float, *, quiet: bool = False) -> Iterator[Machine]:
    """Hold the least used allowed GPU, or the CPU if there is none. The OS frees the lock if we die.

    With `quiet`, other programs' processes are waited for too. If they stay, the rows will be labelled.
    """
    if not gpus.allowed():
        yield gpus.first_machine()
        return
    deadline, announced = time.monotonic() + wait_s, False
    while True:
        late = time.monotonic() >= deadline
        with lease_if_free(quiet=quiet and not late) as machine:
            if machine:
                yield machine
                return
        if late:
            exclusive = any(gpu.exclusive for gpu in gpus.allowed())
            holder = (
                "another process, in compute mode EXCLUSIVE_PROCESS," if exclusive else "another nightbench"
            )
            raise NightbenchError(f"{holder} held every allowed GPU for {wait_s:g} s (wait_s)")
        if not announced:
            announced = True
            log.info("every allowed GPU is busy; waiting up to %g s", wait_s)
        time.sleep(_POLL_S)


@contextlib.contextmanager
def lease_if_free(*, quiet: bool = True) -> Iterator[Machine | None]:
    for load, gpu in sorted(((gpus.load(gpu), gpu) for gpu in gpus.allowed()), key=lambda pair: pair[0]):
        if load.processes and (quiet or gpu.exclusive):
            continue
        with shared_between_users(LEASE_FOLDER / f"nightbench-{gpu.uuid}.lock") as held:
            if held:
                yield gpus.machine_of(gpu)
                return
    yield None
