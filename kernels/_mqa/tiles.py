"""How the logits are cut into programs."""

from math import ceil
from typing import NamedTuple

from .._gpu import Gpu
from .problem import Problem

FIRST_FP8_ARCH = 89
WIDE_KEYS = 64  # in a step on bf16, whose queries take twice the shared memory
STRIP = 64  # keys in one product of the Gluon kernels
_FEWEST_HEADS = 32
_START_KEYS = 160  # Loading a program's queries takes as long as this many keys.
_ALONE = 0.3  # what a program loses when no other fills its gaps
# Where ranges are uneven, the earlier half of the queries is taken to have this share of the keys.
_SHORT = 0.2


class Tile(NamedTuple):
    """One step's scores: `keys` rows, and a column for each head of each query."""

    keys: int
    queries: int
    heads: int  # padded to a power of two
    run: int  # how many heads of one query lie in adjacent columns; at most half of them
    warps: int
    stages: int
    strip: int | None = None  # if a last step may end after any multiple of this many keys


def suits_gluon(gpu: Gpu, heads: int, depth: int) -> bool:
    return gpu.has_gluon and heads in (32, 64) and depth == 128


def gluon_tile(heads: int) -> Tile:
    """A step is four strips, and the pipeline of products drains after each step."""
    return Tile(keys=256, queries=256 // heads, heads=heads, run=2, warps=4, stages=2, strip=STRIP)


def choose_tile(gpu: Gpu, heads: int) -> Tile:
    heads = max(1 << (heads - 1).bit_length(), _FEWEST_HEADS)
    if gpu.arch == 90:
        # A thread of wgmma holds two adjacent columns of every eight. With the queries taking turns in runs
        # of two, those are heads of one query, and their sum needs no other thread. Two programs fit on a
        # multiprocessor; with more than four queries, 128 keys would spill registers.
        return Tile(128 if heads >= 64 else 64, 256 // heads, heads, run=2, warps=4, stages=3)
    if gpu.arch > 90:
        return Tile(128, 128 // heads, heads, run=heads // 2, warps=8, stages=3)
    return Tile(64, 128 // heads, heads, run=heads // 2, warps=4, stages=3)


def choose_parts(gpu: Gpu, tile: Tile, problem: Problem) -> int:
    """Into how many programs a tile's keys are split, so that the multiprocessors have even shares.

    The host never reads the ranges. So where tiles are few, a split must suit two cases: that all are as long
    as they may be, and that only those of the later half of the queries are. Those start first.
    """
    strip, card = tile.strip or tile.keys, gpu.multiprocessors
    tiles, strips = ceil(problem.queries / tile.queries), ceil(min(problem.keys, problem.width) / strip)
    later = tiles - problem.queries // 2 // tile.queries

    def duration(parts: int, long_tiles: int) -> float:
        """Of the busiest multiprocessor, which runs two programs at a time."""
        programs, long = ceil(tiles * parts / card), ceil(long_tiles * parts / card)
        keys = ceil(strips / parts) * strip
        short_keys = (programs - long) * keys * _SHORT
        return (
            long * keys + short_keys + programs * _START_KEYS + long % 2 * _ALONE * max(keys - short_keys, 0)
        )

    def cost(parts: int) -> tuple[float, int]:
        uneven = 2 * duration(parts, later) if tiles <= 2 * card else 0
        return duration(parts, tiles) + uneven, abs(card - tiles * parts)

    most = min(strips, max(8 * card // tiles, 2), 2 * card)
    return min(range(1, max(most, 1) + 1), key=cost)
