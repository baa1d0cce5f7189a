"""What Prefect stores of a flow's log and of its failures, without secrets."""

import contextlib
import functools
import logging
import traceback
from collections.abc import Iterator

from prefect.logging.handlers import APILogHandler

from nightbench.errors import NightbenchError
from nightbench.flows.runtime import internals
from nightbench.local.secrets import without_credentials


@contextlib.contextmanager
def log_shown() -> Iterator[None]:
    """Every flow starts with this. The line on each row is not sent, since the server may share our cores."""
    _scrub_from_now_on()
    logger, handler = logging.getLogger("nightbench"), APILogHandler()
    handler.addFilter(lambda record: not hasattr(record, "step") and _scrub_record(record))
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


@functools.cache
def _scrub_from_now_on() -> None:
    """It is never undone, since Prefect records a flow's failure after the flow has returned."""
    for name in ("prefect.flow_runs", "prefect.task_runs"):
        logging.getLogger(name).addFilter(_scrub_record)
    internals.filter_state_messages(without_credentials)
    internals.save_no_exceptions()


def _scrub_record(record: logging.LogRecord) -> bool:
    """Only a bug keeps its traceback."""
    text, error = record.getMessage(), record.exc_info and record.exc_info[1]
    if error and not isinstance(error, NightbenchError):
        text += "\n" + "".join(traceback.format_exception(error))
    record.msg, record.args, record.exc_info = without_credentials(text), (), None
    return True
