"""Tile shapes for 16-bit matrix products."""

from dataclasses import dataclass, replace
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
    specialised: bool = False  # for a Gluon kernel in which a warp of its own loads. Those can split K.
    swapped: bool = (
        False  # B lies on wgmma's M axis, which is 64 long, and A on its N axis, which may be short.
    )
    start: float = 0.0  # microseconds that its kernel costs over a plain one
    widest_part: int = 256

    @property
    def height(self) -> int:
        """On wgmma's M axis."""
        return self.n if self.swapped else self.m

    @property
    def parts(self) -> tuple[int, ...]:
        """The one or two powers of two that make up the side on wgmma's N axis, widest first."""
        width = self.m if self.swapped else self.n
        first = min(1 << width.bit_length() - 1, self.widest_part)
        return (first, width - first) if width > first else (first,)

    def count(self, m: int, n: int) -> int:
        return ceil(m / self.m) * ceil(n / self.n)


BAND = 16  # rows of tiles that are walked together
LOW_BAND = 4  # of a narrow output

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


def _specialised(m: int, n: int, k: int, stages: int, rate: float, swapped: bool = False) -> Tile:
    return Tile(m, n, k, 4, stages, rate, specialised=True, swapped=swapped, start=0.47)


# Where Gluon runs, the cost model chooses among these. Their rates leave out what it counts by itself.
HOPPER = (
    replace(ROOMY[0], rate=1.07),
    replace(ROOMY[1], rate=0.98),
    replace(ROOMY[2], rate=0.88),
    replace(ROOMY[3], rate=0.58),
    replace(ROOMY[4], rate=0.39),
    _specialised(128, 320, 64, stages=3, rate=1.02),
    _specialised(128, 256, 64, stages=4, rate=1.07),
    _specialised(128, 192, 64, stages=4, rate=1.04),
    _specialised(128, 128, 64, stages=6, rate=1.02),
    _specialised(64, 256, 64, stages=5, rate=1.02),
    _specialised(64, 192, 64, stages=6, rate=1.0),
    _specialised(64, 128, 64, stages=8, rate=0.9),
    _specialised(64, 64, 128, stages=6, rate=0.72),
    _specialised(320, 128, 64, stages=3, rate=1.02, swapped=True),
    _specialised(256, 128, 64, stages=4, rate=1.07, swapped=True),
    _specialised(192, 128, 64, stages=4, rate=1.05, swapped=True),
    _specialised(160, 128, 64, stages=5, rate=0.96, swapped=True),
    _specialised(80, 128, 64, stages=7, rate=0.74, swapped=True),
    _specialised(32, 128, 128, stages=4, rate=0.39, swapped=True),
    _specialised(16, 128, 128, stages=5, rate=0.2, swapped=True),
    _specialised(96, 64, 128, stages=5, rate=0.69, swapped=True),
    _specialised(48, 64, 128, stages=7, rate=0.46, swapped=True),
    _specialised(32, 64, 128, stages=8, rate=0.37, swapped=True),
    _specialised(16, 64, 256, stages=5, rate=0.17, swapped=True),
    _specialised(8, 64, 256, stages=5, rate=0.09, swapped=True),
)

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
