"""Which kernel takes a problem, and how its heads are packed and its keys split."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from .._gemm.cost import overlapped
from .._gpu import Gpu
from ._tiles import (
    COMPACT,
    GLUON,
    GLUON_TALL,
    PACKED_FEW,
    PACKED_LONG,
    PACKED_MORE,
    PAIRED,
    TRIPLED,
    Tile,
    count_resident,
)

_MOST_SPLITS = 128
_MOST_SPLIT_WAVES = 8  # of splits, and of the whole tiles before them
_SPLITS = (2, 3, 4, 5, 6, 7, 8, 9, 12, 16)
_WIDEST_PACK = 8
_EXACT_WAVES = 32  # Earlier waves are taken to be like these last ones.
# In sections any program may have the most work, and one in this many is looked at. It is prime, since
# programs whose distance is a multiple of a sequence's tiles may have the same work.
_SAMPLED = 7

# The Gluon kernel's costs in microseconds, fitted on an H100 and an H200.
_COSTS = {  # by the width and the tile: of starting, beyond the least, of a job and of a step
    (64, GLUON): (0.0, 0.8, 1.02),
    (64, GLUON_TALL): (4.5, 1.8, 1.34),
    (128, GLUON): (0.0, 1.3, 1.38),
}
_GLUON_START = 2.0  # more than the packed kernel's
_LAST_WAVE_SPLIT = 3.0  # A last wave that is part empty is quicker than it seems, and its splits are slower.
_SECTIONED_JOB = 0.1  # more, for the divisions that find it
_CACHED_BYTES = 24e6  # of keys and values that stay in L2
_PAIRED_GROUP = 0.995  # a step, where tiles go in pairs and each holds a whole group of heads
_SHORTEST_IN_SECTIONS = 1024  # keys. Shorter jobs are too few or too uneven for that order.
_UNSHARED = 1.05  # a step, where no other program brings its keys to L2

# The packed kernel's costs in microseconds, fitted on an H200.
_PACKED_COSTS = {  # by the width and the tile: of a program and of a step, alone on a multiprocessor
    (64, PACKED_LONG): (1.25, 0.69),
    (128, PACKED_LONG): (2.13, 0.78),
    (64, PACKED_FEW): (1.3, 0.4),
    (128, PACKED_FEW): (2.32, 0.54),
    (64, PACKED_MORE): (1.28, 0.52),
    (128, PACKED_MORE): (2.44, 0.65),
}
_CROWDING = 0.55  # Programs that share a multiprocessor slow each other down. This is the exponent.
_BANDWIDTH_REACHED = 0.94

_MERGE, _MERGE_OF_SPLIT = 1.6, 0.034
_MERGE_RATE = 7.3e5  # elements of the splits' results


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


def count_lots(problem: Problem, schedule: Schedule) -> int:
    """What is dealt out to programs: a tile, a split of a tile, or a pair of tiles."""
    return schedule.unsplit + count_split_tiles(problem, schedule) * schedule.splits


def count_split_tiles(problem: Problem, schedule: Schedule) -> int:
    """All but the `unsplit` ones. A pair counts as one."""
    if schedule.tile.packed:
        return problem.batches * problem.kv_heads * _ceil(problem.queries * problem.group, schedule.tile.rows)
    tiles = _ceil(problem.queries, schedule.height * (1 + schedule.in_pairs))
    return _count_sequences(problem, schedule) * tiles - schedule.unsplit


def count_section(problem: Problem, schedule: Schedule) -> int:
    """The sequences in a section."""
    return _ceil(_count_sequences(problem, schedule), schedule.sections)


def _count_sequences(problem: Problem, schedule: Schedule) -> int:
    """A sequence is the heads of one batch that share a tile."""
    return problem.batches * problem.kv_heads * _ceil(problem.group, schedule.pack)


def choose_schedule(gpu: Gpu, problem: Problem) -> Schedule:
    first, *others = _schedules(gpu, problem)
    return min(first, *others, key=lambda schedule: duration(gpu, problem, schedule)) if others else first


def _schedules(gpu: Gpu, problem: Problem) -> list[Schedule]:
    if problem.queries * problem.group <= PACKED_MORE.rows:
        return [*_packed_schedules(gpu, problem)]
    is_over_cache = problem.queries < problem.keys
    if gpu.has_gluon:
        return [*_gluon_schedules(gpu, problem), *(_packed_schedules(gpu, problem) if is_over_cache else ())]
    if gpu.arch == 90:
        whole = Schedule(TRIPLED if problem.causal else PAIRED)
    else:
        whole = Schedule(PAIRED if gpu.arch // 10 == 10 else COMPACT)
    is_idle = is_over_cache and count_lots(problem, whole) < gpu.multiprocessors
    return [*_packed_schedules(gpu, problem)] if is_idle or problem.queries < PACKED_MORE.rows else [whole]


def duration(gpu: Gpu, problem: Problem, schedule: Schedule) -> float:
    """In microseconds, but for what every launch costs."""
    return (_gluon_duration if schedule.tile.in_gluon else _packed_duration)(gpu, problem, schedule)


def _packed_schedules(gpu: Gpu, problem: Problem) -> Iterator[Schedule]:
    """Each tile that fits, with the splits that give each multiprocessor one program, or two, and so on."""
    for tile in (PACKED_LONG, PACKED_FEW, PACKED_MORE):
        lots = count_lots(problem, Schedule(tile))
        most = min(_ceil(problem.keys, tile.keys), _MOST_SPLITS)
        filling = {min(each * gpu.multiprocessors // lots, most) for each in range(_MOST_SPLIT_WAVES + 1)}
        if count_resident(gpu, tile, problem.width):
            yield from (Schedule(tile, splits) for splits in sorted({1, *filling} - {0}))


def _packed_duration(gpu: Gpu, problem: Problem, schedule: Schedule) -> float:
    """A program's steps follow each other, so few programs cannot keep the memory busy."""
    tile, lots = schedule.tile, count_lots(problem, schedule)
    start, step = _PACKED_COSTS[problem.width, tile]
    alone = start + step * _ceil(problem.keys, tile.keys * schedule.splits)
    reading = problem.cache_bytes / (gpu.bandwidth * _BANDWIDTH_REACHED) / lots

    def wave(programs: int) -> float:
        return overlapped(alone * _ceil(programs, gpu.multiprocessors) ** _CROWDING, programs * reading)

    resident = gpu.multiprocessors * count_resident(gpu, tile, problem.width)
    outputs = problem.batches * problem.queries * problem.kv_heads * problem.group * problem.head_dim
    return lots // resident * wave(resident) + wave(lots % resident) + _merging(schedule.splits, outputs)


