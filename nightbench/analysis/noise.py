"""How far a row's ratio must move to count, from its own steps between nights. All in logarithms."""

import math
import statistics
from collections.abc import Sequence

UNKNOWN = math.log(1.05)  # for a row with too little history
SMALLEST = math.log(1.01)  # A very quiet row would otherwise raise alarms that nobody could act on.
STEPS_KEPT = 60

_FEWEST_STEPS = 4
# That one of a night's rows passes its threshold by chance. Reruns must then confirm it.
_CHANCE_A_NIGHT, _MOST_CHANCE_A_ROW = 0.2, 0.002
_MEDIAN_OF_SIZES = 0.6745  # of a standard normal
_OUTLIER = 4.5


def spread(steps: Sequence[float]) -> float:
    """One night's standard deviation. Steps, unlike distances from a mean, do not grow under slow creep."""
    rough = statistics.median(map(abs, steps)) / _MEDIAN_OF_SIZES
    usual = [step for step in steps if abs(step) <= _OUTLIER * rough]
    return math.sqrt(statistics.fmean(step**2 for step in usual) / 2)


def threshold(steps: Sequence[float], pooled_nights: int, rows: int) -> float | None:
    """None while the noise is unknown."""
    if len(steps) < _FEWEST_STEPS:
        return None
    from scipy.special import stdtrit  # Commands that judge nothing are spared its import.

    # Neighbouring steps share a night, so three of them are worth two independent ones.
    quantile = -float(stdtrit(2 * len(steps) / 3, min(_CHANCE_A_NIGHT / rows, _MOST_CHANCE_A_ROW)))
    deviation = spread(steps) * math.sqrt(1 + 1 / max(pooled_nights, 1))
    return max(SMALLEST, min(quantile * deviation, max(UNKNOWN, 4 * deviation)))
