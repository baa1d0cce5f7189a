"""The cost model that chooses a product's tile and its splits along K, on Hopper.

Its constants and the tiles' rates are fitted to times with a cold L2, on an H100 and an H200.
"""

from collections.abc import Iterator
from typing import NamedTuple

from .._gpu import Gpu
from .schedule import Schedule
from .tiles import Tile

_SPLITS = (2, 3, 4, 5, 6, 8, 12, 16)

# Times are in microseconds, and rates for each microsecond.
_PRODUCT_RATE = 6.2e6  # of one multiprocessor: multiply-adds times an operand's bytes, on a tile of rate 1
_IDLE_GAIN = 0.18  # Idle multiprocessors leave power and L2 to the others. This is the exponent.
_BANDWIDTH_REACHED = 0.94
_REREAD = 0.1  # Where several tiles read each row of B, fewer different bytes are on their way from memory.
_STORE_RATE = 17e3  # elements of a tile
_FILL_RATE = 107e3  # bytes of rows that do not exist, which TMA is slow to fill
_SECOND_KERNEL = 1.7
_SUMS_RATE = 7e5  # elements of the splits' sums, written and read again

# A long product is limited by power, which small tiles spend on moving their operands.
_LONG, _LARGE_AREA = 120, 128 * 192
_VERY_LONG, _BEST_AREA = 500, 128 * 256


class Menu(NamedTuple):
    """A kernel's tiles, and the bytes of an operand's element."""

    tiles: tuple[Tile, ...]
    multiplied: float
    stored: float


def choose_schedule(gpu: Gpu, menu: Menu, m: int, n: int, k: int) -> Schedule:
    return min(schedules(gpu, menu, m, n, k), key=lambda schedule: duration(schedule, menu))


def schedules(gpu: Gpu, menu: Menu, m: int, n: int, k: int) -> Iterator[Schedule]:
    length = m * n * k * menu.multiplied / (_PRODUCT_RATE * gpu.multiprocessors) if min(m, n) > 256 else 0
    for tile in menu.tiles:
        area = tile.m * tile.n
        if (length > _LONG and area < _LARGE_AREA) or (length > _VERY_LONG and area != _BEST_AREA):
            continue
        if not tile.specialised and tile.count(m, n) > gpu.multiprocessors:  # They only start sooner.
            continue
        yield (whole := Schedule(gpu, m, n, k, tile))
        if tile.specialised and (rest := whole.tiles % gpu.multiprocessors):
            most = min(gpu.multiprocessors // rest, whole.steps)
            yield from (Schedule(gpu, m, n, k, tile, splits) for splits in _SPLITS if splits <= most)


def duration(schedule: Schedule, menu: Menu) -> float:
    """In microseconds, but for what every launch costs."""
    gpu, m, n, k, tile, splits = schedule
    tiles, steps, area = schedule.tiles, schedule.steps, tile.m * tile.n
    step = area * tile.k * menu.multiplied / (_PRODUCT_RATE * tile.rate)
    rows = m + n * (1 + _REREAD * (m > tile.m))
    traffic = (rows * k * menu.stored + 2 * m * n) / (gpu.bandwidth * _BANDWIDTH_REACHED) / tiles

    def wave(count: int, splits: int) -> float:
        products = -(-steps // splits) * step * (count * splits / gpu.multiprocessors) ** _IDLE_GAIN
        return overlapped(products, count * traffic) + area / _STORE_RATE if count else 0

    full, rest = divmod(tiles, gpu.multiprocessors)
    missing = max(tile.m - m, 0) * k * menu.multiplied * (full + (rest > 0)) / splits
    adding = _SECOND_KERNEL + rest * splits * area / _SUMS_RATE if splits > 1 else 0
    return (
        tile.start + full * wave(gpu.multiprocessors, 1) + wave(rest, splits) + missing / _FILL_RATE + adding
    )


def overlapped(first: float, second: float) -> float:
    """The time of two things at once: a little over the longer, most of all when they are alike."""
    return float((first**4 + second**4) ** 0.25)