def _merging(splits: int, elements: int) -> float:
    return _MERGE + splits * (_MERGE_OF_SPLIT + elements / _MERGE_RATE) if splits > 1 else 0


def _gluon_schedules(gpu: Gpu, problem: Problem) -> Iterator[Schedule]:
    """Of equal ones, the plainest comes first."""
    group, tiles = problem.group, [tile for width, tile in _COSTS if width == problem.width]
    packs = {1, min(group & -group, _WIDEST_PACK), _ceil(group, _ceil(group, _WIDEST_PACK))}
    fewest_steps = _ceil(problem.keys - (problem.queries - 1) * problem.causal, GLUON.keys)
    # Over a long cache the tiles are nearly alike, so all that read the same keys can go in one wave.
    is_over_long_cache = (
        problem.causal and problem.cache_bytes > _CACHED_BYTES and problem.keys > 2 * problem.queries
    )
    for tile, pack in product(tiles, sorted(packs)):
        yield (whole := Schedule(tile, pack=pack))
        if problem.causal:
            yield whole._replace(in_pairs=True)
            if problem.cache_bytes > _CACHED_BYTES and problem.keys > _SHORTEST_IN_SECTIONS:
                # A power of two tends to leave the programs even work.
                sections = 1 << int(problem.cache_bytes / _CACHED_BYTES).bit_length()
                yield whole._replace(sections=min(sections, problem.batches * problem.kv_heads))
        for schedule in (whole, *_split(gpu, whole, count_lots(problem, whole))):
            if is_over_long_cache and count_lots(problem, schedule) > gpu.multiprocessors:
                schedule = schedule._replace(sections=problem.batches * problem.kv_heads)
            if schedule != whole and schedule.splits <= fewest_steps:
                yield schedule


