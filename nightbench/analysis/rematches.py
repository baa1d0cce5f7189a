"""When a rematch has seen enough. It takes one pair of processes at a time, each giving a slowdown."""

import math
import statistics
from collections.abc import Sequence
from functools import partial

from ..stats import Scatter
from .moves import Move
from .noise import ERRORS_FOR_SAME, SMALLEST, significant_mean

MOST_PAIRS = 14

_FEWEST_PAIRS_FOR_A_MOVE = 2
_CHANCE_OF_A_FALSE_MOVE = 0.0002  # at each look


def decide(move: Move, slowdowns: Sequence[float]) -> bool | None:
    """True if the code moved, False if it did not, and None while that is open."""
    count, mean = len(slowdowns), statistics.fmean(slowdowns)
    # Taking turns removes what the machine does to both sides, as a ratio does.
    deviation = min(move.noise.deviation, move.ratio_noise.deviation if move.baseline else math.inf)
    own = Scatter.of(slowdowns)
    scatter = own.pooled_with(math.sqrt(2) * deviation)
    error = scatter.deviation / math.sqrt(count)
    if count >= _FEWEST_PAIRS_FOR_A_MOVE:
        needed = partial(significant_mean, count=count, chance=_CHANCE_OF_A_FALSE_MOVE)
        # A proof must also hold with nothing assumed. The attempts help, unless one of them was an outlier.
        of_attempts = Scatter(2 * move.scatter.squares, move.scatter.freedom)
        unassumed = min(needed(own), needed(own.plus(of_attempts)))
        if abs(mean) > max(SMALLEST, move.least, needed(scatter), unassumed):
            return True
    threshold = move.noise.suspect
    rules_out_a_loss = mean + ERRORS_FOR_SAME * error < max(2 * SMALLEST, 1.5 * threshold)
    return False if abs(mean) < threshold and (rules_out_a_loss or count >= MOST_PAIRS) else None
