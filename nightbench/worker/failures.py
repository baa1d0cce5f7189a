"""Turns an exception into a status and a reason."""

import contextlib
import traceback
from collections.abc import Iterator

import torch

from ..errors import NightbenchError, Skip
from ..records import Outcome, Status
from . import current_impl
from .check.answer import StrayWrite, Wrong
from .process import ProcessChanged
from .timing.timers.base import Untimeable


def reason_for(error: BaseException) -> str:
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    if isinstance(error, Skip):
        return " ".join(lines) or "it does not support this config"
    if isinstance(error, Wrong | Untimeable | NightbenchError):
        return " ".join(lines)
    # Triton's compile errors open with a position and the source, and end with the cause.
    cause = lines[-1:] if type(error).__name__ == "CompilationError" else lines[:1]
    return ": ".join([type(error).__name__, *cause])


def status_for(error: BaseException) -> Status:
    if isinstance(error, Wrong | Skip):
        return Status.WRONG if isinstance(error, Wrong) else Status.SKIPPED
    no_memory = isinstance(error, torch.OutOfMemoryError | MemoryError)
    return Status.OOM if no_memory or "can't allocate memory" in str(error) else Status.ERROR


def gpu_is_lost() -> bool:
    """After an illegal access every later CUDA call fails, and only a new process helps."""
    try:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
    except RuntimeError:
        return True
    return False


def record(outcome: Outcome, error: Exception) -> None:
    """Record the error as one implementation's, or raise it again if the process cannot go on."""
    if isinstance(error, ProcessChanged | StrayWrite) or gpu_is_lost():
        raise error
    if not isinstance(error, Wrong | Untimeable | Skip):
        traceback.print_exception(error)
    outcome.status, outcome.reason = status_for(error), reason_for(error)


@contextlib.contextmanager
def recorded_in(outcome: Outcome) -> Iterator[None]:
    """Whatever goes wrong inside, a crash or a hang too, fails this implementation alone."""
    current_impl.report(outcome.impl)
    try:
        yield
    except Exception as error:
        record(outcome, error)
    current_impl.report(None)
