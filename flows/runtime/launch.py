"""Runs a flow in this process, and puts Prefect's own failures into plain words."""

import logging
import os
from collections.abc import Callable

import httpx
from prefect.client.orchestration import get_client
from prefect.events.worker import EventsWorker
from prefect.exceptions import CancelledRun, TerminationSignal
from prefect.logging.handlers import APILogWorker

from nightbench.errors import NightbenchError
from nightbench.flows.delivery import BadNight, Delivery, delivered
from nightbench.flows.runtime.server import failures_explained
from nightbench.local.secrets import without_credentials

log = logging.getLogger(__name__)

_DRAIN_S = 10


def require_server() -> None:
    if error := get_client(sync_client=True).api_healthcheck():
        raise NightbenchError(f"cannot reach {_server(error)}")
    with failures_explained():
        get_client(sync_client=True).read_flows(limit=1)  # The health check asks for no password.


def launch(flow_call: Callable[[], object]) -> Delivery:
    delivered.set(None)
    try:
        flow_call()
    except BadNight:
        pass
    except httpx.HTTPError as error:
        if not delivered.get():
            raise NightbenchError(f"lost {_server(error)}") from None
        log.warning("the run is finished, but that did not reach %s", _server(error))
    except OSError as error:
        raise NightbenchError(str(error)) from None
    except (TerminationSignal, CancelledRun, KeyboardInterrupt):
        raise NightbenchError(
            "the run was stopped; the same command with --resume measures what is missing"
        ) from None
    delivery = delivered.get()
    assert delivery  # Only a scheduled run can be overtaken.
    return delivery


def send_last_records() -> bool:
    """Whether the server took all task states and logs. At exit, Prefect would retry each for seconds."""
    timeout_s = 0 if get_client(sync_client=True).api_healthcheck() else _DRAIN_S
    waits = [worker.drain_all(timeout=timeout_s) for worker in (EventsWorker, APILogWorker)]
    return not any(wait[1] for wait in waits if isinstance(wait, tuple))


def _server(error: Exception) -> str:
    return without_credentials(f"the Prefect server at {os.environ.get('PREFECT_API_URL')}: {error}")
