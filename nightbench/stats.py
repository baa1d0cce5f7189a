"""Estimates from raw samples. Pure functions, on the standard library, since the worker stops by them."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_TRIM = 0.2
_Z = 1.959964
_T_QUANTILES = (12.706, 4.303, 3.182, 2.776, 2.571)  # 97.5%, for 1 to 5 degrees of freedom

# Standard deviation of a ratio between fresh processes, which the samples of one process cannot show.
# `nightbench calibrate` reports how often the intervals built on these figures cover.
_PROCESS_SHARE = 0.002
_PROCESS_US = 0.01
_WALL_PROCESS_SHARE = 0.05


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


def ratio(baseline: Sequence[float], candidate: Sequence[float], *, paired: bool, wall: bool) -> Estimate:
    """`sampled_ratio`, with its interval widened to hold in another process too."""
    sampled = sampled_ratio(baseline, candidate, paired=paired)
    shorter_us = min(statistics.median(baseline), statistics.median(candidate))
    between = _WALL_PROCESS_SHARE if wall else _PROCESS_SHARE + _PROCESS_US / shorter_us
    return Estimate(sampled.log, math.hypot(sampled.margin, _Z * between))


def _trimmed_mean(values: Sequence[float]) -> Estimate:
    """A trimmed mean with the Tukey-McLaughlin interval.

    Like a median it ignores outliers. Unlike one, it resolves steps finer than the GPU clock's 32 ns tick,
    which is 0.5% of a 6 us kernel.
    """
    ordered = sorted(values)
    cut = int(_TRIM * len(ordered))
    kept = ordered[cut : len(ordered) - cut]
    centre = statistics.fmean(kept)
    if len(kept) < 2:
        return Estimate(centre, math.inf)
    winsorised = [kept[0]] * cut + kept + [kept[-1]] * cut
    mean = statistics.fmean(winsorised)
    squares = math.fsum((value - mean) ** 2 for value in winsorised)
    return Estimate(centre, t_quantile(len(kept) - 1) * math.sqrt(squares / (len(kept) * (len(kept) - 1))))


def t_quantile(freedom: int) -> float:
    """The 97.5% point of Student's t, within 0.3%."""
    if freedom <= len(_T_QUANTILES):
        return _T_QUANTILES[freedom - 1]
    first, second = (_Z**3 + _Z) / 4, (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / 96
    return _Z + first / freedom + second / freedom**2 + 2.56 / freedom**3
