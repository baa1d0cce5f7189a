"""A product's tile and its splits along K, and the jobs that follow from them."""

from typing import NamedTuple

from .._gpu import Gpu
from .tiles import LOW_BAND, Tile, choose_band, choose_programs

# Longer sums are limited by power, and lose nothing when the last wave is evened out over fewer programs.
_FEW_STEPS = 8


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
    def jobs(self) -> tuple[int, ...]:
        """The fields of `Jobs`."""
        sides = -(-self.m // self.tile.m), -(-self.n // self.tile.n)
        down, across = sides[::-1] if self.tile.swapped else sides
        whole = self.tiles - self.split_tiles
        # If a square wave spans the output, a high band only makes two waves read the same rows.
        band = LOW_BAND if across**2 <= self.gpu.multiprocessors else choose_band(self.k)
        return self.m, self.n, down, across, band, self.steps, whole, self.splits
