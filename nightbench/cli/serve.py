import contextlib
import os
import socket
import sys
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated
from zoneinfo import ZoneInfo

from typer import Option

from ..errors import NightbenchError, UsageError
from .console import output, progress
from .options import ConfigFile, load_config

if TYPE_CHECKING:
    from ..config.tables import Schedule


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
    from ..doctor.checks import refuse_at_once
    from ..flows.runtime import runner
    from ..flows.runtime.server import password_file, prefect_api
    from ..local import home
    from ..local.processes import ending
    from ..local.secrets import plain_url

    config = load_config(config_file)
    refuse_at_once(config)
    config.hand_to_flows()
    name = name or (socket.gethostname() if os.environ.get("PREFECT_API_URL") else "")
    if set(name) & set("/%&><"):
        raise UsageError("--name may hold none of / % & > <")
    suffix, identity = name and f"-{name}", home.key(config.file or config.folder)
    generated = not (os.environ.get("PREFECT_API_URL") or os.environ.get("PREFECT_API_AUTH_STRING"))
    with contextlib.suppress(KeyboardInterrupt), runner.alone(identity), contextlib.ExitStack() as stack:
        with progress():
            url = stack.enter_context(prefect_api(serving=(identity, port)))
            process = stack.enter_context(runner.started(config, suffix))
        output.print(f"Prefect: {plain_url(url).removesuffix('/api')}")
        if generated:  # A service's output goes to a log that others may read.
            shown = f"{os.environ['PREFECT_API_AUTH_STRING']}, also " if sys.stdout.isatty() else ""
            output.print(f"Password: {shown}in {password_file()}", soft_wrap=True)
        output.print(f"Schedule: {_described(config.schedule)}")
        output.print(f"By hand: run the deployment nightbench-nightly/manual{suffix}. Ctrl-C stops serving.")
        raise NightbenchError(f"Prefect's runner {ending(process.wait())}")


def _described(schedule: "Schedule") -> str:
    from ..analysis.calendar import next_due

    if not schedule.cron:
        return 'none. For 02:00 every night, put cron = "0 2 * * *" under [schedule].'
    due = next_due(schedule.cron, schedule.timezone, datetime.now(UTC))
    local = due.astimezone(ZoneInfo(schedule.timezone))
    return f"{schedule.cron} in {schedule.timezone}; next at {local:%Y-%m-%d %H:%M}"
