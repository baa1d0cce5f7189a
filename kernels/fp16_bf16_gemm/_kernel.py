"""A B^T by a persistent kernel: each program walks over output tiles, and TMA moves all the data."""

from collections.abc import Callable
from functools import lru_cache

import torch
import triton
import triton.language as tl

from .._checks import HALVES, check_operands
from .._gemm.mainloop import tile_corner, tile_product
from .._gemm.operands import check_matrices, empty_aligned, tiled
from .._gemm.tiles import choose_band, choose_programs, choose_tile
from .._gpu import describe
from .._launch import Launch


def matmul_nt(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """`a @ b.T` for row-major fp16 or bf16 matrices [M, K] and [N, K], summed in fp32."""
    check_operands("matmul_nt", HALVES, a=a, b=b)
    check_matrices("matmul_nt", a=a, b=b)
    (m, k), (n, b_k) = a.shape, b.shape
    if k != b_k:
        raise ValueError(f"matmul_nt: a is [M, K] = [{m}, {k}], so b must be [N, {k}], not [{n}, {b_k}]")
    return _plan(a.device, a.dtype, m, n, k)(a, b)


@lru_cache(maxsize=1024)
def _plan(device: torch.device, dtype: torch.dtype, m: int, n: int, k: int) -> Callable[..., torch.Tensor]:
    gpu = describe("matmul_nt", device)
    if 0 in (m, n, k):
        return lambda a, b: a.new_zeros((m, n))
    tile = choose_tile(gpu, m, n)
    tiles = tile.count(m, n)
    programs = choose_programs(gpu, tiles)
    settings = (m, n, k, choose_band(k), programs == tiles)
    launch = Launch(_matmul_nt, device, programs, *settings, num_warps=tile.warps, num_stages=tile.stages)

    def run(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        out = empty_aligned(a, m, n)
        launch(tiled(a, tile.m, tile.k), tiled(b, tile.n, tile.k), tiled(out, tile.m, tile.n // 2))
        return out.contiguous()

    return run


@triton.jit
def _matmul_nt(
    a: tl.tensor_descriptor,
    b: tl.tensor_descriptor,
    out: tl.tensor_descriptor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    BAND: tl.constexpr,
    ONE_WAVE: tl.constexpr,
) -> None:
    if ONE_WAVE:
        _write_tile(a, b, out, tl.program_id(0), m, n, k, BAND)
    else:
        tiles = tl.cdiv(m, a.block_shape[0]) * tl.cdiv(n, b.block_shape[0])
        # Flattened, the pipeline loads the next tile's operands while this one is stored.
        for tile in tl.range(tl.program_id(0), tiles, tl.num_programs(0), flatten=True):
            _write_tile(a, b, out, tile, m, n, k, BAND)


@triton.jit
def _write_tile(
    a: tl.tensor_descriptor,
    b: tl.tensor_descriptor,
    out: tl.tensor_descriptor,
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
    # Stored in halves, the tile leaves shared memory for one more pipeline stage.
    left, right = product.reshape(BLOCK_M, 2, BLOCK_N // 2).permute(0, 2, 1).split()
    out.store([row, column], left.to(out.dtype))
    out.store([row, column + BLOCK_N // 2], right.to(out.dtype))
