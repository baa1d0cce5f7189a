"""A Prefect server on loopback that lasts as long as one command."""

import contextlib
import http.client
import logging
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator

from filelock import FileLock

from ..errors import NightbenchError
from . import home
from .processes import ending, guarded

log = logging.getLogger(__name__)

QUIET = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
}
_EMBEDDED = {
    "PREFECT__SERVER_EPHEMERAL": "1",  # no scheduler or other background service beside the measurements
    "PREFECT__SERVER_FINAL": "1",
    "PREFECT_UI_ENABLED": "0",
    "PREFECT_API_BLOCKS_REGISTER_ON_START": "0",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_READ_BATCH_SIZE": "100",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "100",
    # Prefect rounds this down to whole seconds, and at zero it spins on a core beside the measurements.
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
}
_START_S = 180.0
_DRAIN_S = 1.3
_STOP_S = 10.0


@contextlib.contextmanager
def prefect_api() -> Iterator[None]:
    """Point Prefect, which must not be imported yet, at the team's server or at one of our own.

    Prefect's own temporary server would survive a kill -9, and a user's profile could name a remote one.
    """
    os.environ.update(QUIET, PREFECT_HOME=str(home.folder("prefect")))
    if os.environ.get("PREFECT_API_URL"):
        yield
        return
    with embedded_server() as url:
        os.environ["PREFECT_API_URL"] = url
        yield


@contextlib.contextmanager
def embedded_server() -> Iterator[str]:
    log.info("starting Prefect")
    folder = home.folder("prefect")
    ours = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    env = ours | QUIET | _EMBEDDED | {"PREFECT_HOME": str(folder)}
    with contextlib.ExitStack() as stack:
        # Bound here and inherited, so that no other process can take the port in between.
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        port, descriptor = listener.getsockname()[1], listener.fileno()
        command = [sys.executable, "-m", "uvicorn", "--factory", "prefect.server.api.server:create_app"]
        command += ["--fd", str(descriptor), "--log-level", "error", "--lifespan", "on"]
        with FileLock(folder / "start.lock"):  # Two first starts would race in the migrations.
            output = stack.enter_context((folder / "server.log").open("wb"))
            server = stack.enter_context(
                guarded(command, env=env, cwd=folder, log=output, descriptors=[descriptor])
            )
            listener.close()
            if not _answers(port):
                how = "did not answer" if server.poll() is None else ending(server.returncode)
                raise NightbenchError(
                    f"the Prefect server {how}; see {output.name}. That folder may be deleted."
                )
        try:
            yield f"http://127.0.0.1:{port}/api"
        finally:
            time.sleep(_DRAIN_S)  # Task states reach the database through a queue.
            server.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                server.wait(_STOP_S)


def _answers(port: int) -> bool:
    """The request waits in the socket's backlog until the server is up, and fails if the server dies."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=_START_S)) as connection:
        try:
            connection.request("GET", "/api/health")
            return connection.getresponse().status == http.client.OK
        except (OSError, http.client.HTTPException):
            return False
