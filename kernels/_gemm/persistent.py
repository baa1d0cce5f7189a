"""A B^T in 16 bits by a persistent kernel: each program walks over output tiles, and TMA moves the data."""

from collections.abc import Callable

import torch
import triton
import triton.language as tl

from .._gpu import Gpu
from .._launch import Launch
from .mainloop import tile_corner, tile_product
from .operands import empty_aligned, tiled
from .tiles import Tile, choose_programs, choose_walk


def plan_product(
    gpu: Gpu, device: torch.device, tile: Tile, m: int, n: int, k: int, out_dtype: torch.dtype
) -> Callable[..., torch.Tensor]:
    """A function of `a` [m, k] and `b` [n, k]. Given `alpha`, one fp32 on the device, it scales the sums."""
    tiles = tile.count(m, n)
    programs = choose_programs(gpu, tiles)
    band, stages = choose_walk(tile, k)
    settings = (m, n, k, band, programs == tiles)
    launch = Launch(_matmul_nt, device, programs, *settings, num_warps=tile.warps, num_stages=stages)

    def run(a: torch.Tensor, b: torch.Tensor, alpha: torch.Tensor | None = None) -> torch.Tensor:
        out = empty_aligned(a, m, n, out_dtype)
        launch(tiled(a, tile.m, tile.k), tiled(b, tile.n, tile.k), tiled(out, tile.m, tile.n // 2), alpha)
        return out.contiguous()

    return run


@triton.jit
def _matmul_nt(
    a: tl.tensor_descriptor,
    b: tl.tensor_descriptor,
    out: tl.tensor_descriptor,
    alpha: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    BAND: tl.constexpr,
    ONE_WAVE: tl.constexpr,
) -> None:
    factor = None if alpha is None else tl.load(alpha)
    if ONE_WAVE:
        _write_tile(a, b, out, factor, tl.program_id(0), m, n, k, BAND)
    else:
        tiles = tl.cdiv(m, a.block_shape[0]) * tl.cdiv(n, b.block_shape[0])
        # Flattened, the pipeline loads the next tile's operands while this one is stored.
        for tile in tl.range(tl.program_id(0), tiles, tl.num_programs(0), flatten=True):
            _write_tile(a, b, out, factor, tile, m, n, k, BAND)


@triton.jit
def _write_tile(
    a: tl.tensor_descriptor,
    b: tl.tensor_descriptor,
    out: tl.tensor_descriptor,
    factor: tl.tensor,
    tile: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    BAND: tl.constexpr,
) -> None:
    BLOCK_M: tl.constexpr = a.block_shape[0]
    BLOCK_N: tl.constexpr = b.block_shape[0]
    row, column = tile_corner(tile, m, n, BLOCK_M, BLOCK_N, BAND)
    product = tile_product(a, b, row, column, k, TRANSPOSE_B=True)
    if factor is not None:
        product *= factor
    # Stored in halves, the tile leaves shared memory for one more pipeline stage.
    left, right = product.reshape(BLOCK_M, 2, BLOCK_N // 2).permute(0, 2, 1).split()
    out.store([row, column], left.to(out.dtype))
    out.store([row, column + BLOCK_N // 2], right.to(out.dtype))
