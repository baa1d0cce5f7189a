"""How far a time must move to count, from its changes between nights. All in logarithms."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from ..records import SELF_TIMED
from ..stats import UNKNOWN, Scatter

SMALLEST = math.log(1.01)  # Nobody could act on less.
ERRORS_FOR_SAME = 2.5  # Side by side, `same` rules out a loss by so many standard errors.
ROUGH_TIMERS = ("wall", SELF_TIMED)  # They count launch costs, which can scatter by a third on a shared host.
BEYOND_NOISE = 4  # standard deviations, where too few values are known for a test
CHANGES_KEPT = 60
MOST_NIGHTS_WAITED = 3  # for a rematch, before the times on a new card or method become the reference

# A row's standard deviation until its own nights outweigh this, by whether it is timed by the wall clock.
_ASSUMED, _ASSUMED_NIGHTS = {False: 0.005, True: 0.02}, 2
_SUSPECT_DEVIATIONS = 1.4
# What the times alone must show while a row has too few nights, and the chance a night of passing by luck.
_CERTAIN_AT_FIRST, _FEWEST_CHANGES, _CHANCE_A_NIGHT = {False: math.log(1.05), True: math.log(1.2)}, 4, 0.02
_ENOUGH_CHANGES = 10  # to overrule tonight's attempts
_MEDIAN_OF_SIZES = 0.6745  # of a standard normal
_OUTLIER, _WILD = 4.5, 0.03


@dataclass(frozen=True)
class Noise:
    own: Scatter  # what the row's nights have shown, for its interval
    deviation: float  # of one night, with what is assumed until they are many
    suspect: float  # A move this large is worth a rematch.
    certain: float  # A move this large is no noise, even without one.
    most_by_chance: float  # The largest move that its measured scatter explains, with nothing assumed.


def noise_of(
    changes: Sequence[float], *, timer: str | None, rows: int, least: float = 0, tonight: Scatter = UNKNOWN
) -> Noise:
    """Changes between nights, unlike distances from a mean, do not grow under slow creep.

    `tonight` is the scatter of the attempts. In device time that may be one outlier, and sets no threshold.
    """
    wall = timer == "wall"
    rough = statistics.median([*map(abs, changes), _ASSUMED[wall]]) / _MEDIAN_OF_SIZES
    usual = Scatter.of_changes([change for change in changes if abs(change) <= _OUTLIER * rough])
    # An interval must cover a row's jumps too, though one wild night should not widen it for months.
    own = Scatter.of_changes([min(abs(change), max(_OUTLIER * rough, _WILD)) for change in changes])
    measured = usual.plus(tonight)
    for_thresholds = measured if timer in ROUGH_TIMERS else usual
    deviation = for_thresholds.pooled_with(_ASSUMED[wall], _ASSUMED_NIGHTS).deviation
    # Neighbouring changes share a night, so three of them are worth two independent ones.
    freedom, chance = 2 * len(changes) / 3, _CHANCE_A_NIGHT / max(rows, 100)
    certain = _CERTAIN_AT_FIRST[wall]
    by_chance = t_quantile(freedom + tonight.freedom, chance) * measured.deviation if tonight.freedom else 0
    if len(changes) >= _FEWEST_CHANGES:
        quantile = t_quantile(freedom, chance)
        certain = min(quantile * deviation, max(certain, BEYOND_NOISE * deviation))
        if usual.freedom >= _ENOUGH_CHANGES:
            by_chance = min(by_chance, quantile * usual.deviation)
    suspect = max(SMALLEST, least, _SUSPECT_DEVIATIONS * deviation)
    return Noise(own, deviation, suspect, max(2 * SMALLEST, least, certain), by_chance)


def significant_mean(scatter: Scatter, count: int, chance: float) -> float:
    """What the mean of so many values passes by luck with this chance."""
    return t_quantile(scatter.freedom, chance) * scatter.deviation / math.sqrt(count)


def t_quantile(freedom: float, chance: float) -> float:
    """The value that Student's t passes with this chance."""
    from scipy.special import stdtrit  # Commands that judge nothing are spared its import.

    return -float(stdtrit(freedom, chance))
