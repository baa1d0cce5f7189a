"""All that we use of Prefect beyond its public API. Check it against Prefect's source at each upgrade.

It imports Prefect only inside functions, since Prefect reads its settings when it is imported.
"""

import functools
import importlib
from collections.abc import Callable
from typing import Any

SERVER_FACTORY = "prefect.server.api.server:create_app"
SERVER_IS_FINAL = {"PREFECT__SERVER_FINAL": "1"}  # It will take no more routes, and so starts sooner.
NO_BACKGROUND_SERVICES = {"PREFECT__SERVER_EPHEMERAL": "1"}  # no scheduler beside the measurements


def import_engine() -> None:
    """Prefect would import these only at a flow's first call."""
    for module in ("prefect.flow_engine", "fastapi.encoders"):
        importlib.import_module(module)


def send_last_records(timeout_s: float) -> bool:
    """Whether the server took all task states and logs. At exit, Prefect would retry each for seconds."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    waits = [worker.drain_all(timeout=timeout_s) for worker in (EventsWorker, APILogWorker)]
    return not any(wait[1] for wait in waits if isinstance(wait, tuple))


def filter_state_messages(change: Callable[[str], str]) -> None:
    """A failed state's message quotes the exception, and Prefect stores it before it calls any hook."""
    from prefect.client.schemas.objects import State

    original = State.__init__

    @functools.wraps(original)
    def initialise(state: State, /, **fields: Any) -> None:
        original(state, **fields)
        state.message = state.message and change(state.message)

    State.__init__ = initialise  # type: ignore[method-assign, assignment]


def save_no_exceptions() -> None:
    """Prefect pickles a failed flow's exception into its result storage, despite `persist_result=False`."""
    engine: Any = importlib.import_module("prefect.flow_engine")
    original = engine.exception_to_failed_state
    engine.exception_to_failed_state = lambda *args, **more: original(*args, **more | {"write_result": False})
