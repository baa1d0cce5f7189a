"""Spares each command and worker of the tests the seconds that torch, Prefect and pandas take to import."""

import contextlib
import os
import select
import socket
import sys
import tempfile
import threading
from pathlib import Path

from nightbench.flows.runtime.server import QUIET
from nightbench.local.processes import guarded

HERE = Path(__file__).parent


@contextlib.contextmanager
def fork_servers():
    """Gives the variables under which commands and workers are forked. A server starts at its first use."""
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))  # A socket's path must be short.
        env = os.environ | QUIET | {"PREFECT_HOME": str(folder / "prefect")}

        def start_when_called(kind, listener):
            select.select([listener], [], [])
            with listener:  # If the server dies, its callers are refused.
                command = [sys.executable, "-u", HERE / "fork_server.py", kind, str(listener.fileno())]
                server = guarded(command, env=env, cwd=folder, log=None, descriptors=[listener.fileno()])
                stack.enter_context(server)

        for kind in ("command", "worker"):
            listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
            listener.bind(str(folder / kind))
            listener.listen()
            threading.Thread(target=start_when_called, args=[kind, listener], daemon=True).start()
        yield {
            "FORK_SERVERS": str(folder),
            "FORKED_PREFIX": sys.prefix,
            "PYTHONPATH": os.pathsep.join(filter(None, [str(HERE), os.environ.get("PYTHONPATH")])),
        }
