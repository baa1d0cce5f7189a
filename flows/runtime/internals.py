"""All that we use of Prefect beyond its public API. Check it against Prefect's source at each upgrade.

It imports Prefect only inside functions, since Prefect reads its settings when it is imported.
"""

import importlib

SERVER_FACTORY = "prefect.server.api.server:create_app"
SERVER_IS_FINAL = {"PREFECT__SERVER_FINAL": "1"}  # It will take no more routes, and so starts sooner.
NO_BACKGROUND_SERVICES = {"PREFECT__SERVER_EPHEMERAL": "1"}  # no scheduler beside the measurements


def import_engine() -> None:
    """Prefect would import it only at a flow's first call."""
    importlib.import_module("prefect.flow_engine")


def send_last_records(timeout_s: float) -> bool:
    """Whether the server took all task states and logs. At exit, Prefect would retry each for seconds."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    waits = [worker.drain_all(timeout=timeout_s) for worker in (EventsWorker, APILogWorker)]
    return not any(wait[1] for wait in waits if isinstance(wait, tuple))
