"""Tile shapes for 16-bit matrix products, and the model that chooses among them."""

from dataclasses import dataclass
from math import ceil

from .._gpu import Gpu


@dataclass(frozen=True)
class Tile:
    m: int
    n: int
    k: int
    warps: int
    stages: int
    rate: float  # a multiprocessor's throughput on this tile, relative to the best

    def count(self, m: int, n: int) -> int:
        return ceil(m / self.m) * ceil(n / self.n)


BAND = 16  # rows of tiles that are walked together

# Small tiles take long steps along K: each step costs a barrier, whatever its size.
ROOMY_BYTES = 227 * 1024
ROOMY = (
    Tile(128, 256, 64, warps=8, stages=4, rate=1.0),
    Tile(128, 128, 64, warps=4, stages=5, rate=0.85),
    Tile(64, 128, 128, warps=4, stages=4, rate=0.65),
    Tile(64, 64, 128, warps=4, stages=5, rate=0.45),
    Tile(64, 32, 256, warps=4, stages=4, rate=0.27),
)

# TMA is slow to fill rows that do not exist, so a few rows get a low tile. Several share a multiprocessor.
SKINNY = Tile(16, 32, 256, warps=4, stages=4, rate=1.0)

# For every other card from sm_80 on: these fit 99 KiB of shared memory.
COMPACT = (
    Tile(128, 128, 32, warps=4, stages=4, rate=1.0),
    Tile(64, 128, 32, warps=4, stages=4, rate=0.75),
    Tile(64, 64, 64, warps=4, stages=4, rate=0.5),
)


def choose_tile(gpu: Gpu, m: int, n: int) -> Tile:
    if gpu.shared_bytes < ROOMY_BYTES:
        return fastest(COMPACT, gpu, m, n)
    return SKINNY if m <= 2 * SKINNY.m else fastest(ROOMY, gpu, m, n)


def fastest(tiles: tuple[Tile, ...], gpu: Gpu, m: int, n: int) -> Tile:
    """The tile that finishes first: large ones run faster, but leave more of the last wave idle."""

    def duration(tile: Tile) -> float:
        return ceil(tile.count(m, n) / gpu.multiprocessors) * tile.m * tile.n / tile.rate

    return min(tiles, key=duration)


def choose_band(k: int) -> int:
    """The band of a kernel that keeps all its stages. Its rows of A should stay in L2."""
    return BAND if k <= 8192 else BAND // 2


def choose_stages(tile: Tile, k: int) -> int:
    """Over a long sum, programs that load less far ahead stay in step, and share more operands in L2."""
    return tile.stages - 1 if k > 8192 and tile.n == ROOMY[0].n else tile.stages


def choose_programs(gpu: Gpu, tiles: int) -> int:
    """The fewest persistent programs that need no extra wave."""
    return ceil(tiles / ceil(tiles / gpu.multiprocessors))
