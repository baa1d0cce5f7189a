import contextlib
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated
from zoneinfo import ZoneInfo

from typer import Option

from ..errors import NightbenchError, UsageError
from .console import output, progress
from .options import ConfigFile

if TYPE_CHECKING:
    from ..config import Config
    from ..config.tables import Schedule

_STOP_S = 45


def serve(
    config_file: ConfigFile = None,
    port: Annotated[
        int, Option(min=0, max=65535, metavar="N", help="Of the embedded server, on 127.0.0.1. 0 picks one.")
    ] = 4200,
    name: Annotated[
        str | None,
        Option(
            metavar="TEXT", help="Ends the deployments' names. Default on a team's server: the host name."
        ),
    ] = None,
) -> None:
    """Run the schedule on this machine, with Prefect's UI."""
    from .. import config as configuration
    from ..doctor.checks import refuse_at_once
    from ..flows.runtime.server import password_file, prefect_api
    from ..local import home
    from ..local.processes import ending
    from ..local.secrets import plain_url

    config = configuration.load(config_file)
    refuse_at_once(config)
    config.hand_to_flows()
    name = name or (socket.gethostname() if os.environ.get("PREFECT_API_URL") else "")
    if set(name) & set("/%&><"):
        raise UsageError("--name may hold none of / % & > <")
    suffix, identity = name and f"-{name}", home.key(config.file or config.folder)
    generated = not (os.environ.get("PREFECT_API_URL") or os.environ.get("PREFECT_API_AUTH_STRING"))
    with contextlib.suppress(KeyboardInterrupt), _alone(identity), contextlib.ExitStack() as stack:
        with progress():
            url = stack.enter_context(prefect_api(serving=(identity, port)))
            runner = stack.enter_context(_runner(config, suffix))
        output.print(f"Prefect: {plain_url(url).removesuffix('/api')}")
        if generated:  # A service's output goes to a log that others may read.
            shown = f"{os.environ['PREFECT_API_AUTH_STRING']}, also " if sys.stdout.isatty() else ""
            output.print(f"Password: {shown}in {password_file()}", soft_wrap=True)
        output.print(f"Schedule: {_described(config.schedule)}")
        output.print(f"By hand: run the deployment nightbench-nightly/manual{suffix}. Ctrl-C stops serving.")
        raise NightbenchError(f"Prefect's runner {ending(runner.wait())}")


@contextlib.contextmanager
def _alone(identity: str) -> Iterator[None]:
    """Two servers on one database would each take some of the nights."""
    from filelock import FileLock, Timeout

    from ..local import home

    try:
        held = FileLock(home.folder("serving") / f"{identity}.lock").acquire(blocking=False)
    except Timeout:
        raise NightbenchError("another `nightbench serve` is already serving this config") from None
    with held:
        yield


@contextlib.contextmanager
def _runner(config: "Config", suffix: str) -> Iterator["subprocess.Popen[bytes]"]:
    """Prefect's runner, once it serves. In a guarded process, it leaves no flow behind if we are killed."""
    from ..local.processes import ending, guarded

    ours, theirs = os.pipe()
    # -P keeps the files beside the config off the import path.
    command = [sys.executable, "-P", "-m", "nightbench.flows.runtime.serving", suffix, str(theirs)]
    log = sys.stderr.buffer
    with guarded(command, env=os.environ, cwd=config.folder, log=log, descriptors=[theirs]) as runner:
        os.close(theirs)
        with os.fdopen(ours) as pipe:
            if (answer := pipe.read()) != "\n":
                raise NightbenchError(answer.strip() or f"Prefect's runner {ending(runner.wait())}")
        try:
            yield runner
        finally:
            runner.terminate()  # It cancels its run and pauses the schedule, so that nights do not queue up.
            with contextlib.suppress(subprocess.TimeoutExpired):
                runner.wait(_STOP_S)


def _described(schedule: "Schedule") -> str:
    from ..analysis.calendar import next_due

    if not schedule.cron:
        return 'none. For 02:00 every night, put cron = "0 2 * * *" under [schedule].'
    due = next_due(schedule.cron, schedule.timezone, datetime.now(UTC))
    local = due.astimezone(ZoneInfo(schedule.timezone))
    return f"{schedule.cron} in {schedule.timezone}; next at {local:%Y-%m-%d %H:%M}"
