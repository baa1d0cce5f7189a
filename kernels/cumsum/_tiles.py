"""How a scan is cut into programs."""

from typing import NamedTuple

from triton import cdiv, next_power_of_2

from .._gpu import Gpu


class Tile(NamedTuple):
    rows: int  # in one program
    block: int  # columns in one step
    warps: int
    stages: int = 1
    segments: int = 1  # programs that share one row
    held: int = 1  # blocks of a step that are all loaded before the first is scanned


# By the bytes of a row that is scanned in one step. The scan's cost grows quickly with the warps in it.
_WARPS = {2048: 1, 4096: 4, 8192: 4, 16384: 4}
_SMALLEST_STEP_BYTES = min(_WARPS)

# Longer rows are loaded 32 KiB at a time, which suits the memory, and scanned in blocks.
_HELD_BLOCKS = 4
_HELD_BLOCK_BYTES = 8192
_HELD_WARPS = 4

# The rest stream through a pipeline, with a running total.
_STREAM_STEP_BYTES = 4096
_STREAM_WARPS = 4
_STREAM_STAGES = 4

# Segments cost a launch and a second read, so only rows of many steps are split.
_FEWEST_STEPS_TO_SPLIT = 16
_PROGRAMS_PER_MULTIPROCESSOR = 4

# Where a scan is over in about 5 us, as fast as a copy, the general kernel's masks and loop cost 1%.
SHORT_ROWS = Tile(rows=4, block=256, warps=2)


def has_short_rows(rows: int, columns: int, itemsize: int, reverse: bool) -> bool:
    whole = rows % SHORT_ROWS.rows == 0 and columns % SHORT_ROWS.block == 0
    return whole and not reverse and itemsize == 2 and 512 < columns <= 1024 and rows * columns < 2**31


def choose_tile(gpu: Gpu, rows: int, columns: int, itemsize: int) -> Tile:
    row_bytes = max(next_power_of_2(columns) * itemsize, 16)
    if row_bytes <= _STREAM_STEP_BYTES or (
        row_bytes in _WARPS and _nearly_fills(columns * itemsize, row_bytes)
    ):
        together = cdiv(_SMALLEST_STEP_BYTES, row_bytes)
        return Tile(together, row_bytes // itemsize, _WARPS[together * row_bytes])
    if rows >= gpu.multiprocessors and _nearly_fills(columns * itemsize, _HELD_BLOCKS * _HELD_BLOCK_BYTES):
        return Tile(1, _HELD_BLOCK_BYTES // itemsize, _HELD_WARPS, held=_HELD_BLOCKS)
    steps = row_bytes // _STREAM_STEP_BYTES
    segments = 1
    if rows < gpu.multiprocessors and steps >= _FEWEST_STEPS_TO_SPLIT:
        wanted = cdiv(_PROGRAMS_PER_MULTIPROCESSOR * gpu.multiprocessors, rows)
        segments = min(next_power_of_2(wanted), steps // _STREAM_STAGES)
    return Tile(1, _STREAM_STEP_BYTES // itemsize, _STREAM_WARPS, _STREAM_STAGES, segments)


def _nearly_fills(row_bytes: int, step_bytes: int) -> bool:
    """A step costs the same when it is half empty, so other rows are better streamed in small steps."""
    return bool(row_bytes > 0.7 * cdiv(row_bytes, step_bytes) * step_bytes)
