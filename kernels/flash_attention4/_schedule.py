"""Which kernel takes a problem, and how its heads are packed and its keys split."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from .._gemm.cost import overlapped
from .._gpu import Gpu
from ._tiles import COMPACT, GLUON, GLUON_TALL, PACKED_FEW, PACKED_MORE, PAIRED, TRIPLED, Tile

_MOST_SPLITS = 128
_FULL_ENOUGH = 0.8
_SPLITS = (2, 3, 4, 5, 6, 8, 12, 16)
_WIDEST_PACK = 8
_EXACT_WAVES = 32  # Earlier waves are taken to be like these last ones.
_SAMPLED = 12  # In sections any program may have the most work, and one in this many is looked at.

# The Gluon kernel's costs in microseconds, fitted on an H100 and an H200.
_COSTS = {  # by the width and the tile: of starting, beyond the least, of a job and of a step
    (64, GLUON): (0.0, 0.8, 1.02),
    (64, GLUON_TALL): (4.5, 1.8, 1.34),
    (128, GLUON): (0.0, 1.3, 1.38),
}
_SECTIONED_JOB = 0.1  # more, for the divisions that find it
_MERGE = 1.2
_MERGE_RATE = 5.5e5  # elements of the splits' results
_CACHED_BYTES = 24e6  # of keys and values that stay in L2
_PAIRED_GROUP = 0.995  # a step, where tiles go in pairs and each holds a whole group of heads
_SHORTEST_IN_SECTIONS = 1024  # queries. Shorter jobs are too few or too uneven for that order.
_UNSHARED = 1.05  # a step, where no other program brings its keys to L2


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

    @property
    def height(self) -> int:
        """The queries of a tile that is not packed. In Gluon, each 64 rows hold whole queries."""
        return self.tile.rows // 64 * (64 // self.pack)


def count_lots(problem: Problem, schedule: Schedule) -> int:
    """What is dealt out to programs: a split of a tile, or a pair of tiles."""
    tile, splits, pack, in_pairs, _ = schedule
    if tile.packed:
        tiles = _ceil(problem.queries * problem.group, tile.rows)
    else:
        tiles = _ceil(problem.group, pack) * _ceil(problem.queries, schedule.height * (1 + in_pairs))
    return problem.batches * problem.kv_heads * tiles * splits


def count_section(problem: Problem, schedule: Schedule) -> int:
    """The splits of sequences in a section. A sequence is the heads of one batch that share a tile."""
    sequences = problem.batches * problem.kv_heads * _ceil(problem.group, schedule.pack)
    return _ceil(sequences * schedule.splits, schedule.sections)


def choose_schedule(gpu: Gpu, problem: Problem) -> Schedule:
    rows = problem.queries * problem.group
    if rows <= PACKED_MORE.rows:
        # Two low tiles each read all the keys, which a long cache does not repay.
        few = PACKED_FEW.rows * (2 if problem.cache_bytes <= _CACHED_BYTES else 1)
        return _split_to_fill(gpu, problem, PACKED_FEW if rows <= few else PACKED_MORE)
    if gpu.has_gluon:
        return min(gluon_schedules(gpu, problem), key=lambda schedule: duration(gpu, problem, schedule))
    if gpu.arch == 90:
        whole = Schedule(TRIPLED if problem.causal else PAIRED)
    else:
        whole = Schedule(PAIRED if gpu.arch // 10 == 10 else COMPACT)
    is_idle = problem.queries < problem.keys and count_lots(problem, whole) < gpu.multiprocessors
    return (
        _split_to_fill(gpu, problem, PACKED_MORE) if is_idle or problem.queries < PACKED_MORE.rows else whole
    )


def _split_to_fill(gpu: Gpu, problem: Problem, tile: Tile) -> Schedule:
    """One program for each multiprocessor, or two where that would leave many of them idle.

    With narrow heads, one program has too few bytes on their way from a long cache.
    """
    lots = count_lots(problem, Schedule(tile))
    splits = gpu.multiprocessors // lots
    is_starved = problem.width == 64 and problem.cache_bytes > _CACHED_BYTES
    if is_starved or splits * lots < _FULL_ENOUGH * gpu.multiprocessors:
        splits = 2 * gpu.multiprocessors // lots
    return Schedule(tile, max(min(splits, problem.keys // tile.keys, _MOST_SPLITS), 1))


def gluon_schedules(gpu: Gpu, problem: Problem) -> Iterator[Schedule]:
    """Of equal ones, the plainest comes first."""
    group, tiles = problem.group, [tile for width, tile in _COSTS if width == problem.width]
    packs = {1, min(group & -group, _WIDEST_PACK), _ceil(group, _ceil(group, _WIDEST_PACK))}
    fewest_steps = _ceil(problem.keys - (problem.queries - 1) * problem.causal, GLUON.keys)
    for tile, pack in product(tiles, sorted(packs)):
        yield (whole := Schedule(tile, pack=pack))
        if problem.causal:
            yield whole._replace(in_pairs=True)
            if problem.cache_bytes > _CACHED_BYTES and problem.queries > _SHORTEST_IN_SECTIONS:
                # A power of two tends to leave the programs even work.
                sections = 1 << int(problem.cache_bytes / _CACHED_BYTES).bit_length()
                yield whole._replace(sections=min(sections, problem.batches * problem.kv_heads))
        lots = count_lots(problem, whole)
        for splits in sorted({*_SPLITS, gpu.multiprocessors // lots}):
            if 1 < splits <= min(fewest_steps, _MOST_SPLITS, 8 * gpu.multiprocessors // lots):
                yield whole._replace(splits=splits)


def duration(gpu: Gpu, problem: Problem, schedule: Schedule) -> float:
    """Of the Gluon kernel, in microseconds, but for what every launch costs."""
    batches, queries, _, kv_heads, group, head_dim, causal = problem
    jobs, steps = max(_shares(gpu, problem, schedule), key=lambda share: share[0] + share[1])
    outputs, cache = batches * queries * kv_heads * group * head_dim, problem.cache_bytes
    start, job, step = _COSTS[problem.width, schedule.tile]
    traffic, products = cache + 4.0 * outputs, jobs * job + steps * step
    products += jobs * _SECTIONED_JOB * (schedule.sections > 1)
    if schedule.in_pairs:
        products *= _PAIRED_GROUP if schedule.pack == group else 1
    elif causal and cache / schedule.sections > _CACHED_BYTES:
        # Tiles then go by length, so only those of one length in one group are sure to share their keys.
        sharing = _ceil(group, schedule.pack)
        readers = min(gpu.multiprocessors / sharing, batches * kv_heads * schedule.splits / schedule.sections)
        traffic = max(traffic, readers * steps * 4 * GLUON.keys * head_dim)
        products *= _UNSHARED if group == 1 else 1
    merging = _MERGE + schedule.splits * outputs / _MERGE_RATE if schedule.splits > 1 else 0
    return start + overlapped(products, traffic / gpu.bandwidth) + merging


def _shares(gpu: Gpu, problem: Problem, schedule: Schedule) -> Iterator[tuple[float, float]]:
    """The jobs and steps of the programs that may have the most."""
    programs, lots, height = gpu.multiprocessors, count_lots(problem, schedule), schedule.height
    tiles, waves = _ceil(problem.queries, height), _ceil(lots, programs)

    def steps(tile: int) -> int:
        unseen = max(problem.queries - (tile + 1) * height, 0) if problem.causal else 0
        return _ceil(_ceil(problem.keys - unseen, GLUON.keys), schedule.splits) if tile >= 0 else 0

    if schedule.in_pairs:
        yield 2 * waves, waves * (steps(tiles - 1 - tiles % 2) + steps(0))
    elif not problem.causal:
        yield waves, waves * steps(0)
    elif schedule.sections == 1 and waves > _EXACT_WAVES // 2:
        yield waves, lots / programs * (steps(0) + steps(tiles - 1)) / 2 + steps(0) / 2
    else:
        last, section = (lots - 1) % programs, count_section(problem, schedule)
        sampled = range(0, programs, _SAMPLED) if schedule.sections > 1 else ()
        counted = range(max(waves - _EXACT_WAVES, 0), waves)
        for program in {0, programs - 1, last, programs - 1 - last, *sampled}:
            own = [wave * programs + (programs - 1 - program if wave % 2 else program) for wave in counted]
            lengths = [
                steps(_tile_by_length(lot, tiles, lots // tiles, section)) for lot in own if lot < lots
            ]
            yield len(lengths) * waves / len(counted), sum(lengths) * waves / len(counted)


def _tile_by_length(lot: int, tiles: int, sequences: int, section: int) -> int:
    """A causal lot's tile, as `own_job` finds it on the device."""
    first = lot // (section * tiles) * section
    rank = (lot - first * tiles) // min(sequences - first, section)
    return rank if (sequences - first - 1) // section % 2 else tiles - 1 - rank


def _ceil(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)
