"""Where a product goes. A second kernel adds up the splits of a tile, always in the same order."""

from collections.abc import Callable

import torch
import triton
import triton.language as tl

from .._launch import Launch
from .jobs import Jobs, locate
from .schedule import Schedule

_VECTORS = 128  # of 8 elements: one for each thread


def plan_result(
    device: torch.device, schedule: Schedule, dtype: torch.dtype, multiply: Callable[..., None]
) -> Callable[..., torch.Tensor]:
    """A function of the operands that gives their product.

    `multiply` takes the result, with its rows padded to 16 bytes, room for the splits' sums or None, and then
    the operands.
    """
    tile, n, rest = schedule.tile, schedule.n, schedule.split_tiles
    shape = (schedule.m, -(-n // 8) * 8)
    first, second = (*tile.parts, 0)[:2]
    add = Launch(
        _add_splits,
        device,
        rest * triton.cdiv(tile.m * tile.n, 8 * _VECTORS),
        *schedule.jobs,
        *(tile.height, first, second, tile.swapped, _VECTORS),
    )
    like = torch.empty(0, dtype=dtype, device=device)  # `new_empty` is the quickest way to allocate.

    def run(*operands: torch.Tensor | None) -> torch.Tensor:
        out = like.new_empty(*shape)
        if rest:
            sums = torch.empty((schedule.splits, rest, tile.m, tile.n), dtype=torch.float32, device=device)
            multiply(out, sums, *operands)
            add(out, sums)
        else:
            multiply(out, None, *operands)
        return out if shape[1] == n else out[:, :n].contiguous()

    return run


@triton.jit(do_not_specialize=Jobs._fields)
def _add_splits(
    out: tl.tensor,
    sums: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    down: tl.tensor,
    across: tl.tensor,
    band: tl.tensor,
    steps: tl.tensor,
    whole: tl.tensor,
    splits: tl.tensor,
    HEIGHT: tl.constexpr,
    FIRST: tl.constexpr,
    SECOND: tl.constexpr,
    SWAPPED: tl.constexpr,
    VECTORS: tl.constexpr,
) -> None:
    """The sums of a swapped tile have been turned back."""
    AREA: tl.constexpr = HEIGHT * (FIRST + SECOND)
    ROW: tl.constexpr = HEIGHT if SWAPPED else FIRST + SECOND
    PROGRAMS: tl.constexpr = (AREA + 8 * VECTORS - 1) // (8 * VECTORS)
    tile, rest = tl.program_id(0) // PROGRAMS, down * across - whole
    place = 8 * (tl.program_id(0) % PROGRAMS * VECTORS + tl.arange(0, VECTORS))[:, None]
    jobs, pitch = Jobs(m, n, down, across, band, steps, whole, splits), tl.cdiv(n, 8)
    job = locate(whole + tile, jobs, HEIGHT, FIRST, SECOND, SWAPPED, False)
    left, right = (place % ROW, place // ROW) if SWAPPED else (place // ROW, place % ROW)
    left, right = left + job.row, right + tl.where(right < FIRST, job.first_column, job.second_column - FIRST)
    row, vector = (right, left // 8) if SWAPPED else (left, right // 8)
    inside, element = (place < AREA) & (row < m) & (vector < pitch), tl.arange(0, 8)[None, :]

    total = tl.zeros((VECTORS, 8), tl.float32)
    for first in range(0, splits, 8):  # Eight loads are in flight at once.
        for later in tl.static_range(8):
            at = sums + ((first + later) * rest + tile) * AREA + place + element
            total += tl.load(at, inside & (first + later < splits), other=0.0)
    tl.store(out + 8 * (row.to(tl.int64) * pitch + vector) + element, total, inside)
