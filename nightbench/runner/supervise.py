"""Measures a kernel's rows in workers, so that a crash or a hang costs one implementation of one row."""

import contextlib
import copy
import logging
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

from pydantic import TypeAdapter

from ..errors import UsageError
from ..protocol import Measured, RowReply, RowRequest
from ..records import Attempt, Machine, Row, Status, part
from ..repos import provenance
from . import compile_times
from .borrowed import skip_newer_code
from .leased import LeasedDevice
from .plan import PlannedBenchmark
from .restarting import RestartingWorker
from .worker import STARTUP_S, CannotStart, Worker, WorkerFailure

log = logging.getLogger(__name__)

_REPLY = TypeAdapter(RowReply)


def measure_rows(device: LeasedDevice, kernel: PlannedBenchmark) -> Iterator[list[Attempt]]:
    """Yield the attempts at each of the kernel's blank rows, from a fresh process."""
    supervisor = Supervisor(device, kernel)
    with contextlib.closing(supervisor.worker):
        for index, row in enumerate(kernel.rows, 1):
            again = f", rerun {row.round}" if row.round else ""
            log.info("%s %s %s%s", *row.key, again, extra={"step": (index, len(kernel.rows))})
            yield supervisor.measure(row)


class Supervisor:
    def __init__(self, device: LeasedDevice, kernel: PlannedBenchmark) -> None:
        self._workspace, self._kernel = device.workspace, kernel
        self.worker = RestartingWorker(device, kernel.file, self._load)
        self._cannot_load: WorkerFailure | None = None  # Every later row would fail alike.

    def start(self) -> None:
        """Have a worker ready before it is needed. A failure is met again, and reported, by the first row."""
        try:
            self.worker.ask(self._kernel.root, "ready", STARTUP_S)
        except (WorkerFailure, CannotStart, UsageError):
            self.worker.close()

    def measure(self, planned: Attempt) -> list[Attempt]:
        blank = copy.deepcopy(planned)
        attempts = [blank]
        while passing := [line for line in blank.measurements if line.status == Status.OK]:
            try:
                attempts = self._ask(blank)
                break
            except WorkerFailure as failure:
                # With a culprit known, the others get a new process and a new deadline.
                for line in [line for line in passing if line.impl == failure.culprit] or passing:
                    line.status, line.reason, line.log = failure.status, failure.reason, failure.log
        return [self._finished(attempt) for attempt in attempts]

    def ask(self, command: str, **arguments: Any) -> Any:
        timeout_s = self._workspace.row_timeout_s(self._kernel.file)
        return self.worker.ask(self._kernel.root, command, timeout_s, **arguments)

    def _ask(self, blank: Attempt) -> list[Attempt]:
        if self._cannot_load:
            raise self._cannot_load
        ended = [line for line in blank.measurements if line.status != Status.OK]
        request = RowRequest(**part(blank, Row), ended={line.impl: line.status for line in ended})
        try:
            said = self.ask("measure", row=asdict(request))
        except (CannotStart, UsageError) as error:
            self.worker.close()
            self._cannot_load = WorkerFailure(Status.ERROR, str(error), "", None)
            raise self._cannot_load from None
        reply, printed = _REPLY.validate_python(said), self.worker.take_log()
        attempts = [_attempt(blank, measured) for measured in reply.attempts]
        compile_times.restore(self._workspace, self.worker.machine, attempts)
        trees = {tree.root: tree.source for tree in self._workspace.trees}
        for line in (line for attempt in attempts for line in attempt.measurements):
            line.log = line.log or printed
            if line.status != Status.SKIPPED:
                line.sources = provenance.of_origins(reply.origins[line.impl], trees)
        if self._workspace.is_borrowed(self._kernel.file):
            skip_newer_code(attempts, reply.origins, self._workspace)
        return attempts

    def _load(self, worker: Worker) -> None:
        timeout_s = self._workspace.load_timeout_s(self._kernel.file, STARTUP_S)
        try:
            worker.ask("load", timeout_s, file=self._kernel.file, root=self._kernel.root)
        except WorkerFailure as failure:
            failure.status = Status.ERROR
            self._cannot_load = None if failure.killed else failure
            raise

    def _finished(self, attempt: Attempt) -> Attempt:
        vars(attempt).update(part(self.worker.machine, Machine))
        records: list[tuple[Any, tuple[str, ...]]] = [(attempt, ("method_note", "kernel_note"))]
        texts = ("reason", "log", "note", "path")
        for record, names in records + [(line, texts) for line in attempt.measurements]:
            for name in names:
                text, is_label = getattr(record, name), name == "path"
                setattr(
                    record, name, (text and self._workspace.publishable(text, sure_only=is_label)) or None
                )
        return attempt


def _attempt(planned: Attempt, measured: Measured) -> Attempt:
    """The stored record. An implementation that had ended before the request keeps its earlier result."""
    found = {line.impl: line for line in measured.measurements}
    lines = [found[line.impl] if line.status == Status.OK else replace(line) for line in planned.measurements]
    return replace(planned, **vars(replace(measured, measurements=lines)))
