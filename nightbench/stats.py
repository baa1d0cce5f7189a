"""Estimates from raw samples. Pure functions, on the standard library, since the worker stops by them."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_TRIM = 0.2
Z = 1.959964
MAD_TO_DEVIATION = 1.4826
_T_QUANTILES = (12.706, 4.303, 3.182, 2.776, 2.571)  # 97.5%, for 1 to 5 degrees of freedom

# Standard deviations of a ratio between fresh processes, for a row that has not shown its own yet.
# Each is a share and microseconds, by whether it is wall time and whether the two sides took turns.
_PROCESS_SPREAD = {
    (False, True): (0.0015, 0.01),
    (False, False): (0.0028, 0.014),
    (True, True): (0.02, 0),
    (True, False): (0.03, 0),
}
_WEIGHT_OF_DEFAULT = 3  # in processes


class Estimate(NamedTuple):
    """A value's logarithm, and the half-width of its 95% interval: infinite if it cannot be told."""

    log: float
    margin: float

    @property
    def value(self) -> float:
        return math.exp(self.log)

    @property
    def bounds(self) -> tuple[float | None, float | None]:
        if math.isinf(self.margin):
            return None, None
        return math.exp(self.log - self.margin), math.exp(self.log + self.margin)


class Scatter(NamedTuple):
    """A sum of squared deviations, with its degrees of freedom."""

    squares: float
    freedom: int

    @classmethod
    def of(cls, values: Sequence[float]) -> Scatter:
        mean = statistics.fmean(values)
        return cls(math.fsum((value - mean) ** 2 for value in values), len(values) - 1)

    @classmethod
    def of_changes(cls, changes: Sequence[float]) -> Scatter:
        """From the differences between successive values, each of which holds the noise of two."""
        return cls(math.fsum(change**2 for change in changes) / 2, len(changes))

    @property
    def deviation(self) -> float:
        return math.sqrt(self.squares / self.freedom)

    def plus(self, other: Scatter) -> Scatter:
        return Scatter(self.squares + other.squares, self.freedom + other.freedom)

    def pooled_with(self, default: float, weight: int = _WEIGHT_OF_DEFAULT) -> Scatter:
        """With an assumed deviation, which counts as `weight` values and so is soon outweighed."""
        return self.plus(Scatter(weight * default**2, weight))

    def margin(self, default: float) -> float:
        """The 95% margin of one value. It starts at `default`, and follows the scatter as that is seen."""
        quantile = t_quantile(self.freedom + _WEIGHT_OF_DEFAULT)
        return quantile * self.pooled_with(default / quantile).deviation


UNKNOWN = Scatter(0, 0)


def busy_time(spans: Iterable[tuple[float, float]]) -> float:
    """The time that at least one (start, end) span covers: overlap counts once, and gaps do not count."""
    total, covered_until = 0.0, -math.inf
    for start, end in sorted(spans):
        if end > covered_until:
            total += end - max(start, covered_until)
            covered_until = end
    return total


def level(samples: Sequence[float]) -> Estimate:
    """The typical value of one implementation's samples."""
    return _trimmed_mean([math.log(sample) for sample in samples])


def sampled_ratio(baseline: Sequence[float], candidate: Sequence[float], *, paired: bool) -> Estimate:
    """Baseline time over candidate time, with the uncertainty that sampling alone leaves."""
    if paired:
        return _trimmed_mean([math.log(b / c) for b, c in zip(baseline, candidate, strict=True)])
    above, below = level(baseline), level(candidate)
    return Estimate(above.log - below.log, math.hypot(above.margin, below.margin))


def ratio(
    baseline: Sequence[float], candidate: Sequence[float], *, paired: bool, wall: bool, own: Scatter = UNKNOWN
) -> Estimate:
    """`sampled_ratio`, with an interval for other processes too. `own` is what the row has shown of them."""
    sampled = sampled_ratio(baseline, candidate, paired=paired)
    shorter_us = min(statistics.median(baseline), statistics.median(candidate))
    default = math.hypot(sampled.margin, process_margin(shorter_us, wall=wall, paired=paired))
    return Estimate(sampled.log, max(sampled.margin, own.margin(default)))


def process_margin(shorter_us: float, *, wall: bool, paired: bool) -> float:
    """The part of a ratio's 95% margin that no sampling in one process removes."""
    share, time_us = _PROCESS_SPREAD[wall, paired]
    return Z * (share + time_us / shorter_us)


def level_of_attempts(attempts: Sequence[Sequence[float]]) -> Estimate:
    """The typical value over one process's attempts, with a margin that grows where they disagree."""
    levels = [level(samples) for samples in attempts]
    centre = statistics.median(each.log for each in levels)
    scatter = Z * MAD_TO_DEVIATION * statistics.median(abs(each.log - centre) for each in levels)
    sampling = statistics.median([each.margin for each in levels if math.isfinite(each.margin)] or [0])
    return Estimate(centre, max(scatter, sampling) / math.sqrt(len(levels)))


def trimmed(values: Sequence[float]) -> tuple[list[float], Scatter]:
    """The values without the outer fifths, and the scatter that Tukey and McLaughlin give to those."""
    ordered = sorted(values)
    cut = int(_TRIM * len(ordered))
    kept = ordered[cut : len(ordered) - cut]
    return kept, Scatter(Scatter.of([kept[0]] * cut + kept + [kept[-1]] * cut).squares, len(kept) - 1)


def _trimmed_mean(values: Sequence[float]) -> Estimate:
    """The mean of the middle values, with its 95% interval.

    Like a median it ignores outliers. Unlike one, it resolves steps finer than the GPU clock's 32 ns tick,
    which is 0.5% of a 6 us kernel.
    """
    kept, scatter = trimmed(values)
    if len(kept) < 2:
        return Estimate(kept[0], math.inf)
    margin = t_quantile(len(kept) - 1) * scatter.deviation / math.sqrt(len(kept))
    return Estimate(statistics.fmean(kept), margin)


def t_quantile(freedom: int) -> float:
    """The 97.5% point of Student's t, within 0.3%."""
    if freedom <= len(_T_QUANTILES):
        return _T_QUANTILES[freedom - 1]
    first, second = (Z**3 + Z) / 4, (5 * Z**5 + 16 * Z**3 + 3 * Z) / 96
    return Z + first / freedom + second / freedom**2 + 2.56 / freedom**3
