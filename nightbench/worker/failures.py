"""Turns an exception into a status and a reason."""

from __future__ import annotations

import contextlib
import traceback
from collections.abc import Iterator

import torch

from ..errors import NightbenchError
from ..records import Outcome, Status
from . import blame
from .check.answer import Wrong
from .process import ProcessChanged, matmul_precision, refuse_changed_precision
from .timing.timers.base import Untimeable


def reason_for(error: BaseException) -> str:
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    if isinstance(error, Wrong | Untimeable | NightbenchError):
        return " ".join(lines)
    # Triton's compile errors open with a position and the source, and end with the cause.
    cause = lines[-1:] if type(error).__name__ == "CompilationError" else lines[:1]
    return ": ".join([type(error).__name__, *cause])


def status_for(error: BaseException) -> Status:
    if isinstance(error, Wrong):
        return Status.WRONG
    exhausted = isinstance(error, torch.OutOfMemoryError | MemoryError) or "can't allocate memory" in str(
        error
    )
    return Status.OOM if exhausted else Status.ERROR


def gpu_is_lost() -> bool:
    """After an illegal access every later CUDA call fails, and only a new process helps."""
    try:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
    except RuntimeError:
        return True
    return False


def record(outcome: Outcome, error: Exception) -> None:
    """Charge the error to one implementation, or raise it again if the process cannot go on."""
    if isinstance(error, ProcessChanged) or gpu_is_lost():
        raise error
    if not isinstance(error, Wrong | Untimeable):
        traceback.print_exception(error)
    outcome.status, outcome.reason = status_for(error), reason_for(error)


@contextlib.contextmanager
def charged_to(outcome: Outcome) -> Iterator[None]:
    """Whatever goes wrong inside, a crash or a hang too, fails this implementation alone."""
    blame.running(outcome.impl)
    precision = matmul_precision()
    try:
        try:
            yield
        finally:
            refuse_changed_precision(precision)
    except Exception as error:
        record(outcome, error)
    blame.running(None)
