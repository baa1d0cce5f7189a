"""What every timer offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from ..harness import Call, Harness


class ProfilerUnavailable(Exception):
    """The profiler did not start, or its trace cannot be trusted."""


class Untimeable(Exception):
    """This timer has no true figure for one implementation."""

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(reason)
        self.name = name


class Timer(ABC):
    name: ClassVar[str]

    def __init__(self, harness: Harness) -> None:
        self.harness = harness
        self.returned: dict[Call, object] = {}  # by calls that are replayed, and so return only once

    @abstractmethod
    def time(self, calls: Sequence[Call]) -> list[float]:
        """Run the calls in order, and give each one's time in microseconds."""
