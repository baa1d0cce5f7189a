"""Measures a kernel's rows in workers, so that a crash or a hang costs one implementation of one row."""

import copy
import logging
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import TypeAdapter

from ..errors import NightbenchError
from ..records import Attempt, Machine, part
from . import gpus, provenance
from .plan import Kernel
from .worker import STARTUP_S, Worker, WorkerFailure
from .workspace import Workspace

log = logging.getLogger(__name__)

_ATTEMPT = TypeAdapter(Attempt)


def measure_rows(workspace: Workspace, kernel: Kernel, rows: Sequence[Attempt]) -> Iterator[Attempt]:
    """Yield the attempts at each blank row, from a fresh process on one leased device."""
    with gpus.lease() as machine:
        supervisor = _Supervisor(workspace.seen_from(kernel.root), kernel, machine)
        try:
            for index, row in enumerate(rows, 1):
                log.info("%s %s %s", kernel.name, row.config, row.mode, extra={"step": (index, len(rows))})
                yield from supervisor.measure(row)
        finally:
            supervisor.stop()


class _Supervisor:
    def __init__(self, workspace: Workspace, kernel: Kernel, machine: Machine) -> None:
        self._workspace, self._kernel, self._machine = workspace, kernel, machine
        self._worker: Worker | None = None
        self._cannot_load: WorkerFailure | None = None

    def measure(self, planned: Attempt) -> list[Attempt]:
        blank = copy.deepcopy(planned)
        attempts = [blank]
        while standing := [line for line in blank.measurements if line.status == "ok"]:
            try:
                attempts = self._ask(blank)
                break
            except WorkerFailure as failure:
                self.stop()
                # With a culprit known, the others get a new process and a new deadline.
                for line in [line for line in standing if line.impl == failure.culprit] or standing:
                    line.status, line.reason, line.log = failure.status, failure.reason, failure.log
        return [self._finished(attempt) for attempt in attempts]

    def stop(self) -> None:
        if self._worker:
            self._worker.close()
        self._worker = None

    def _ask(self, blank: Attempt) -> list[Attempt]:
        worker = self._loaded_worker()
        timeout_s = self._workspace.config.measure.timeout_s
        reply = worker.ask("measure", timeout_s, blank=_ATTEMPT.dump_python(blank))
        attempts, printed = list(map(_ATTEMPT.validate_python, reply["attempts"])), worker.take_log()
        trees = {tree.root: tree.source for tree in self._workspace.trees}
        for line in (line for attempt in attempts for line in attempt.measurements):
            line.log = line.log or printed
            if line.status != "skipped":
                line.sources = provenance.of_origins(reply["origins"][line.impl], trees)
        return attempts

    def _loaded_worker(self) -> Worker:
        if self._worker is None and self._cannot_load is None:
            try:
                self._worker = Worker(self._workspace, self._machine)
                self._machine = self._worker.machine
                self._worker.ask("load", STARTUP_S, file=self._kernel.file, root=self._kernel.root)
            except NightbenchError as error:
                self._cannot_load = WorkerFailure("error", str(error), getattr(error, "log", ""), None)
        if self._cannot_load:
            raise self._cannot_load
        assert self._worker
        return self._worker

    def _finished(self, attempt: Attempt) -> Attempt:
        vars(attempt).update(part(self._machine, Machine))
        records: list[tuple[Any, tuple[str, ...]]] = [(attempt, ("method_note", "kernel_note"))]
        for record, names in records + [(line, ("reason", "log", "note")) for line in attempt.measurements]:
            for name in names:
                setattr(record, name, self._workspace.publishable(getattr(record, name) or "") or None)
        return attempt
