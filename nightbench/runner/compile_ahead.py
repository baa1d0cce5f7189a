"""Fills the JIT caches from many processes at once, before anything is timed.

It only saves time. Whatever fails here is met again, and reported, when its row is measured.
"""

import contextlib
import logging
import threading
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ..devices import gpus
from ..errors import NightbenchError
from ..local import home
from ..records import SELF_TIMED, Attempt, Row, part
from . import compile_times
from .leased import LeasedDevice, LeasedDevices
from .plan import PlannedBenchmark
from .worker import STARTUP_S, Stopped

log = logging.getLogger(__name__)

_FEWEST_ROWS = 8  # Fewer compile in less time than the processes take to start.
_MOST_JOBS = 16  # on one card, where each takes a CUDA context and a row's memory
_MOST_FAILURES = 2


@dataclass
class _Backlog:
    kernel: PlannedBenchmark
    rows: deque[Attempt]
    workers: int = 0
    failures: int = 0

    @property
    def need(self) -> tuple[bool, float]:
        return not self.workers, len(self.rows) / (self.workers + 1)

    @property
    def wants_help(self) -> bool:
        return len(self.rows) > 2 * self.workers and self.failures < _MOST_FAILURES


def compile_ahead(
    devices: LeasedDevices, kernels: Sequence[PlannedBenchmark], at: LeasedDevice | None = None
) -> None:
    """`at` takes the place of the held devices, where the kernels are of another workspace."""
    held = [at] if at else devices.held
    first = held[0]
    backlogs = [_Backlog(k, deque(row for row in k.rows if _needs_compiling(first, row))) for k in kernels]
    rows = sum(len(backlog.rows) for backlog in backlogs)
    jobs = [device for device in held for _ in range(_jobs_at(device))]
    if rows < _FEWEST_ROWS or len(jobs) < 2:
        return
    log.info("compiling %d rows ahead, in up to %d processes", rows, len(jobs))
    choosing = threading.Lock()

    def attend(device: LeasedDevice) -> None:
        while True:
            with choosing:
                backlog = max((b for b in backlogs if b.wants_help), key=lambda b: b.need, default=None)
                if backlog is None:
                    return
                backlog.workers += 1
            finished = _work_off(device, backlog)
            with choosing:
                backlog.workers -= 1
                backlog.failures += not finished

    devices.together([partial(attend, device) for device in jobs])


def _jobs_at(device: LeasedDevice) -> int:
    if gpus.why_one_process(device.machine):
        return 0
    asked = device.workspace.config.measure.compile_jobs
    default = min(len(device.cores), _MOST_JOBS) if device.machine.device_uuid else 0
    return default if asked is None else asked


def _work_off(device: LeasedDevice, backlog: _Backlog) -> bool:
    kernel, timeout_s = backlog.kernel, device.workspace.config.measure.timeout_s
    try:
        # Inductor would start a pool of its own, as large as the machine, in every process.
        with device.unopened(kernel.root, TORCHINDUCTOR_COMPILE_THREADS="1").opened() as worker:
            worker.ask("load", STARTUP_S, file=kernel.file, root=kernel.root)
            while row := _next(backlog):
                seconds = worker.ask("precompile", timeout_s, row=part(row, Row))
                compile_times.longest(device.workspace, device.machine, row.key, seconds)
                if mark := _mark(device, row):
                    mark.parent.mkdir(parents=True, exist_ok=True)
                    mark.touch()
    except Stopped:
        raise
    except NightbenchError as error:
        log.debug("%s was not compiled ahead: %s", kernel.name, error)
        return False
    return True


def _next(backlog: _Backlog) -> Attempt | None:
    with contextlib.suppress(IndexError):
        return backlog.rows.popleft()
    return None


def _mark(device: LeasedDevice, row: Attempt) -> Path | None:
    folder = device.workspace.jit_folder
    return folder and folder / "compiled" / home.key(device.machine.device, row.key)


def _needs_compiling(device: LeasedDevice, row: Attempt) -> bool:
    """A self-timed row cannot be run without being timed."""
    mark = _mark(device, row)
    return row.timer != SELF_TIMED and not (mark and mark.exists())
