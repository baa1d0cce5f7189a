"""A Prefect server on loopback that lasts as long as one command."""

import contextlib
import fcntl
import http.client
import logging
import os
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import httpx
from filelock import FileLock

from nightbench.errors import NightbenchError
from nightbench.flows.runtime import internals
from nightbench.local import home
from nightbench.local.locks import create_once, lock_exclusively
from nightbench.local.processes import ending, guarded
from nightbench.local.proxies import exempt_loopback
from nightbench.local.secrets import without_credentials

log = logging.getLogger(__name__)

QUIET = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
}
_FOR_ONE_RUN = {**internals.NO_BACKGROUND_SERVICES, "PREFECT_UI_ENABLED": "0"}
_EMBEDDED = {
    **internals.SERVER_IS_FINAL,
    "PREFECT_API_BLOCKS_REGISTER_ON_START": "0",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_READ_BATCH_SIZE": "100",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "100",
    # Prefect rounds this down to whole seconds, and at zero it spins on a core beside the measurements.
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
}
_UVICORN = "import gc, uvicorn; gc.set_threshold(50_000); uvicorn.main()"  # It starts a quarter sooner so.
_START_S = 180.0
_DRAIN_S = 0.2
_STOP_S = 10.0
_LARGEST_DATABASE_BYTES = 64 << 20


@contextlib.contextmanager
def prefect_api(
    *, serving: tuple[str, int] | None = None, meanwhile: Callable[[], object] = lambda: None
) -> Iterator[str]:
    """Point Prefect, which must not be imported yet, at the team's server or at one of our own.

    `serving` is a key for the config and a port, for a server with the scheduler and the UI.
    `meanwhile` is called while ours starts, and may import Prefect.
    Prefect's own temporary server would survive a kill -9, and a user's profile could name a remote one.
    """
    folder = home.folder(f"prefect-{serving[0]}" if serving else "prefect")
    folder.chmod(0o700)  # The database holds the logs.
    os.environ.update(QUIET, PREFECT_HOME=str(folder))
    exempt_loopback()
    if url := os.environ.get("PREFECT_API_URL"):
        meanwhile()
        yield url
        return
    if not os.environ.get("PREFECT_API_AUTH_STRING"):
        os.environ["PREFECT_API_AUTH_STRING"] = password_file().read_text().strip()

    def starting(url: str) -> None:
        os.environ["PREFECT_API_URL"] = url
        meanwhile()

    with embedded_server(folder, serving[1] if serving else None, starting) as url:
        yield url


def password_file() -> Path:
    """The user:password of every server that this user's commands start."""
    file = home.folder("") / "password"
    create_once(file, f"nightbench:{secrets.token_hex(24)}\n".encode(), 0o600)
    return file


@contextlib.contextmanager
def failures_explained() -> Iterator[None]:
    """Put a failed call to the server into plain words."""
    server = f"the Prefect server at {os.environ.get('PREFECT_API_URL')}"
    try:
        yield
    except httpx.HTTPStatusError as error:
        status = error.response.status_code
        cures = {401: "set PREFECT_API_AUTH_STRING to its user:password", 404: "does its URL end in /api?"}
        cure = cures.get(status, error.response.text[:300])
        raise NightbenchError(without_credentials(f"{server} answered {status}; {cure}")) from None
    except httpx.HTTPError as error:
        raise NightbenchError(without_credentials(f"cannot reach {server}: {error}")) from None


@contextlib.contextmanager
def embedded_server(
    folder: Path, ui_port: int | None = None, meanwhile: Callable[[str], None] = lambda _: None
) -> Iterator[str]:
    log.info("starting Prefect")
    with contextlib.ExitStack() as stack:
        # Bound here and inherited, so that no other process can take the port in between.
        try:
            listener = stack.enter_context(socket.create_server(("127.0.0.1", ui_port or 0)))
        except OSError as error:
            why = os.strerror(error.errno or 0)
            raise NightbenchError(
                f"cannot listen on port {ui_port}: {why}; choose another with --port"
            ) from None
        port, descriptor = listener.getsockname()[1], listener.fileno()
        origin = f"http://127.0.0.1:{port}"
        env = _environment(folder, None if ui_port is None else origin)
        command = [sys.executable, "-c", _UVICORN, "--factory", internals.SERVER_FACTORY]
        command += ["--fd", str(descriptor), "--log-level", "error", "--lifespan", "on"]
        with FileLock(folder / "start.lock"):  # Two first starts would race in the migrations.
            if ui_port is None:
                stack.enter_context(_database_of_bounded_size(folder))
            output = stack.enter_context((folder / "server.log").open("wb"))
            server = stack.enter_context(
                guarded(command, env=env, cwd=folder, log=output, descriptors=[descriptor])
            )
            listener.close()
            meanwhile(f"{origin}/api")
            if not _answers(port):
                how = "did not answer" if server.poll() is None else ending(server.returncode)
                raise NightbenchError(
                    f"the Prefect server {how}; see {output.name}. That folder may be deleted."
                )
        try:
            yield f"{origin}/api"
        finally:
            time.sleep(_DRAIN_S)  # Task states reach the database through a queue.
            server.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                server.wait(_STOP_S)


@contextlib.contextmanager
def _database_of_bounded_size(folder: Path) -> Iterator[None]:
    """A server for one run has no service that deletes old runs, and no UI to show them. It starts afresh."""
    with (folder / "database.lock").open("ab") as users:
        files = list(folder.glob("prefect.db*"))
        is_unused = lock_exclusively(users.fileno())
        if is_unused and sum(file.stat().st_size for file in files) > _LARGEST_DATABASE_BYTES:
            for file in sorted(files, reverse=True):  # The journal first, or a new database would get it.
                file.unlink()
        fcntl.flock(users, fcntl.LOCK_SH)
        yield


def _environment(folder: Path, ui_origin: str | None) -> dict[str, str]:
    env = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    env |= QUIET | _EMBEDDED | {"PREFECT_HOME": str(folder)}
    if password := os.environ.get("PREFECT_API_AUTH_STRING"):
        env["PREFECT_SERVER_API_AUTH_STRING"] = password
    if ui_origin is None:
        return env | _FOR_ONE_RUN
    return env | {
        "PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED": "events,flow_runs",  # after 7 and 90 days
        "PREFECT_UI_API_URL": "/api",
        "PREFECT_UI_STATIC_DIRECTORY": str(folder / "ui"),
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        # By default any page in the user's browser could call the API.
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": ui_origin,
    }


def _answers(port: int) -> bool:
    """The request waits in the socket's backlog until the server is up, and fails if the server dies."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=_START_S)) as connection:
        try:
            connection.request("GET", "/api/health")
            return connection.getresponse().status == http.client.OK
        except (OSError, http.client.HTTPException):
            return False
