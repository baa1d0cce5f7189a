"""The cost model: how long a schedule takes."""

from collections.abc import Iterator

from .._gemm.cost import overlapped
from .._gpu import Gpu
from ._schedule import (
    Problem,
    Schedule,
    ceil_div,
    count_lots,
    count_section,
    count_sequences,
    count_split_tiles,
)
from ._tiles import GLUON, GLUON_TALL, PACKED_FEW, PACKED_LONG, PACKED_MORE, count_resident

_EXACT_WAVES = 32  # Earlier waves are taken to be like these last ones.
# In sections any program may have the most work, and one in this many is looked at. It is prime, since
# programs whose distance is a multiple of a sequence's tiles may have the same work.
_SAMPLED = 7

# The Gluon kernel's costs in microseconds, fitted on an H100 and an H200.
GLUON_COSTS = {  # by the width and the tile: of starting, beyond the least, of a job and of a step
    (64, GLUON): (0.0, 0.8, 1.02),
    (64, GLUON_TALL): (4.5, 1.8, 1.34),
    (128, GLUON): (0.0, 1.3, 1.38),
}
_GLUON_START = 2.0  # more than the packed kernel's
_LAST_WAVE_SPLIT = 3.0  # A last wave that is part empty is quicker than it seems, and its splits are slower.
_SECTIONED_JOB = 0.1  # more, for the divisions that find it
CACHED_BYTES = 24e6  # of keys and values that stay in L2
_PAIRED_GROUP = 0.995  # a step, where tiles go in pairs and each holds a whole group of heads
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


def duration(gpu: Gpu, problem: Problem, schedule: Schedule) -> float:
    """In microseconds, but for what every launch costs."""
    return (_gluon_duration if schedule.tile.in_gluon else _packed_duration)(gpu, problem, schedule)


def _packed_duration(gpu: Gpu, problem: Problem, schedule: Schedule) -> float:
    """A program's steps follow each other, so few programs cannot keep the memory busy."""
    tile, lots = schedule.tile, count_lots(problem, schedule)
    start, step = _PACKED_COSTS[problem.width, tile]
    alone = start + step * ceil_div(problem.keys, tile.keys * schedule.splits)
    reading = problem.cache_bytes / (gpu.bandwidth * _BANDWIDTH_REACHED) / lots

    def wave(programs: int) -> float:
        return overlapped(alone * ceil_div(programs, gpu.multiprocessors) ** _CROWDING, programs * reading)

    resident = gpu.multiprocessors * count_resident(gpu, tile, problem.width)
    outputs = problem.batches * problem.queries * problem.kv_heads * problem.group * problem.head_dim
    return lots // resident * wave(resident) + wave(lots % resident) + _merging(schedule.splits, outputs)


def _merging(splits: int, elements: int) -> float:
    return _MERGE + splits * (_MERGE_OF_SPLIT + elements / _MERGE_RATE) if splits > 1 else 0


def _gluon_duration(gpu: Gpu, problem: Problem, schedule: Schedule) -> float:
    batches, queries, keys, kv_heads, group, head_dim, causal = problem
    jobs, steps = max(_shares(gpu, problem, schedule), key=lambda share: share[0] + share[1])
    outputs, cache = batches * queries * kv_heads * group * head_dim, problem.cache_bytes
    start, job, step = GLUON_COSTS[problem.width, schedule.tile]
    traffic, products = cache + 4.0 * outputs, jobs * job + steps * step
    products += jobs * _SECTIONED_JOB * (schedule.sections > 1)
    if schedule.in_pairs:
        products *= _PAIRED_GROUP if schedule.pack == group else 1
        in_use = cache * min(gpu.multiprocessors / count_lots(problem, schedule), 1)
        if in_use > CACHED_BYTES:  # A pair's second tile then reads its keys anew.
            traffic += cache * (keys - queries) / keys
    elif causal and cache / schedule.sections > CACHED_BYTES:
        # Tiles then go by length, so only those of one length in one group are sure to share their keys.
        sharing = ceil_div(group, schedule.pack)
        readers = min(gpu.multiprocessors / sharing, batches * kv_heads * schedule.splits / schedule.sections)
        traffic = max(traffic, readers * steps * 4 * GLUON.keys * head_dim)
        products *= _UNSHARED if group == 1 else 1
    merged = min(outputs, count_split_tiles(problem, schedule) * schedule.tile.rows * head_dim)
    splitting = _merging(schedule.splits, merged) + _LAST_WAVE_SPLIT * (schedule.unsplit > 0)
    return _GLUON_START + start + overlapped(products, traffic / gpu.bandwidth) + splitting


def _shares(gpu: Gpu, problem: Problem, schedule: Schedule) -> Iterator[tuple[float, float]]:
    """The jobs and steps of the programs that may have the most."""
    programs, lots, height = gpu.multiprocessors, count_lots(problem, schedule), schedule.height
    tiles, waves = ceil_div(problem.queries, height), ceil_div(lots, programs)
    sequences, section = count_sequences(problem, schedule), count_section(problem, schedule)
    unsplit_waves = schedule.unsplit // programs

    def steps(tile: int, splits: int = 1) -> int:
        unseen = max(problem.queries - (tile + 1) * height, 0) if problem.causal else 0
        return ceil_div(problem.keys - unseen, GLUON.keys * splits) if tile >= 0 else 0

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
