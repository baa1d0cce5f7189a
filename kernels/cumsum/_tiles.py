"""How a scan is cut into programs."""

from math import gcd
from typing import NamedTuple

from triton import cdiv, next_power_of_2

from .._gpu import Gpu

VECTOR_BYTES = 16
_LINE_BYTES = 128

# Lengths of a row, in vectors.
_ONE_WARP = 96
_SEGMENT = 512
_ONE_STEP = 1024
_FEW_STEPS = 4096  # Split, such a row may leave much of its last segment empty.


class Tile(NamedTuple):
    """A warp scans a chunk of `held` blocks. Short rows are a chunk each, and a warp may take several."""

    warps: int
    held: int  # blocks that are all loaded before the first is scanned
    lanes: int = 32  # vectors in a block
    rows: int = 1  # in one program. If 1, its warps take consecutive chunks.
    stages: int = 1
    split: bool = False  # whether each step has a program of its own
    boundary: int = VECTOR_BYTES  # in bytes: steps count from the last one before a row's start
    registers: int | None = None  # the most for a thread

    @property
    def chunks(self) -> int:
        return self.warps if self.rows == 1 else 1


def count_vectors(rows: int, row_bytes: int, boundary: int) -> int:
    """The most that lie between the boundary before a row and its end."""
    shift = boundary - gcd(row_bytes, boundary) if rows > 1 else 0
    return int(cdiv(shift + row_bytes, VECTOR_BYTES))


def count_steps(tile: Tile, rows: int, row_bytes: int) -> int:
    return int(cdiv(count_vectors(rows, row_bytes, tile.boundary), tile.chunks * tile.held * tile.lanes))


def choose_tile(gpu: Gpu, rows: int, row_bytes: int) -> Tile:
    vectors = count_vectors(rows, row_bytes, VECTOR_BYTES)
    if 8 < vectors <= 16 and row_bytes % VECTOR_BYTES:
        return Tile(4, 1, 16, rows=8)  # Each block that a thread holds repeats the masks of a row's ends.
    if vectors <= _ONE_WARP:
        lanes = next_power_of_2(cdiv(vectors, 3))
        return Tile(2, cdiv(vectors, lanes), lanes, rows=64 // lanes)
    if vectors <= _ONE_STEP * (2 if rows <= gpu.multiprocessors else 1):
        warps = max(next_power_of_2(cdiv(vectors, 32 * 6)), 2)
        return Tile(warps, cdiv(vectors, 32 * warps))
    segments = cdiv(vectors, _SEGMENT)
    if rows >= 3 * gpu.multiprocessors and vectors < _FEW_STEPS and vectors < 0.9 * segments * _SEGMENT:
        return Tile(4, 2, stages=4, boundary=_LINE_BYTES)
    # Small segments spread a small tensor over the card, and large ones have fewer others to wait for.
    # A program that waits moves no data, so registers are capped to fit more of them.
    if segments >= 128 and rows * segments >= 2 * gpu.multiprocessors:
        warps, held, registers = (8, 8, 80) if rows * segments > 2048 else (8, 4, 48)
    else:
        warps, held, registers = (4, 4, 48) if rows * segments > 6 * gpu.multiprocessors else (4, 2, 40)
    return Tile(warps, held, split=True, boundary=_LINE_BYTES, registers=registers)
