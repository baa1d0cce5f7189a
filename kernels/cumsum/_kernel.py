"""`row_cumsum`: what it takes, its gradient, and its launch."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, cast

import torch
from triton import cdiv

from .._checks import FLOATS, WITH_BACKWARD, check_contiguous, check_operands
from .._gpu import describe
from .._launch import Launch
from ._device import scan
from ._look_back import Slots
from ._rows import row_settings
from ._tiles import VECTOR_BYTES, Tile, choose_tile


def row_cumsum(x: torch.Tensor, *, reverse: bool = False) -> torch.Tensor:
    """The inclusive scan of a contiguous fp16, bf16 or fp32 tensor along its last axis, summed in fp32.

    With `reverse`, each element is the sum of itself and those after it. It is differentiable.
    """
    needs_gradient = check_operands("row_cumsum", FLOATS, WITH_BACKWARD, x=x)
    check_contiguous("row_cumsum", x=x)
    if x.ndim == 0:
        raise ValueError("row_cumsum: x must have at least one axis")
    if needs_gradient:
        return cast(torch.Tensor, _Scan.apply(x, bool(reverse)))  # type: ignore[no-untyped-call]
    return _plan(x.device, x.dtype, x.shape, bool(reverse))(x)


class _Scan(torch.autograd.Function):
    """An element enters every sum from its own on, so the gradient is the scan in the other direction."""

    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, reverse: bool) -> torch.Tensor:
        ctx.reverse = reverse
        return _plan(x.device, x.dtype, x.shape, reverse)(x)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        return row_cumsum(gradient.contiguous(), reverse=not ctx.reverse), None


@lru_cache(maxsize=1024)
def _plan(
    device: torch.device, dtype: torch.dtype, shape: torch.Size, reverse: bool
) -> Callable[[torch.Tensor], torch.Tensor]:
    gpu = describe("row_cumsum", device)
    if 0 in shape:
        return torch.empty_like
    rows, columns = math.prod(shape[:-1]), shape[-1]
    return plan_tile(
        device, choose_tile(gpu, rows, columns * dtype.itemsize), rows, columns, dtype.itemsize, reverse
    )


def plan_tile(
    device: torch.device, tile: Tile, rows: int, columns: int, itemsize: int, reverse: bool
) -> Callable[[torch.Tensor], torch.Tensor]:
    vector, threads, size = VECTOR_BYTES // itemsize, 32 * tile.warps, rows * columns
    vectors, tile_size = cdiv(size, vector), tile.vectors * vector
    tiles = cdiv(size, tile_size)
    # Where rows divide tiles or tiles divide rows, the compiler is told where rows start.
    if tile_size % columns == 0:
        period, halo, slots = columns, 0, None
    elif tile.looks_back:
        period, halo = 2 * tile_size if columns % tile_size == 0 else 0, 0
        slots = Slots(device, tiles + 2 * tiles // threads)
    else:
        period, halo, slots = 0, cdiv(columns - 1, threads * vector), None
    launch = Launch(
        scan,
        device,
        tiles,
        *(tiles, vectors - (tiles - 1) * tile.vectors),
        *row_settings(columns, tile_size, size - tiles * tile_size if reverse else 0),
        *(tile.pause, tile.warps, tile.held, halo, columns > threads * tile_size, period),
        *(min(columns, vector) if columns % vector else 0, reverse),
        # Whole vectors are read, and the last must not reach into another allocation.
        wrap=lambda x, *others: (x.clone() if x.data_ptr() % VECTOR_BYTES else x, *others),
        maxnreg=tile.registers,
        num_warps=tile.warps,
    )

    def run(x: torch.Tensor) -> torch.Tensor:
        # Whole vectors are written too, so the storage may be a little longer than the result.
        out = x.new_empty(vectors * vector).resize_(x.shape) if size % vector else torch.empty_like(x)
        launch(x, slots.current() if slots else None, out)
        return out

    return run
