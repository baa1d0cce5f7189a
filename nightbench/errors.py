"""Failures that a user can act on. The command line prints them without a traceback."""

import difflib
from collections.abc import Iterable


class NightbenchError(Exception):
    """The work could not be completed: checkout, measuring, storing or publishing failed."""

    exit_code = 3


class NetworkError(NightbenchError):
    """A fetch or a push over a network failed, and another try may succeed."""


class UsageError(NightbenchError, ValueError):
    """A flag, a config key or a benchmark's definition is wrong."""

    exit_code = 2


class Skip(Exception):
    """Raised by an implementation, with the reason, on a config that it does not support."""


def suggestion(word: str, known: Iterable[str], what: str) -> str:
    """The nearest valid word, or all of them if none is near."""
    by_case = {name.lower(): name for name in known}
    if near := difflib.get_close_matches(word.lower(), by_case, n=1, cutoff=0.5):
        return f"did you mean {by_case[near[0]]!r}?"
    return f"the {what} are {', '.join(sorted(by_case.values())[:30])}" if by_case else f"there are no {what}"
