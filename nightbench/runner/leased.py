"""The devices that a command holds, each with its own cores and with workers started ahead of need."""

import contextlib
import contextvars
import math
import os
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path
from typing import TypeVar

from ..devices import cores, leases
from ..records import Machine
from .worker import CannotStart, Worker
from .workspace import Workspace

_MOST_SPARES = 12

_Job = TypeVar("_Job")
_Done = TypeVar("_Done")


class LeasedDevice(contextlib.ExitStack):
    """One leased device. A single thread uses it at a time."""

    def __init__(self, workspace: Workspace, machine: Machine, stop: threading.Event) -> None:
        super().__init__()
        self.workspace, self.machine, self.stop = workspace, machine, stop
        self.cores = cores.cores_of(machine)
        self.expected = 0  # how many more workers will be asked for
        self._spares: dict[Path, list[Worker]] = defaultdict(list)

    def worker(self, root: Path, file: Path | None = None) -> Worker:
        """A fresh process for the benchmarks of one tree, or only for `file`. The caller closes it."""
        spare = self._spare(root)
        if (entry := self.workspace.entry_of(file)) and entry.script and entry.env:
            spare.close()  # It has imported torch, which reads some variables only then.
            spare = self.unopened(root, **entry.env)
        try:
            return spare.opened()
        except CannotStart as failure:
            if not failure.killed:
                raise
            return self.unopened(root).opened()

    def unopened(self, root: Path, /, **env: str) -> Worker:
        return Worker(self.workspace.seen_from(root), self.machine, cores=self.cores, stop=self.stop, env=env)

    def _spare(self, root: Path) -> Worker:
        """The expected workers start together, since their imports take seconds."""
        if not (spares := self._spares[root]):
            count = max(1, min(self.expected, len(self.cores), _MOST_SPARES))
            spares += [self.enter_context(self.unopened(root)) for _ in range(count)]
        for spare in (spare for of_root in self._spares.values() for spare in of_root):
            spare.wait_for_imports()  # All finish before anything is timed.
        self.expected -= 1
        return spares.pop(0)


class LeasedDevices(contextlib.ExitStack):
    """One device, waited for if need be, and more of the same model if they are free."""

    def __init__(self, workspace: Workspace, *, wait_for_quiet: bool = False) -> None:
        super().__init__()
        self.workspace, self._stop = workspace, threading.Event()
        self.held: list[LeasedDevice] = []
        self._add(self.enter_context(leases.lease(workspace.config.measure.wait_s, quiet=wait_for_quiet)))

    def grow_to(self, count: int) -> None:
        if set(self.held[0].cores) == os.sched_getaffinity(0):
            return  # With fewer cores than cards, one kernel would compile where another is being timed.
        while len(self.held) < count and (machine := self.enter_context(leases.lease_if_free())):
            self._add(machine)

    def distribute(self, jobs: Sequence[_Job], work: Callable[[LeasedDevice, _Job], _Done]) -> list[_Done]:
        """Do each job at whichever device is free. A job needs about one worker."""
        waiting, done = deque(jobs), []

        def attend(device: LeasedDevice) -> None:
            while not self._stop.is_set():
                device.expected = math.ceil(len(waiting) / len(self.held))
                try:
                    job = waiting.popleft()
                except IndexError:
                    return
                done.append(work(device, job))

        self.together([partial(attend, device) for device in self.held])
        return done

    def together(self, functions: Sequence[Callable[[], None]]) -> None:
        """Call each in a thread of its own. If one fails, or this thread is interrupted, all are stopped."""
        with ThreadPoolExecutor(len(functions)) as pool:
            try:
                futures = [pool.submit(contextvars.copy_context().run, function) for function in functions]
                for future in wait(futures, return_when=FIRST_EXCEPTION).done:
                    future.result()
            except BaseException:
                self._stop.set()
                raise

    def _add(self, machine: Machine) -> None:
        self.held.append(self.enter_context(LeasedDevice(self.workspace, machine, self._stop)))
