"""A problem, its tile and its splits of the keys, and the counts of work that follow from them."""

from math import gcd
from typing import NamedTuple

from ._tiles import PACKED_FEW, Tile


class Problem(NamedTuple):
    batches: int
    queries: int
    keys: int
    kv_heads: int
    group: int  # query heads for each KV head
    head_dim: int
    causal: bool  # The last query sees every key, and each earlier one a key less.

    @property
    def width(self) -> int:
        """The head dimension, padded."""
        return 64 if self.head_dim <= 64 else 128

    @property
    def cache_bytes(self) -> int:
        """Of the keys and values."""
        return 4 * self.batches * self.keys * self.kv_heads * self.head_dim


class Schedule(NamedTuple):
    tile: Tile
    splits: int = 1  # of the keys
    pack: int = 1  # in Gluon, the heads in one tile
    in_pairs: bool = False  # in Gluon, whether a long causal tile is dealt out with a short one
    sections: int = 1  # in Gluon, of the heads, where causal tiles go by length
    unsplit: int = 0  # in Gluon, the tiles of the first waves, where only the rest are split

    @property
    def height(self) -> int:
        """The queries of a tile that is not packed. In Gluon, each 64 rows hold whole queries."""
        return self.tile.rows // 64 * (64 // self.pack)


def round_keys(problem: Problem) -> Problem:
    """Round a cache's length down to the shortest that takes as many steps of 64 keys.

    Decoding adds a key at each token, and so can reuse a plan. Rounding up could leave a split with no keys.
    """
    if problem.keys <= problem.queries:
        return problem
    shortest = problem.keys - (problem.keys - 1) % PACKED_FEW.keys
    return problem._replace(keys=max(shortest, problem.queries + 1))


def is_straddling(problem: Problem, schedule: Schedule) -> bool:
    """In Gluon, whether a tile's diagonal may cross several blocks of keys."""
    shift = gcd(problem.keys - problem.queries, schedule.tile.keys)
    return schedule.tile.in_gluon and problem.causal and shift % schedule.height != 0


def count_lots(problem: Problem, schedule: Schedule) -> int:
    """What is dealt out to programs: a tile, a split of a tile, or a pair of tiles."""
    return schedule.unsplit + count_split_tiles(problem, schedule) * schedule.splits


def count_split_tiles(problem: Problem, schedule: Schedule) -> int:
    """All but the `unsplit` ones. A pair counts as one."""
    if schedule.tile.packed:
        return (
            problem.batches * problem.kv_heads * ceil_div(problem.queries * problem.group, schedule.tile.rows)
        )
    tiles = ceil_div(problem.queries, schedule.height * (1 + schedule.in_pairs))
    return count_sequences(problem, schedule) * tiles - schedule.unsplit


def count_section(problem: Problem, schedule: Schedule) -> int:
    """The sequences in a section."""
    return ceil_div(count_sequences(problem, schedule), schedule.sections)


def count_sequences(problem: Problem, schedule: Schedule) -> int:
    """A sequence is the heads of one batch that share a tile."""
    return problem.batches * problem.kv_heads * ceil_div(problem.group, schedule.pack)


def ceil_div(dividend: int, divisor: int) -> int:
    """`triton.cdiv` takes a microsecond on the host, and the cost model divides often."""
    return -(-dividend // divisor)
