"""One version of the code in a comparison, with its workers."""

import contextlib
import copy
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from threading import Event
from typing import Any

from ..records import Attempt, Key, Machine, Source, Status
from ..runner.leased import LeasedDevice
from ..runner.plan import PlannedBenchmark, kernels_in, survey
from ..runner.restarting import RestartingWorker
from ..runner.supervise import Supervisor
from ..runner.worker import Worker
from ..runner.workspace import Workspace


class Side(LeasedDevice):
    def __init__(self, workspace: Workspace, machine: Machine, stop: Event) -> None:
        super().__init__(replace(workspace, companions=1), machine, stop)
        self.kernels: dict[str, PlannedBenchmark] = {}
        self.problems: list[str] = []
        self.not_run: list[str] = []
        self.sources: list[Source] = [tree.source for tree in workspace.trees]  # and what was seen in use
        self._supervisor: Supervisor | None = None
        self._loaded: Path | None = None  # the benchmark file of that supervisor's worker
        self._used = False
        self.callback(self.rest)

    @property
    def runs_a_command(self) -> bool:
        entry = self.workspace.entry_of(self._loaded)
        return bool(entry and entry.command)

    def unopened(self, root: Path, /, **env: str) -> Worker:
        if not all(tree.key for tree in self.workspace.trees):
            env["PYTHONDONTWRITEBYTECODE"] = "1"  # The user's working tree is left as it is.
        return super().unopened(root, **env)

    def expect(self, workers: int) -> None:
        """So many will be needed. They start together, on the cores that the other side leaves."""
        self.expected = min(workers, len(self.cores) // 2)

    def survey(self, wanted: Sequence[str]) -> None:
        self.rest()
        files = [(file, tree.root) for tree in self.workspace.trees for file in tree.benchmarks]
        if len(files) == 1:  # A worker that has imported no other file can go on to measure.
            plan = survey(self._serve(*files[0]).worker, self.workspace, wanted)
        else:
            with contextlib.closing(RestartingWorker(self)) as worker:
                plan = survey(worker, self.workspace, wanted)
        self.kernels, self.problems = {kernel.name: kernel for kernel in plan.kernels}, plan.problems
        self.not_run = plan.not_run

    def look_up(self, name: str, like: "Side") -> None:
        """Plan one kernel. If it is in the file where `like` has it, the worker that finds it stays."""
        theirs = like.kernels[name]
        for tree, other in zip(self.workspace.trees, like.workspace.trees, strict=True):
            file = tree.root / theirs.file.relative_to(theirs.root)
            if other.root == theirs.root and file in tree.benchmarks and not self.workspace.is_borrowed(file):
                worker = self._serve(file, tree.root).worker
                self.kernels |= {
                    found.name: found for found in kernels_in(worker, self.workspace, tree, file)
                }
        if not {name, theirs.formerly} & self.kernels.keys():
            self.survey([name])
        self.follow_renames(like)

    def follow_renames(self, newer: "Side") -> None:
        """List each benchmark under the name that `newer` has given it with `formerly`."""
        for renamed in newer.kernels.values():
            if renamed.formerly in self.kernels and renamed.name not in self.kernels:
                self.kernels[renamed.name] = self.kernels.pop(renamed.formerly)

    def start(self, name: str, *, fresh: bool) -> None:
        kernel = self.kernels.get(name)
        if kernel is None:
            self.rest()
        elif self._loaded != kernel.file or (fresh and self._used):
            self._serve(kernel.file, kernel.root).start()

    def blank(self, key: Key) -> Attempt | None:
        rows = self.kernels[key[0]].rows if key[0] in self.kernels else ()
        return copy.deepcopy(next((row for row in rows if row.key[1:] == key[1:]), None))

    def measure(self, blank: Attempt) -> Attempt:
        """One attempt. What fails is marked in `blank`, so that a hang is waited for only once."""
        assert self._supervisor
        self._used, attempt = True, self._supervisor.measure(blank)[-1]
        ended = {line.impl: line for line in attempt.measurements if line.status != Status.OK}
        blank.measurements = [ended.get(line.impl, line) for line in blank.measurements]
        for source in (source for line in attempt.measurements for source in line.sources):
            if source not in self.sources:
                self.sources.append(source)
        return attempt

    def ask(self, command: str, **arguments: Any) -> Any:
        """Ask the worker that has been started."""
        assert self._supervisor
        return self._supervisor.ask(command, **arguments)

    def rest(self) -> None:
        """Leave the card. Spare workers stay, since they have not opened it."""
        if self._supervisor:
            self._supervisor.worker.close()
        self._supervisor = self._loaded = None

    def _serve(self, file: Path, root: Path) -> Supervisor:
        self.rest()
        any_in_file = PlannedBenchmark("", file, root, rows=(), suites={}, rated=False)
        self._supervisor, self._loaded, self._used = Supervisor(self, any_in_file), file, False
        return self._supervisor
