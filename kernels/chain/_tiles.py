"""How an elementwise pass is cut into programs."""

from typing import NamedTuple

from .._gpu import Gpu


class Tile(NamedTuple):
    block: int
    warps: int


def choose_tile(gpu: Gpu, size: int, itemsize: int) -> Tile:
    """One 16-byte access for each thread and operand, in smaller programs while the card is not full."""
    per_warp = 32 * 16 // itemsize
    warps = 8 if size >= 8 * per_warp * gpu.multiprocessors else 4 if size > 16 * per_warp else 1
    return Tile(warps * per_warp, warps)