def _split(gpu: Gpu, whole: Schedule, tiles: int) -> Iterator[Schedule]:
    """The keys of all the tiles are split, or only those of the last wave."""
    programs = gpu.multiprocessors
    for splits in sorted({*_SPLITS, programs // tiles}):
        if 1 < splits <= min(_MOST_SPLITS, _MOST_SPLIT_WAVES * programs // tiles):
            yield whole._replace(splits=splits)
    waves, rest = divmod(tiles, programs)
    if rest and 0 < waves <= _MOST_SPLIT_WAVES:
        for splits in sorted({*_SPLITS, programs // rest}):
            if 1 < splits <= min(_MOST_SPLITS, 2 * programs // rest):
                yield whole._replace(splits=splits, unsplit=tiles - rest)


def _gluon_duration(gpu: Gpu, problem: Problem, schedule: Schedule) -> float:
    batches, queries, keys, kv_heads, group, head_dim, causal = problem
    jobs, steps = max(_shares(gpu, problem, schedule), key=lambda share: share[0] + share[1])
    outputs, cache = batches * queries * kv_heads * group * head_dim, problem.cache_bytes
    start, job, step = _COSTS[problem.width, schedule.tile]
    traffic, products = cache + 4.0 * outputs, jobs * job + steps * step
    products += jobs * _SECTIONED_JOB * (schedule.sections > 1)
    if schedule.in_pairs:
        products *= _PAIRED_GROUP if schedule.pack == group else 1
        in_use = cache * min(gpu.multiprocessors / count_lots(problem, schedule), 1)
        if in_use > _CACHED_BYTES:  # A pair's second tile then reads its keys anew.
            traffic += cache * (keys - queries) / keys
    elif causal and cache / schedule.sections > _CACHED_BYTES:
        # Tiles then go by length, so only those of one length in one group are sure to share their keys.
        sharing = _ceil(group, schedule.pack)
        readers = min(gpu.multiprocessors / sharing, batches * kv_heads * schedule.splits / schedule.sections)
        traffic = max(traffic, readers * steps * 4 * GLUON.keys * head_dim)
        products *= _UNSHARED if group == 1 else 1
    merged = min(outputs, count_split_tiles(problem, schedule) * schedule.tile.rows * head_dim)
    splitting = _merging(schedule.splits, merged) + _LAST_WAVE_SPLIT * (schedule.unsplit > 0)
    return _GLUON_START + start + overlapped(products, traffic / gpu.bandwidth) + splitting


def _shares(gpu: Gpu, problem: Problem, schedule: Schedule) -> Iterator[tuple[float, float]]:
    """The jobs and steps of the programs that may have the most."""
    programs, lots, height = gpu.multiprocessors, count_lots(problem, schedule), schedule.height
    tiles, waves = _ceil(problem.queries, height), _ceil(lots, programs)
    sequences, section = _count_sequences(problem, schedule), count_section(problem, schedule)
    unsplit_waves = schedule.unsplit // programs

    def steps(tile: int, splits: int = 1) -> int:
        unseen = max(problem.queries - (tile + 1) * height, 0) if problem.causal else 0
        return _ceil(problem.keys - unseen, GLUON.keys * splits) if tile >= 0 else 0

    def length(lot: int) -> int:
        splits = schedule.splits if lot >= schedule.unsplit else 1
        number = schedule.unsplit + (lot - schedule.unsplit) // splits
        return steps(_tile_by_length(number, tiles, sequences, section), splits)

    if schedule.in_pairs:
        yield 2 * waves, waves * (steps(tiles - 1 - tiles % 2) + steps(0))
    elif not problem.causal:
        yield waves, unsplit_waves * steps(0) + (waves - unsplit_waves) * steps(0, schedule.splits)
    elif schedule.sections == 1 and waves > _EXACT_WAVES // 2:
        yield waves, lots / programs * (steps(0) + steps(tiles - 1)) / 2 + steps(0) / 2
    else:
        last, sampled = (lots - 1) % programs, range(0, programs, _SAMPLED) if schedule.sections > 1 else ()
        counted = range(max(waves - _EXACT_WAVES, 0), waves)
        for program in {0, programs - 1, last, programs - 1 - last, *sampled}:
            own = [wave * programs + (programs - 1 - program if wave % 2 else program) for wave in counted]
            lengths = [length(lot) for lot in own if lot < lots]
            yield len(lengths) * waves / len(counted), sum(lengths) * waves / len(counted)


def _tile_by_length(lot: int, tiles: int, sequences: int, section: int) -> int:
    """A causal lot's tile, as `own_job` finds it on the device."""
    first = lot // (section * tiles) * section
    rank = (lot - first * tiles) // min(sequences - first, section)
    return rank if (sequences - first - 1) // section % 2 else tiles - 1 - rank


def _ceil(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)
