"""How a scan is cut into programs: in equal tiles of the whole tensor, whatever the length of its rows."""

from typing import NamedTuple

from .._gpu import Gpu

VECTOR_BYTES = 16
_SMALL = 2048  # vectors for each multiprocessor. Up to here, a program's latency counts more than its cost.


class Tile(NamedTuple):
    warps: int
    held: int  # vectors of each thread
    registers: int  # the most for a thread. Without a limit, ptxas saves registers by putting off loads.
    looks_back: bool = False  # for the sum before it. Otherwise it reads its first row from the start.
    pause: int = 0  # nanoseconds before it looks: a total that is read too early takes longer to arrive

    @property
    def vectors(self) -> int:
        return 32 * self.warps * self.held

    @property
    def longest_quick_row(self) -> int:
        """In vectors. A tile is quickest while it has a thread for each other tile of its row."""
        return 32 * self.warps * self.vectors


# A program that waits moves no data, so it gets few registers, and more of them fit.
_QUICK = Tile(4, 2, registers=48, looks_back=True, pause=64)
_NARROW = Tile(2, 4, registers=48, looks_back=True, pause=200)
_USUAL = Tile(4, 4, registers=48, looks_back=True, pause=200)
_LARGE = Tile(8, 4, registers=40, looks_back=True, pause=200)
# In a tensor of many waves, a program that loads more waits less often for the same bytes.
_MANY_WAVES = (
    Tile(2, 8, registers=72, looks_back=True, pause=200),
    Tile(4, 8, registers=72, looks_back=True, pause=200),
    Tile(8, 8, registers=64, looks_back=True, pause=400),
)


def choose_tile(gpu: Gpu, rows: int, row_bytes: int) -> Tile:
    row = row_bytes / VECTOR_BYTES  # in vectors
    is_small = rows * row <= _SMALL * gpu.multiprocessors
    if row_bytes.bit_count() == 1:  # A tile may hold whole rows.
        if row <= 1024:
            return Tile(max(2, int(row) // 128), 4, registers=64)
        if row == 2048 and rows <= gpu.multiprocessors:
            return Tile(8, 8, registers=96)
    if is_small and row <= 512:
        return Tile(4, 2, registers=48) if row <= 256 else Tile(8, 2, registers=48)
    if row <= 256:
        return Tile(2 if row <= 128 else 4, 4, registers=64)
    if is_small and row <= _QUICK.longest_quick_row:
        return _QUICK
    if row <= 28 * _NARROW.vectors:  # Few warps wait less for each other, but many tiles to a row wait more.
        return _NARROW
    tiles = _MANY_WAVES if rows * row > 3 * _SMALL * gpu.multiprocessors else (_USUAL, _LARGE)
    return next((tile for tile in tiles if row <= tile.longest_quick_row), tiles[-1])
