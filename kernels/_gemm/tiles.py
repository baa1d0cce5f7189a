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
    widest_part: int = 512
    paces: bool = False  # whether its kernel can keep its programs in step

    @property
    def height(self) -> int:
        """On wgmma's M axis."""
        return self.n if self.swapped else self.m

    @property
    def width(self) -> int:
        """On wgmma's N axis."""
        return self.m if self.swapped else self.n

    @property
    def parts(self) -> tuple[int, ...]:
        """The widths of the one or two blocks of the right operand."""
        first = min(self.width, self.widest_part)
        return (first, self.width - first) if self.width > first else (first,)

    def count(self, m: int, n: int) -> int:
        return ceil(m / self.m) * ceil(n / self.n)


BAND = 16  # rows of tiles that are walked together
LOW_BAND = 4  # of a narrow output

ROOMY_BYTES = 227 * 1024
_STAGED_BYTES = ROOMY_BYTES - 1024  # The rest holds barriers.
_LEAST_STAGING = 8192  # bytes in which a warp group's results wait to be stored
# The time of a row of an operand, in multiply-adds for each of its elements. Both are fitted on an H200.
_PASSING, _LOADING = 23.8, 10

# Small tiles take long steps along K: each step costs a barrier, whatever its size.
ROOMY = (
    Tile(128, 256, 64, warps=8, stages=4, rate=1.0),
    Tile(128, 128, 64, warps=4, stages=5, rate=0.85),
    Tile(64, 128, 128, warps=4, stages=4, rate=0.65),
    Tile(64, 64, 128, warps=4, stages=5, rate=0.45),
    Tile(64, 32, 256, warps=4, stages=4, rate=0.27),
)

# TMA is slow to fill rows that do not exist, so a few rows get a low tile. Several share a multiprocessor.
SKINNY = Tile(16, 32, 256, warps=4, stages=4, rate=1.0)


def specialised(height: int, width: int, swapped: bool) -> Tile:
    """A tile of the Gluon kernel, with steps of up to 40 KiB, in as many stages as fit."""
    groups, rows, area = height // 64, height + width, height * width
    k = next((k for k in (256, 128) if 2 * rows * k <= 40 * 1024), 64)
    stages = min((_STAGED_BYTES - groups * _LEAST_STAGING) // (2 * rows * k), 8)
    # In shared memory, TMA writes every row, and each group reads its own 64 and all of the right operand's.
    # That or the tensor cores set the pace, and each row that is loaded costs some power.
    passing = _PASSING * (rows + groups * (64 + width))
    rate = (1.18 if swapped else 1.19) * area / (max(area, passing) + _LOADING * rows)
    m, n = (width, height) if swapped else (height, width)
    return Tile(
        m, n, k, 4, stages, rate, specialised=True, swapped=swapped, start=0.4 + 0.2 * groups, paces=True
    )


# Where Gluon runs, the cost model chooses among these. Their rates leave out what it counts by itself.
HOPPER = (
    *(replace(tile, rate=rate) for tile, rate in zip(ROOMY, (1.02, 0.99, 0.82, 0.56, 0.38), strict=True)),
    *(specialised(height, width, False) for height in (128, 64) for width in range(32, 321, 16)),
    *(specialised(height, width, True) for height in (128, 64) for width in range(8, 257, 8)),
    *(specialised(height, width, True) for height in (128, 64) for width in range(272, 321, 16)),
)

# For every other card from sm_80 on: these fit 99 KiB of shared memory.
COMPACT = (
    Tile(128, 128, 32, warps=4, stages=4, rate=1.0),
    Tile(64, 128, 32, warps=4, stages=4, rate=0.75),
    Tile(64, 64, 64, warps=4, stages=4, rate=0.5),
)


def choose_staging(tile: Tile) -> int:
    """Twice the least, where the stages leave room for it."""
    spare = _STAGED_BYTES - 2 * (tile.m + tile.n) * tile.k * tile.stages
    return _LEAST_STAGING * (2 if spare >= 2 * _LEAST_STAGING * tile.height // 64 else 1)


def choose_lag(tile: Tile) -> int:
    """Steps by which the second warp group trails the first. Narrow tiles cannot spare the stages."""
    return tile.stages - 1 if min(tile.m, tile.n) >= 128 else 0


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
