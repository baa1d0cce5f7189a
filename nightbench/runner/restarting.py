"""A worker that is replaced by a fresh process whenever it fails."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .leased import LeasedDevice
from .worker import Stopped, Worker, WorkerFailure

log = logging.getLogger(__name__)


class RestartingWorker:
    def __init__(
        self,
        device: LeasedDevice,
        file: Path | None = None,
        prepare: Callable[[Worker], object] = lambda _: None,
    ) -> None:
        self._device, self._file, self._prepare = device, file, prepare
        self._worker: Worker | None = None
        self._root: Path | None = None
        self.machine = device.machine  # with the software's versions, once a worker has started

    def ask(self, root: Path, command: str, timeout_s: float, /, **arguments: Any) -> Any:
        """Ask a worker that sees the tree at `root` first."""
        try:
            return self._ask(root, command, timeout_s, arguments)
        except WorkerFailure as failure:
            if not failure.killed:
                raise
        # A person or the OOM killer did that. If the code was the cause, it will be killed again.
        log.warning("a worker was killed from outside; trying once more")
        return self._ask(root, command, timeout_s, arguments)

    def take_log(self) -> str:
        return self._worker.take_log() if self._worker else ""

    def close(self) -> None:
        if self._worker:
            self._worker.close()
        self._worker = None

    def _ask(self, root: Path, command: str, timeout_s: float, arguments: dict[str, Any]) -> Any:
        try:
            if self._worker is None or root != self._root:
                self.close()
                self._worker, self._root = self._device.worker(root, self._file), root
                self.machine = self._worker.machine
                self._prepare(self._worker)
            return self._worker.ask(command, timeout_s, **arguments)
        except WorkerFailure:
            self.close()
            # A service manager signals every process at once, and that is no failure of the row's.
            if self._device.stop.is_set():
                raise Stopped("the run was stopped") from None
            raise
