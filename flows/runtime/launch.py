"""Runs the nightly flow in this process, and puts Prefect's own failures into plain words."""

import logging
import os
from typing import Any

import httpx
from prefect import flow
from prefect.client.orchestration import get_client
from prefect.exceptions import CancelledRun, TerminationSignal

from nightbench.errors import NightbenchError
from nightbench.flows.delivery import BadNight, Delivery, fail_if_bad
from nightbench.flows.nightly import nightly, run_night
from nightbench.flows.runtime import internals
from nightbench.flows.runtime.server import failures_explained
from nightbench.local.secrets import without_credentials
from nightbench.records import Request

log = logging.getLogger(__name__)

_DRAIN_S = 10


def require_server() -> None:
    client = get_client(sync_client=True)
    if error := client.api_healthcheck():
        raise NightbenchError(f"cannot reach {_server(error)}")
    with failures_explained():
        client.read_flows(limit=1)  # The health check asks for no password.


def launch(parameters: dict[str, Any]) -> Delivery:
    """Run the nightly flow, and give its delivery even if the night was bad."""
    delivered: list[Delivery | None] = []  # Prefect drops a flow's value if its server is gone by then.

    @flow(name=nightly.name, persist_result=False, on_crashed=nightly.on_crashed_hooks)
    def here(
        pins: dict[str, str], kernels: list[str] | None, suite: str | None, publish: bool | None, resume: bool
    ) -> None:
        delivered.append(run_night(Request.of(pins, kernels, suite, publish), resume))
        fail_if_bad(delivered[0])

    try:
        here(**parameters)
    except BadNight:
        pass
    except httpx.HTTPError as error:
        if not delivered:
            raise NightbenchError(f"lost {_server(error)}") from None
        log.warning("the run is finished, but that did not reach %s", _server(error))
    except OSError as error:
        raise NightbenchError(without_credentials(str(error))) from None
    except (TerminationSignal, CancelledRun, KeyboardInterrupt):
        raise NightbenchError(
            "the run was stopped; the same command with --resume measures what is missing"
        ) from None
    assert delivered[0]  # Only a scheduled run can be overtaken.
    return delivered[0]


def send_last_records() -> bool:
    return internals.send_last_records(0 if get_client(sync_client=True).api_healthcheck() else _DRAIN_S)


def _server(error: Exception) -> str:
    return without_credentials(f"the Prefect server at {os.environ.get('PREFECT_API_URL')}: {error}")
