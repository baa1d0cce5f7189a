"""Creates the work pool, its queues and the deployments on the team's server. Run it again after a change.

The schedule and the queues come from nightbench.toml, from which the page also tells a missed night.
"""

import contextlib
import io
import os
import sys
from pathlib import Path

from nightbench import config as configuration
from nightbench.config import Config, cron
from nightbench.config.values import FLEET_QUEUE
from nightbench.errors import NightbenchError, UsageError
from nightbench.flows.runtime.server import QUIET, failures_explained
from nightbench.local.proxies import exempt_loopback

POOL = "nightbench"
# It has no placeholders and admits no variables, so no trigger can set a command, an environment or a folder.
JOB_TEMPLATE = {
    "job_configuration": {"stream_output": True},
    "variables": {"type": "object", "properties": {}, "additionalProperties": False},
}


def create_pool(config: Config) -> None:
    """`prefect work-pool create` would make the server fetch a list of worker types from the internet."""
    from prefect.client.orchestration import get_client
    from prefect.client.schemas.actions import WorkPoolCreate
    from prefect.exceptions import ObjectAlreadyExists

    with get_client(sync_client=True) as client:
        pool = WorkPoolCreate(name=POOL, type="process", base_job_template=JOB_TEMPLATE)
        client.create_work_pool(pool, overwrite=True)
        for queue in (*config.fleet.all_queues, FLEET_QUEUE):
            with contextlib.suppress(ObjectAlreadyExists):
                client.create_work_queue(queue, work_pool_name=POOL)


def deploy(config: Config) -> None:
    from prefect.cli import app

    schedule, queues = config.schedule, config.fleet.all_queues
    expression, day_or = cron.for_prefect(schedule.cron or "0 2 * * *")  # One that is off needs it too.
    os.environ.update(
        FIRST_QUEUE=queues[0] if queues else "default",
        CRON=expression,
        DAY_OR=str(day_or),
        TIMEZONE=schedule.timezone,
        SUITE=schedule.suite or "",
        NIGHTLY_IS_SCHEDULED=str(bool(schedule.cron and not queues)),
        FLEET_IS_SCHEDULED=str(bool(schedule.cron and queues)),
    )
    os.chdir(Path(__file__).parent)
    sys.argv[1:] = ["--no-prompt", "deploy", "--all"]
    # Prefect advises a worker for the whole pool, which would take every queue's runs at once.
    try:
        with contextlib.redirect_stdout(said := io.StringIO()):
            app()
    except SystemExit as ended:
        if ended.code:
            raise NightbenchError(f"Prefect did not deploy:\n{said.getvalue().strip()}") from None
    workers = [*queues, FLEET_QUEUE] if queues else ["default"]
    print(f"Registered. Start one nightbench-worker@QUEUE service for each queue: {', '.join(workers)}")


def main() -> None:
    os.environ.update(QUIET)  # before Prefect is imported
    exempt_loopback()
    config = configuration.load()
    if not (config.file and os.environ.get("PREFECT_API_URL")):
        raise UsageError("set NIGHTBENCH_CONFIG to the hosts' nightbench.toml, and PREFECT_API_URL")
    with failures_explained():
        create_pool(config)
        deploy(config)


if __name__ == "__main__":
    try:
        main()
    except NightbenchError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
