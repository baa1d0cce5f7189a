"""Runs a flow in this process, and puts Prefect's own failures into plain words."""

import os
from collections.abc import Callable
from typing import TypeVar

import httpx
from prefect.client.orchestration import get_client
from prefect.events.worker import EventsWorker
from prefect.exceptions import CancelledRun, TerminationSignal
from prefect.logging.handlers import APILogWorker

from ..errors import NightbenchError
from ..host.secrets import without_credentials

_Value = TypeVar("_Value")
_DRAIN_S = 10


def launch(flow_call: Callable[[], _Value]) -> _Value:
    server = f"the Prefect server at {os.environ.get('PREFECT_API_URL')}"
    if error := get_client(sync_client=True).api_healthcheck():
        raise NightbenchError(without_credentials(f"cannot reach {server}: {error}"))
    try:
        return flow_call()
    except httpx.HTTPError as error:
        raise NightbenchError(without_credentials(f"{server} failed: {error}")) from None
    except (TerminationSignal, CancelledRun, KeyboardInterrupt):
        raise NightbenchError("the run was stopped; what it measured is kept, but not published") from None
    finally:
        # Sent now, since at exit the server may be gone and Prefect would retry for a minute.
        EventsWorker.drain_all(timeout=_DRAIN_S)
        APILogWorker.drain_all(timeout=_DRAIN_S)
