"""A product's tile and its splits along K, and the jobs that follow from them."""

from typing import NamedTuple

from .._gpu import Gpu
from .tiles import BAND, LOW_BAND, Tile, choose_band, choose_programs

# Longer sums are limited by power, and lose nothing when the last wave is evened out over fewer programs.
_FEW_STEPS = 8
# Programs drift apart over long sums. So many multiply-adds of each pay for a launch that clears a counter.
_PACED_DEPTH = 4096
_PACED_WORK = 3e9


def inverse_of(divisor: int) -> int:
    """2**16 over it, so that a kernel divides by multiplying and shifting."""
    return -(-(2**16) // divisor)


class Schedule(NamedTuple):
    gpu: Gpu
    m: int
    n: int
    k: int
    tile: Tile
    splits: int = 1  # of each tile in the last wave, which must have room for them all

    @property
    def tiles(self) -> int:
        return self.tile.count(self.m, self.n)

    @property
    def split_tiles(self) -> int:
        return self.tiles % self.gpu.multiprocessors if self.splits > 1 else 0

    @property
    def steps(self) -> int:
        return -(-self.k // self.tile.k)

    @property
    def programs(self) -> int:
        if self.splits > 1 or self.steps <= _FEW_STEPS:
            return min(self.tiles * self.splits, self.gpu.multiprocessors)
        return choose_programs(self.gpu, self.tiles)

    @property
    def keeps_pace(self) -> bool:
        """Whether its programs wait for each other before each wave."""
        work = self.m * self.n * self.k / self.gpu.multiprocessors
        return self.tile.paces and self.k >= _PACED_DEPTH and work > _PACED_WORK

    @property
    def grid(self) -> tuple[int, int]:
        """The tiles along wgmma's M axis, and along its N axis."""
        rows, columns = -(-self.m // self.tile.m), -(-self.n // self.tile.n)
        return (columns, rows) if self.tile.swapped else (rows, columns)

    @property
    def band(self) -> int:
        if self.grid[1] ** 2 <= self.gpu.multiprocessors:
            # If a square wave spans the output, a high band only makes two waves read the same rows.
            return LOW_BAND
        if self.keeps_pace:
            return BAND
        return 2 * BAND if self.steps <= 2 * _FEW_STEPS else choose_band(self.k)

    @property
    def inverse(self) -> int | None:
        """Of the tiles in a column, if one wave is numbered straight down the columns."""
        down, across = self.grid
        is_plain = self.tiles <= self.gpu.multiprocessors and (down <= self.band or across == 1)
        return inverse_of(down) if is_plain else None

    @property
    def jobs(self) -> tuple[int, ...]:
        """The fields of `Jobs`."""
        return self.m, self.n, *self.grid, self.band, self.steps, self.tiles - self.split_tiles, self.splits
