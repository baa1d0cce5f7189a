"""How attention is cut into programs, and in what order they start."""

from math import ceil
from typing import NamedTuple

from .._gpu import Gpu


class Tile(NamedTuple):
    queries: int  # in one program
    keys: int  # in one step
    warps: int
    stages: int


# A program's softmax leaves the tensor cores idle, so a multiprocessor should hold several programs: two
# of the first tile, or three of the second, whose finer cut also evens out the lengths of causal rows.
PAIRED = Tile(queries=128, keys=64, warps=4, stages=2)
TRIPLED = Tile(queries=64, keys=128, warps=4, stages=1)
# Without wgmma, operands pass through registers too. This fits 99 KiB of shared memory.
COMPACT = Tile(queries=128, keys=32, warps=8, stages=4)

# In Gluon, each of two groups has these warps, and keys and values share the stages.
GLUON = Tile(queries=128, keys=128, warps=4, stages=5)
_LEAST_BUSY = 0.7  # Pairs of causal tiles are coarse. If they keep less of the card busy, finer tiles win.

_SECTION_BYTES = 16 << 20  # of keys and values that should stay in L2


def has_tma(gpu: Gpu) -> bool:
    return gpu.arch >= 90


def count_lots(sequences: int, queries: int, causal: bool) -> int:
    """What the Gluon kernel deals out to its programs: tiles, or when causal, pairs of them."""
    return sequences * ceil(queries / (GLUON.queries * (2 if causal else 1)))


def choose_tile(gpu: Gpu, sequences: int, queries: int, causal: bool) -> Tile:
    if gpu.has_gluon and queries > TRIPLED.queries:
        waves = count_lots(sequences, queries, causal) / gpu.multiprocessors
        if not causal or waves >= _LEAST_BUSY * ceil(waves):
            return GLUON
    if gpu.arch == 90:
        return TRIPLED if causal or queries <= TRIPLED.queries else PAIRED
    return PAIRED if gpu.arch // 10 == 10 else COMPACT


def choose_section(keys: int, head_dim: int, group: int) -> int:
    """How many query heads are worked on together: whole groups, as many as share L2."""
    return group * max(1, _SECTION_BYTES // (2 * 2 * keys * head_dim))
