"""Device time from a profiler's record of everything that ran on the GPU."""

import functools
import itertools
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ....stats import busy_time
from ..harness import Call
from .base import ProfilerUnavailable, Timer, Untimeable

_TRIES = 3


class Activity(NamedTuple):
    """A kernel, copy or fill."""

    start_us: float
    end_us: float
    name: str
    stream: object = 0


def device_time(name: str, activities: Sequence[Activity]) -> float:
    time_us = busy_time((activity.start_us, activity.end_us) for activity in activities)
    if time_us <= 0:
        raise Untimeable(name, "the call launched nothing on the GPU")
    return time_us


def split(activities: Sequence[Activity], untimed_before: Sequence[bool]) -> list[list[Activity]] | None:
    """Each call's activities, or None if the marks do not add up.

    A trace opens with a mark and a flush, which give their kernels' names. Every call follows a flush, its
    untimed work follows a mark, and a mark closes the trace. Only the GPU's own clock is involved.
    """
    ordered = sorted(activities)
    mark_names = {activity.name for activity in ordered[:2]}
    marks = [index for index, activity in enumerate(ordered) if activity.name in mark_names]
    timed = [False, False]
    for untimed in untimed_before:
        timed += [False, True] if untimed else [True]
    if len(marks) != len(timed) + 1 or marks[-1] != len(ordered) - 1:
        return None
    windows = [ordered[start + 1 : end] for start, end in itertools.pairwise(marks)]
    return list(itertools.compress(windows, timed))


class TracedTimer(Timer):
    callers_stream: object = None  # as the last trace named it

    @abstractmethod
    def record(self, work: Callable[[], None]) -> list[Activity]:
        """Do the work under the profiler."""

    def details(self, activities: Sequence[Activity]) -> dict[Any, dict[str, Any]]:
        """What else the profiler knows of each activity in its last record, as fields of a `Launch`."""
        return {}

    def time(self, calls: Sequence[Call]) -> list[float]:
        return [device_time(call.name, seen) for call, seen in zip(calls, self.trace(calls), strict=True)]

    def trace(self, calls: Sequence[Call]) -> list[list[Activity]]:
        names, log = [call.name for call in calls], self.harness.launches
        for _ in range(_TRIES):
            with log.watching(names):
                activities = self.record(lambda: self._run(calls))
            if not activities:
                raise ProfilerUnavailable("it recorded nothing; another profiler may hold CUPTI")
            if windows := split(activities, [self.harness.untimed_before(call) for call in calls]):
                self.callers_stream = min(activities).stream
                log.add(names, windows, functools.partial(self.details, activities))
                return windows
        raise ProfilerUnavailable("its records did not match the calls that were made")

    def _run(self, calls: Sequence[Call]) -> None:
        harness = self.harness
        harness.mark()
        harness.flush()
        for call in harness.steps(calls):
            harness.stage(call, fenced=True)
            harness.synchronise()  # Each of its streams starts on an idle card, however slow the host is.
            call.run()
        harness.mark()
        harness.synchronise()
