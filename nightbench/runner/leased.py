"""The devices that a command holds, each with its own cores and with workers started ahead of need."""

import contextlib
import contextvars
import os
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path
from typing import Protocol, TypeVar

from ..devices import cores, leases
from ..records import Machine
from . import preloads
from .worker import CannotStart, Worker
from .workspace import Workspace

_MOST_SPARES = 12


class _OfFile(Protocol):
    @property
    def file(self) -> Path: ...


_Job = TypeVar("_Job", bound=_OfFile)
_Done = TypeVar("_Done")


class LeasedDevice(contextlib.ExitStack):
    """One leased device. A single thread uses it at a time."""

    def __init__(self, workspace: Workspace, machine: Machine, stop: threading.Event) -> None:
        super().__init__()
        self.workspace, self.machine, self.stop = workspace, machine, stop
        self.cores = cores.cores_of(machine)
        # The workers that will be asked for, each as its benchmark file if that is known.
        self.expected: list[Path | None] = []
        self._spares: dict[Path, list[Worker]] = defaultdict(list)

    def worker(self, root: Path, file: Path | None = None) -> Worker:
        """A fresh process for the benchmarks of one tree, or only for `file`. The caller closes it."""
        spare = self._spare(root, file)
        if (entry := self.workspace.entry_of(file)) and entry.script and entry.env:
            spare.close()  # It has imported torch, which reads some variables only then.
            spare = self.unopened(root, **entry.env)
        try:
            return spare.opened()
        except CannotStart as failure:
            if not (failure.killed or spare.preloaded):
                raise
            return self.unopened(root).opened()

    def unopened(self, root: Path, preload: frozenset[str] = frozenset(), /, **env: str) -> Worker:
        workspace = self.workspace.seen_from(root)
        return Worker(workspace, self.machine, cores=self.cores, stop=self.stop, env=env, preload=preload)

    def start_spares(self, root: Path) -> None:
        """Start the expected workers together, since their imports take seconds."""
        if not self._spares[root]:
            self._spares[root] += [
                self.enter_context(self.unopened(root, preloads.recall(self.workspace, file)))
                for file in self.expected[: min(len(self.cores), _MOST_SPARES)]
            ]

    def _spare(self, root: Path, file: Path | None) -> Worker:
        spares, wanted = self._spares[root], preloads.recall(self.workspace, file)
        self.expected[:1] = [file]
        # No benchmark is given a compiler that it would not have imported itself.
        if not any(spare.preloaded <= wanted for spare in spares):
            while spares:
                spares.pop().close()
            self.start_spares(root)
        for spare in (spare for of_root in self._spares.values() for spare in of_root):
            spare.wait_for_imports()  # All finish before anything is timed.
        del self.expected[0]
        best = max(spares, key=lambda spare: (spare.preloaded <= wanted, len(spare.preloaded)))
        spares.remove(best)
        return best


class LeasedDevices(contextlib.ExitStack):
    """One device, waited for if need be, and more of the same model if they are free."""

    def __init__(
        self, workspace: Workspace, *, wait_s: float | None = None, wait_for_quiet: bool = False
    ) -> None:
        super().__init__()
        self.workspace, self._stop = workspace, threading.Event()
        self.held: list[LeasedDevice] = []
        wait_s = workspace.config.measure.wait_s if wait_s is None else wait_s
        self._add(self.enter_context(leases.lease(wait_s, quiet=wait_for_quiet)))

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
                device.expected = [job.file for job in list(waiting)[:: len(self.held)]]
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
