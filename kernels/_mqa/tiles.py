"""How the logits are cut into programs."""

from math import ceil
from typing import NamedTuple

from .._gpu import Gpu
from .problem import Problem

FIRST_FP8_ARCH = 89
_FEWEST_HEADS = 32
_FEWEST_KEYS = 512  # Below this, loading the queries again costs more than another program gains.


class Tile(NamedTuple):
    """One step's scores: `keys` rows, and a column for each head of each query."""

    keys: int
    queries: int
    heads: int  # padded to a power of two
    run: int  # how many heads of one query lie in adjacent columns; at most half of them
    warps: int
    stages: int


# A step is four products of 64 keys, and the pipeline of products drains after each step.
GLUON = Tile(keys=256, queries=4, heads=64, run=2, warps=4, stages=2)


def suits_gluon(gpu: Gpu, heads: int, depth: int) -> bool:
    """With padded heads, its registers would spill."""
    return gpu.has_gluon and heads == GLUON.heads and depth == 128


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
    """Into how many programs a tile's keys are split: more than one only if the card would not be full."""
    wanted = ceil(2 * gpu.multiprocessors / ceil(problem.queries / tile.queries))
    return min(wanted, ceil(min(problem.keys, problem.width) / _FEWEST_KEYS))
