"""Which kernel takes a problem, and how its heads are packed and its keys split."""

from collections.abc import Iterator
from typing import NamedTuple

from .._gemm.cost import overlapped
from .._gpu import Gpu
from ._tiles import COMPACT, GLUON, PACKED_FEW, PACKED_MORE, PAIRED, TRIPLED, Tile

_MOST_SPLITS = 128
_FULL_ENOUGH = 0.8
_SPLITS = (2, 3, 4, 5, 6, 8, 12, 16)
_WIDEST_PACK = 8
_EXACT_WAVES = 16  # Over more than these, the programs' work is taken to be even.

# The Gluon kernel's costs in microseconds, fitted on an H100 and an H200.
_STEP = {64: 1.03, 128: 1.38}  # by the width
_JOB = 1.3
_MERGE = 1.2
_MERGE_RATE = 5.5e5  # elements of the splits' results
_CACHED_BYTES = 24e6  # of keys and values that stay in L2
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


class Schedule(NamedTuple):
    tile: Tile
    splits: int = 1  # of the keys
    pack: int = 1  # in Gluon, the heads in one tile
    in_pairs: bool = False  # in Gluon, whether a long causal tile is dealt out with a short one


def count_lots(problem: Problem, schedule: Schedule) -> int:
    """What is dealt out to programs: a split of a tile, or a pair of tiles."""
    tile, splits, pack, in_pairs = schedule
    if tile.packed:
        tiles = _ceil(problem.queries * problem.group, tile.rows)
    else:
        tiles = _ceil(problem.group, pack) * _ceil(problem.queries * pack, tile.rows * (1 + in_pairs))
    return problem.batches * problem.kv_heads * tiles * splits


def choose_schedule(gpu: Gpu, problem: Problem) -> Schedule:
    rows = problem.queries * problem.group
    if rows <= PACKED_MORE.rows:
        return _split_to_fill(gpu, problem, PACKED_FEW if rows <= 2 * PACKED_FEW.rows else PACKED_MORE)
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
    """One program for each multiprocessor, or two where that would leave many of them idle."""
    lots = count_lots(problem, Schedule(tile))
    splits = gpu.multiprocessors // lots
    if splits * lots < _FULL_ENOUGH * gpu.multiprocessors:
        splits = 2 * gpu.multiprocessors // lots
    return Schedule(tile, max(min(splits, problem.keys // tile.keys, _MOST_SPLITS), 1))


def gluon_schedules(gpu: Gpu, problem: Problem) -> Iterator[Schedule]:
    """Of equal ones, the plainest comes first."""
    packs = {1, problem.group & -problem.group, 1 << (problem.group - 1).bit_length()}
    fewest_steps = _ceil(problem.keys - (problem.queries - 1) * problem.causal, GLUON.keys)
    for pack in sorted({min(pack, _WIDEST_PACK) for pack in packs}):
        yield (whole := Schedule(GLUON, pack=pack))
        if problem.causal:
            yield whole._replace(in_pairs=True)
        lots = count_lots(problem, whole)
        for splits in sorted({*_SPLITS, gpu.multiprocessors // lots}):
            if 1 < splits <= min(fewest_steps, _MOST_SPLITS, 8 * gpu.multiprocessors // lots):
                yield whole._replace(splits=splits)


def duration(gpu: Gpu, problem: Problem, schedule: Schedule) -> float:
    """Of the Gluon kernel, in microseconds, but for what every launch costs."""
    batches, queries, keys, kv_heads, group, head_dim, causal = problem
    jobs, steps = max(_shares(gpu, problem, schedule), key=lambda share: share[0] + share[1])
    outputs, cache = batches * queries * kv_heads * group * head_dim, 4 * batches * keys * kv_heads * head_dim
    traffic, products = cache + 4.0 * outputs, jobs * _JOB + steps * _STEP[problem.width]
    if causal and not schedule.in_pairs and cache > _CACHED_BYTES:
        # Tiles then go by length, so only those of one length in one group are sure to share their keys.
        sharing = _ceil(group, schedule.pack)
        readers = min(gpu.multiprocessors / sharing, batches * kv_heads * schedule.splits)
        traffic = max(traffic, readers * steps * 4 * GLUON.keys * head_dim)
        products *= _UNSHARED if group == 1 else 1
    merging = _MERGE + schedule.splits * outputs / _MERGE_RATE if schedule.splits > 1 else 0
    return overlapped(products, traffic / gpu.bandwidth) + merging


def _shares(gpu: Gpu, problem: Problem, schedule: Schedule) -> Iterator[tuple[float, float]]:
    """The jobs and steps of the programs that may have the most."""
    programs, lots, height = gpu.multiprocessors, count_lots(problem, schedule), GLUON.rows // schedule.pack
    tiles, waves = _ceil(problem.queries, height), _ceil(lots, programs)

    def steps(tile: int) -> int:
        unseen = max(problem.queries - (tile + 1) * height, 0) if problem.causal else 0
        return _ceil(_ceil(problem.keys - unseen, GLUON.keys), schedule.splits) if tile >= 0 else 0

    if schedule.in_pairs:
        yield 2 * waves, waves * (steps(tiles - 1 - tiles % 2) + steps(0))
    elif not problem.causal:
        yield waves, waves * steps(0)
    elif waves > _EXACT_WAVES:
        yield waves, lots / programs * (steps(0) + steps(tiles - 1)) / 2 + steps(0) / 2
    else:
        last = (lots - 1) % programs
        for program in {0, programs - 1, last, programs - 1 - last}:
            own = [
                wave * programs + (programs - 1 - program if wave % 2 else program) for wave in range(waves)
            ]
            lengths = [steps(tiles - 1 - lot * tiles // lots) for lot in own if lot < lots]
            yield len(lengths), sum(lengths)


def _ceil(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)
