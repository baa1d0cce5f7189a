"""The process behind `nightbench serve`: it registers the deployments, and runs them one at a time.

Run as `serving SUFFIX DESCRIPTOR`. It writes a line to the descriptor: empty if it serves, or else why not.
"""

import asyncio
import os
import sys
from typing import Any

from prefect.runner import Runner
from prefect.schedules import Cron
from prefect.types.entrypoint import EntrypointType

from nightbench import config as configuration
from nightbench.config import cron
from nightbench.errors import NightbenchError
from nightbench.flows.nightly import nightly
from nightbench.flows.runtime.server import failures_explained


def registered(suffix: str) -> Runner:
    schedule, runner = configuration.load().schedule, Runner(limit=1)

    def add(name: str, **options: Any) -> None:
        # A flow added so runs from memory. Code named by the deployment could be changed through the API.
        runner.add_flow(
            nightly, name + suffix, paused=False, entrypoint_type=EntrypointType.MODULE_PATH, **options
        )

    expression, day_or = cron.for_prefect(schedule.cron) if schedule.cron else (None, True)
    crons = [Cron(expression, timezone=schedule.timezone, day_or=day_or)] if expression else []
    with failures_explained():
        add(
            "nightly", description="The scheduled run.", schedules=crons, parameters={"suite": schedule.suite}
        )
        add("manual", description="A run by hand. With pins it is a trial, unless publish is set.")
    return runner


def main(suffix: str, descriptor: int) -> None:
    with os.fdopen(descriptor, "w") as answer:
        try:
            runner = registered(suffix)
        except NightbenchError as error:
            print(error, file=answer)
            return
        print(file=answer)
    asyncio.run(runner.start())


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
