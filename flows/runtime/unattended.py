"""Tells the team when a flow fails or crashes, and skips a scheduled run that is overtaken."""

import contextlib
import logging
from collections.abc import Iterator
from datetime import UTC, datetime

from prefect.client.schemas.objects import FlowRun
from prefect.context import FlowRunContext

from nightbench import config as configuration
from nightbench.analysis.calendar import next_due
from nightbench.config import Config
from nightbench.devices import gpus
from nightbench.errors import UsageError
from nightbench.flows.runtime.logs import log_shown
from nightbench.publish import notify, outbox, published
from nightbench.records import Request
from nightbench.store.store import Store

log = logging.getLogger(__name__)


@contextlib.contextmanager
def attended_to(request: Request, *, resume: bool, measuring: bool = True) -> Iterator[tuple[Config, Store]]:
    """Open the config and the store, and tell the team if the flow fails before it can deliver."""

    def needs_no_message(error: Exception) -> bool:
        # Whoever asked for something that cannot be done is there to read the error.
        by_hand = (resume or request != Request()) and not _was_scheduled()
        return request.trial or (isinstance(error, UsageError) and by_hand)

    with log_shown(), outbox.failure_told(unless=needs_no_message):
        notify.check_urls()
        config = configuration.load()
        config.check_pins(request.refs)
        store = Store(config.store_location)
        store.place.require_writable()
        if not request.trial and request.publish is not False:
            published.require_history(config, store, [gpus.first_machine().device] if measuring else [])
        outbox.flush(store)
        yield config, store


def tell_of_crash(flow: object, flow_run: FlowRun, state: object) -> None:
    """Prefect calls this from the process that started the flow, too, if the flow's own was killed."""
    parameters = flow_run.parameters
    if not Request.of(parameters.get("pins"), None, None, parameters.get("publish")).trial:
        outbox.tell_of_failure(f"The flow run {flow_run.name} was stopped before it could publish.")


def overtaken(config: Config) -> bool:
    """Whether this scheduled run is so late that the next is due. After an outage, one run is enough."""
    cron, flow_run = config.schedule.cron, _flow_run()
    if not (cron and flow_run and flow_run.auto_scheduled and flow_run.expected_start_time):
        return False
    late = next_due(cron, config.schedule.timezone, flow_run.expected_start_time) <= datetime.now(UTC)
    if late:
        log.warning("skipped, because a later run of the schedule is already due")
    return late


def _flow_run() -> FlowRun | None:
    context = FlowRunContext.get()
    return context.flow_run if context else None


def _was_scheduled() -> bool:
    flow_run = _flow_run()
    return bool(flow_run and flow_run.auto_scheduled)
