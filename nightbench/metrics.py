"""What is judged beside time. The night, `compare`, `bisect`, the config and the page all read `METRICS`.

Time has statistics of its own, since it alone is judged to within its noise.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from .records import TIME, Bounds, Outcome

MIB = 2**20


class Reading(NamedTuple):
    value: float
    matters: bool  # A move counts only if this holds before it or after it.
    basis: str | None  # Figures on different bases do not compare.
    control: float | None = None  # what fixed work took at that moment


class Directions(NamedTuple):
    """Each is 1 for a loss, -1 for a gain, or 0."""

    measured: int
    net: int  # after dividing by the control's change


@dataclass(frozen=True, kw_only=True)
class Metric:
    """A figure of which less is better. A loss passes both `percent` and `amount`."""

    name: str
    words: str  # for the figure, in a sentence
    figure: Callable[[Outcome], float | None]
    form: str  # of a figure, with its unit
    percent: float
    amount: float = 0  # in that unit
    matters: Callable[[Outcome], object] = lambda _: True
    basis: Callable[[Outcome], str | None] = lambda _: None
    control: Callable[[Outcome], float | None] = lambda _: None
    without_rematch: float = 1  # times the bounds, at which a night's figures alone show a move
    from_empty_caches: bool = False  # Only then do two figures compare. Others merely name suspects.
    column: str | None = None  # its title on the page, where it has no column already

    def read(self, lines: Iterable[Outcome]) -> Reading | None:
        """Over some attempts. Of those in one process, only the first meets empty caches."""
        found = [
            Reading(value, bool(self.matters(line)), self.basis(line), self.control(line))
            for line in lines
            if (value := self.figure(line)) is not None
        ]
        found.sort(key=lambda reading: reading.value)
        return found[-1 if self.from_empty_caches else (len(found) - 1) // 2] if found else None

    def direction(self, before: Reading, after: Reading, share: float = 1) -> int:
        """1 for a loss, -1 for a gain, and 0 within this share of the bounds or as the control moved."""
        seen, net = self.directions(before, after, share)
        return seen if seen == net else 0

    def directions(self, before: Reading, after: Reading, share: float = 1) -> Directions:
        if not (before.matters or after.matters) or before.basis != after.basis:
            return Directions(0, 0)
        slower = after.control / before.control if before.control and after.control else 1
        values = after.value, after.value / slower
        return Directions(*(self._direction(before.value, value, share) for value in values))

    def _direction(self, before: float, after: float, share: float) -> int:
        low, high = sorted((before, after))
        passes = high > low * (1 + self.percent / 100) ** share and high - low > self.amount * share
        return passes * (1 if after > before else -1)

    def describe(self, before: float, after: float) -> str:
        return f"{self.words} {self.form.format(before)} to {self.form.format(after)}"


METRICS = {
    metric.name: metric
    for metric in (
        Metric(
            name="host_time",
            words="host time",
            figure=lambda line: line.host_us,
            form="{:.1f}us",
            percent=20,
            matters=lambda line: line.host_bound,
            control=lambda line: line.host_loop_us,
            without_rematch=4,  # A busy host is slower all night.
        ),
        Metric(
            name="memory",
            words="peak memory",
            figure=lambda line: line.peak_bytes and line.peak_bytes / MIB,
            form="{:.1f} MiB",
            percent=2,
            amount=1,
        ),
        Metric(
            name="compile_time",
            words="compile time",
            figure=lambda line: line.compile_s,
            form="{:.1f} s",
            percent=100,
            amount=2,
            without_rematch=math.inf,
            from_empty_caches=True,
            column="compile",
        ),
        Metric(
            name="accuracy",
            words="error",
            figure=lambda line: line.timed_error,
            form="{:.1e}",
            percent=300,
            matters=lambda line: (line.timed_error or 0) > (line.rounding_error or 0),
            basis=lambda line: line.checked_against,
            column="error",
        ),
    )
}
NAMES = (TIME, *METRICS)


def needs_empty_caches(name: str | None) -> bool:
    return name in METRICS and METRICS[name].from_empty_caches


def watched(bounds: Sequence[Bounds]) -> list[Metric]:
    """The metrics that are on, with the config's bounds in the place of their own."""
    metrics = dict(METRICS)
    for given in (given for given in bounds if given.metric in metrics):
        usual = metrics[given.metric]
        metrics[given.metric] = replace(
            usual,
            percent=usual.percent if given.percent is None else given.percent,
            amount=usual.amount if given.amount is None else given.amount,
        )
        if not given.enabled:
            del metrics[given.metric]
    return list(metrics.values())


def least_slowdown(bounds: Sequence[Bounds]) -> float:
    """The logarithm of the least move in time that the config wants to hear of."""
    given = next((given for given in bounds if given.metric == TIME), Bounds(metric=TIME))
    return math.log1p((given.percent or 0) / 100 if given.enabled else 1e12)
