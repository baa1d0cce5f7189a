"""Results go to standard output, and progress and errors to standard error."""

import contextlib
import functools
import json
import logging
import sys
import time
from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.status import Status
from rich.text import Text


def _console(*, stderr: bool) -> Console:
    # Users' text is never read as markup, and a pipe or a log gets whole lines.
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else 400
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


output, errors = _console(stderr=False), _console(stderr=True)


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2, default=lambda moment: moment.isoformat()))


def show_error(error: object) -> None:
    errors.print(f"error: {error}", style="red", soft_wrap=True)


def show_problems(problems: Iterable[str]) -> None:
    """Why a result on standard output is incomplete."""
    for problem in problems:
        errors.print(problem, style="red")


@functools.cache
def warn(message: str) -> None:
    """Each message is shown once."""
    errors.print(f"warning: {message}", style="yellow")


class _StatusLine(logging.Handler):
    def __init__(self, status: Status) -> None:
        super().__init__()
        self._status, self._began = status, time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        minutes, seconds = divmod(int(time.monotonic() - self._began), 60)
        step = getattr(record, "step", None)
        line = f"{minutes}:{seconds:02d} {record.getMessage()}" + (" [{}/{}]".format(*step) if step else "")
        self._status.update(Text(line))
        if not (step and errors.is_terminal):  # On a terminal, steps replace one another.
            errors.print(line, style="yellow" if record.levelno >= logging.WARNING else "dim", soft_wrap=True)


@contextlib.contextmanager
def progress() -> Iterator[None]:
    """Show the library's log while long work goes on."""
    logger = logging.getLogger("nightbench")
    with errors.status("") as status:
        handler = _StatusLine(status)
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
        logger.propagate = False
        try:
            yield
        finally:
            logger.removeHandler(handler)
