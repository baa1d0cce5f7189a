"""The host's end of a worker process: requests with deadlines, and which implementation failed one."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Self

from ..errors import NightbenchError, UsageError
from ..local import home
from ..local.processes import ending, guarded
from ..local.secrets import without_credentials
from ..records import Machine, Status
from .workspace import Workspace

_BOOT = Path(__file__).parents[1] / "worker" / "boot.py"
STARTUP_S = 300.0
_LOG_BYTES = 8000
_STACK_DUMP_S = 0.3
_LOOK_EVERY_S = 0.1
# Whether glibc gives a freed tensor's pages back varies by process, and moves CPU ratios by 20%.
_KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(4 << 30)}


class WorkerFailure(NightbenchError):
    def __init__(self, status: Status, reason: str, log: str, culprit: str | None) -> None:
        super().__init__(reason)
        self.status, self.reason, self.log, self.culprit = status, reason, log, culprit
        self.killed = False  # by a signal from outside, so that another try may well succeed


class CannotStart(NightbenchError):
    def __init__(self, python: str, failure: WorkerFailure) -> None:
        super().__init__(f"no worker could start in {python}: {failure.reason}")
        self.killed = failure.killed


class Stopped(NightbenchError):
    """The command is ending, in another thread."""


class Worker(contextlib.ExitStack):
    """One process on one device, to be `opened` before use. After a failed request it is of no more use."""

    def __init__(
        self,
        workspace: Workspace,
        machine: Machine,
        *,
        cores: Sequence[int] = (),
        stop: threading.Event | None = None,
        env: Mapping[str, str] | None = None,
        under: Sequence[str] = (),  # a command that runs it, such as a profiler
    ) -> None:
        super().__init__()
        self.machine, self._python, self._stop = machine, workspace.python, stop or threading.Event()
        # Files without names, which not even kill -9 leaves behind.
        self._log = self.enter_context(tempfile.TemporaryFile("a+b"))  # noqa: SIM115
        self._current_impl = self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._socket, theirs = socket.socketpair()
        self.enter_context(self._socket)
        self._logged = 0
        self._failed_start: WorkerFailure | None = None
        env = {
            **({} if machine.device_uuid else _KEEP_FREED_MEMORY),
            **workspace.environment(),
            **(env or {}),
            "CUDA_VISIBLE_DEVICES": machine.device_uuid or "",
            "PYTHONUNBUFFERED": "1",
        }
        with theirs:
            descriptors = (theirs.fileno(), self._current_impl.fileno())
            command = [*under, workspace.python, str(_BOOT), *map(str, descriptors)]
            self._process = self.enter_context(
                guarded(command, env=env, cwd=home.folder("work"), log=self._log, descriptors=descriptors)
            )
        self._send(
            cores=list(cores),
            roots=[tree.root for tree in workspace.trees],
            lfs_missing=[file for tree in workspace.trees for file in tree.lfs_missing],
            pythonpath=workspace.pythonpath,
            self_timed={
                str(file): {"name": name, **entry.model_dump(exclude={"timeout_s"})}
                for file, (name, entry) in workspace.self_timed.items()
            },
            uuid=machine.device_uuid,
            method=asdict(workspace.method),
            exploration=workspace.exploration and asdict(workspace.exploration),
        )

    def wait_for_imports(self) -> None:
        try:
            if not self._failed_start:
                self.ask("ready", STARTUP_S)
        except WorkerFailure as failure:
            self._failed_start = failure

    def opened(self) -> Self:
        """Open the device, and learn which software runs on it."""
        with contextlib.ExitStack() as unless_opened:
            unless_opened.push(self)
            try:
                if self._failed_start:
                    raise self._failed_start
                self.machine = replace(self.machine, **self.ask("software", STARTUP_S))
            except WorkerFailure as failure:
                raise CannotStart(self._python, failure) from None
            unless_opened.pop_all()
        return self

    def ask(self, command: str, timeout_s: float, **arguments: Any) -> Any:
        self._send(command=command, **arguments)
        seen_running: Counter[str | None] = Counter()
        try:
            reply = self._receive(time.monotonic() + timeout_s, seen_running)
        except TimeoutError:
            self._process.send_signal(signal.SIGUSR1)
            time.sleep(_STACK_DUMP_S)
            failure = self._failure(Status.TIMEOUT, f"no result after {timeout_s:g} s")
            # Whoever spent the time, which need not be whoever was running when it ran out.
            failure.culprit = seen_running.most_common(1)[0][0]
            raise failure from None
        if reply is None:
            raise self._death()
        if "value" in reply:
            return reply["value"]
        reason = without_credentials(reply["reason"])
        raise UsageError(reason) if reply["usage"] else self._failure(reply["status"], reason)

    def finish(self, timeout_s: float) -> None:
        """Let the process end by itself, where closing would kill it."""
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            self._socket.shutdown(socket.SHUT_WR)
            self._process.wait(timeout_s)

    def take_log(self) -> str:
        """The end of what the process has printed since this was last asked."""
        size = os.fstat(self._log.fileno()).st_size
        start, cut = max(self._logged, size - _LOG_BYTES), size - _LOG_BYTES > self._logged
        self._logged = size
        text = os.pread(self._log.fileno(), size - start, start).decode(errors="replace")
        # Half a line could hold half a path or half a secret, which would no longer be recognised.
        return without_credentials("..." + text[text.find("\n") :] if cut else text).strip()

    def _send(self, **message: Any) -> None:
        with contextlib.suppress(ConnectionError):  # A dead worker is found out by the wait for its reply.
            self._socket.settimeout(None)
            self._socket.sendall(json.dumps(message, default=str).encode() + b"\n")

    def _receive(self, deadline: float, seen_running: Counter[str | None]) -> Any:
        received = bytearray()
        self._socket.settimeout(_LOOK_EVERY_S)
        while not received.endswith(b"\n"):
            if self._stop.is_set():
                raise Stopped("the run was stopped")
            try:
                chunk = self._socket.recv(1 << 20)
            except TimeoutError:
                seen_running[self._running()] += 1
                if time.monotonic() > deadline:
                    raise
                continue
            except ConnectionError:
                return None
            if not chunk:
                return None
            received += chunk
        return json.loads(received)

    def _death(self) -> WorkerFailure:
        try:
            how = ending(self._process.wait(5))
        except subprocess.TimeoutExpired:
            how = "closed its connection"
        failure = self._failure(Status.ERROR, f"the worker {how}")
        failure.killed = self._process.returncode - 128 in (signal.SIGKILL, signal.SIGTERM)
        if how.startswith("exited") and failure.log:
            failure.reason += f": {failure.log.splitlines()[-1]}"
        return failure

    def _failure(self, status: Status, reason: str) -> WorkerFailure:
        return WorkerFailure(status, reason, self.take_log(), self._running())

    def _running(self) -> str | None:
        return (
            os.pread(self._current_impl.fileno(), 4096, 0).partition(b"\n")[0].decode(errors="replace")
            or None
        )
