"""Failures that a user can act on. The command line prints them without a traceback."""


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
