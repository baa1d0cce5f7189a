"""Estimates from raw samples. Pure functions, on the standard library, since the worker stops by them."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_TRIM = 0.2
_Z = 1.959964
MAD_TO_DEVIATION = 1.4826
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
    return Estimate(sampled.log, math.hypot(sampled.margin, _process_margin(shorter_us, wall)))


def _process_margin(shorter_us: float, wall: bool) -> float:
    return _Z * (_WALL_PROCESS_SHARE if wall else _PROCESS_SHARE + _PROCESS_US / shorter_us)


def margin_across_processes(shorter_us: float, *, wall: bool) -> float:
    """What no sampling removes from a ratio of two processes' times. On a GPU, each brings its own spread."""
    return _process_margin(shorter_us, wall) * (1 if wall else math.sqrt(2))


def level_of_attempts(attempts: Sequence[Sequence[float]]) -> Estimate:
    """The typical value over one process's attempts, with a margin that grows where they disagree."""
    levels = [level(samples) for samples in attempts]
    centre = statistics.median(each.log for each in levels)
    scatter = _Z * MAD_TO_DEVIATION * statistics.median(abs(each.log - centre) for each in levels)
    sampling = statistics.median([each.margin for each in levels if math.isfinite(each.margin)] or [0])
    return Estimate(centre, max(scatter, sampling) / math.sqrt(len(levels)))


def allowance(tests: int) -> float:
    """The factor by which 95% margins must grow to hold for so many tests at once (Bonferroni)."""
    return statistics.NormalDist().inv_cdf(1 - 0.025 / max(tests, 1)) / _Z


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
