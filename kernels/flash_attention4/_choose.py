"""The schedules that are worth trying for a problem, and the quickest of them by the cost model."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import product

from .._gpu import Gpu
from ._cost import CACHED_BYTES, GLUON_COSTS, duration
from ._schedule import Problem, Schedule, ceil_div, count_lots, round_keys
from ._tiles import COMPACT, GLUON, PACKED_FEW, PACKED_LONG, PACKED_MORE, PAIRED, TRIPLED, count_resident

_MOST_SPLITS = 128
_MOST_SPLIT_WAVES = 8  # of splits, and of the whole tiles before them
_SPLITS = (2, 3, 4, 5, 6, 7, 8, 9, 12, 16)
_WIDEST_PACK = 8
_SHORTEST_IN_SECTIONS = 1024  # keys. Shorter jobs are too few or too uneven for that order.


def choose_schedule(gpu: Gpu, problem: Problem) -> Schedule:
    return _quickest(gpu, round_keys(problem))


@lru_cache(maxsize=4096)
def _quickest(gpu: Gpu, problem: Problem) -> Schedule:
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


def _packed_schedules(gpu: Gpu, problem: Problem) -> Iterator[Schedule]:
    """Each tile that fits, with the splits that give each multiprocessor one program, or two, and so on."""
    for tile in (PACKED_LONG, PACKED_FEW, PACKED_MORE):
        lots = count_lots(problem, Schedule(tile))
        most = min(ceil_div(problem.keys, tile.keys), _MOST_SPLITS)
        filling = {min(each * gpu.multiprocessors // lots, most) for each in range(_MOST_SPLIT_WAVES + 1)}
        if count_resident(gpu, tile, problem.width):
            yield from (Schedule(tile, splits) for splits in sorted({1, *filling} - {0}))


def _gluon_schedules(gpu: Gpu, problem: Problem) -> Iterator[Schedule]:
    """Of equal ones, the plainest comes first."""
    group, tiles = problem.group, [tile for width, tile in GLUON_COSTS if width == problem.width]
    packs = {1, min(group & -group, _WIDEST_PACK), ceil_div(group, ceil_div(group, _WIDEST_PACK))}
    fewest_steps = ceil_div(problem.keys - (problem.queries - 1) * problem.causal, GLUON.keys)
    # Over a long cache the tiles are nearly alike, so all that read the same keys can go in one wave.
    is_over_long_cache = (
        problem.causal and problem.cache_bytes > CACHED_BYTES and problem.keys > 2 * problem.queries
    )
    for tile, pack in product(tiles, sorted(packs)):
        yield (whole := Schedule(tile, pack=pack))
        if problem.causal:
            yield whole._replace(in_pairs=True)
            if problem.cache_bytes > CACHED_BYTES and problem.keys > _SHORTEST_IN_SECTIONS:
                # A power of two tends to leave the programs even work.
                sections = 1 << int(problem.cache_bytes / CACHED_BYTES).bit_length()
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
