"""Imports the slow libraries once, and forks a process for each request from `sitecustomize.py`.

Run as `fork_server.py KIND DESCRIPTOR`. Nothing of nightbench is imported before the fork.
"""

import contextlib
import fcntl
import gc
import importlib
import importlib.util
import logging
import marshal
import os
import runpy
import select
import signal
import socket
import sys
import threading
from pathlib import Path

LIBRARIES = {
    "worker": ["torch", "numpy.random", "statistics"],
    "command": [
        *("prefect.main", "prefect.flow_engine", "prefect.task_engine", "prefect.artifacts"),
        *("pandas", "pyarrow.parquet", "pyarrow.dataset", "scipy.special", "matplotlib.figure"),
        *("fastapi.encoders", "pydantic.v1", "anyio._backends._asyncio", "prefect.utilities.visualization"),
        *("apprise", "filelock", "git", "jinja2", "typer"),
    ],
}


class HiddenPrefect:
    """Prefect reads its settings as it is imported. This puts that off until the program imports it."""

    def __init__(self):
        names = [name for name in sys.modules if name.partition(".")[0] == "prefect"]
        self._modules = {name: sys.modules.pop(name) for name in names}
        logging.basicConfig(handlers=[], level=logging.WARNING, force=True)

    def find_spec(self, name, *_):
        return importlib.util.spec_from_loader(name, self) if name == "prefect" else None

    def create_module(self, spec):
        return None

    def exec_module(self, module):
        sys.modules.update(self._modules)
        self._modules["prefect.context"].refresh_global_settings_context()
        self._modules["prefect.logging.configuration"].setup_logging(incremental=False)


def collect_children(*_):
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def next_caller(listener):
    """Returns only in a forked process, with the connection to the caller that it is to replace."""
    signal.signal(signal.SIGCHLD, collect_children)
    while True:
        caller, _ = listener.accept()
        if not os.fork():
            break
        caller.close()
    listener.close()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if pid := os.fork():
        with contextlib.suppress(ConnectionError):
            watch(pid, caller)
        os._exit(0)
    return caller


def watch(pid, caller):
    """Tell the caller how the process ends, and kill the process's group if the caller ends first."""
    os.setpgid(pid, pid)
    threading.Thread(target=kill_when_gone, args=(pid, caller), daemon=True).start()
    try:
        caller.send(b"%d" % pid)
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)  # conda-forge's Python has no pidfd_open.
    finally:
        os.killpg(pid, signal.SIGKILL)
    caller.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def kill_when_gone(pid, caller):
    gone = select.poll()
    gone.register(caller, select.POLLRDHUP)
    gone.poll()
    with contextlib.suppress(ProcessLookupError):
        os.killpg(pid, signal.SIGKILL)


def run_in_place_of(caller):
    with caller:
        message, received, _, _ = socket.recv_fds(caller, 1 << 20, 64)
    numbers, arguments, environment, folder, path = marshal.loads(message)
    out_of_the_way = [fcntl.fcntl(each, fcntl.F_DUPFD, max(numbers + received) + 1) for each in received]
    for descriptor in received:
        os.close(descriptor)
    for descriptor, number in zip(out_of_the_way, numbers, strict=True):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()  # Otherwise all workers would draw the same numbers.
    if arguments[0] == "-m":
        sys.argv, sys.path[:] = arguments[1:], [folder, *path]
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv, sys.path[:] = arguments, [str(Path(arguments[0]).resolve().parent), *path]
        runpy.run_path(arguments[0], run_name="__main__")


if __name__ == "__main__":
    gc.disable()
    for library in LIBRARIES[sys.argv[1]]:
        importlib.import_module(library)
    if "prefect" in sys.modules:
        sys.modules["apprise"].Apprise().add("json://127.0.0.1")  # The first URL imports every service.
        sys.meta_path.insert(0, HiddenPrefect())
    gc.freeze()
    gc.enable()
    run_in_place_of(next_caller(socket.socket(fileno=int(sys.argv[2]))))
