"""beta C + alpha A B in one kernel, a program for each output tile."""

from collections.abc import Callable
from functools import lru_cache

import torch
import triton
import triton.language as tl

from .._checks import HALVES, check_operands
from .._gemm.mainloop import tile_corner, tile_product
from .._gemm.operands import check_matrices, tiled
from .._gemm.tiles import choose_band, choose_tile
from .._gpu import describe
from .._launch import Launch


def fused_addmm(
    c: torch.Tensor, a: torch.Tensor, b: torch.Tensor, *, beta: float = 1.0, alpha: float = 1.0
) -> torch.Tensor:
    """`beta * c + alpha * (a @ b)` for row-major fp16 or bf16 matrices [M, K] and [K, N], rounded once.

    As in `torch.addmm`, `c` is broadcast to [M, N], and is not read when `beta` is 0.
    """
    check_operands("fused_addmm", HALVES, c=c, a=a, b=b)
    check_matrices("fused_addmm", a=a, b=b)
    (m, k), (b_k, n) = a.shape, b.shape
    if k != b_k:
        raise ValueError(f"fused_addmm: a is [M, K] = [{m}, {k}], so b must be [{k}, N], not [{b_k}, {n}]")
    if c.shape != (m, n):
        try:
            c = c.expand(m, n)
        except RuntimeError:
            raise ValueError(f"fused_addmm: c must broadcast to {(m, n)}, but is {tuple(c.shape)}") from None
    return _plan(a.device, a.dtype, m, n, k, c.stride())(c, a, b, float(beta), float(alpha))


@lru_cache(maxsize=1024)
def _plan(
    device: torch.device, dtype: torch.dtype, m: int, n: int, k: int, c_strides: tuple[int, ...]
) -> Callable[..., torch.Tensor]:
    gpu = describe("fused_addmm", device)
    if 0 in (m, n, k):
        return lambda c, a, b, beta, alpha: (beta * c).contiguous() if beta else c.new_zeros((m, n))
    tile = choose_tile(gpu, m, n)
    settings = (m, n, k, *c_strides, choose_band(k))
    launch = Launch(
        _addmm,
        device,
        tile.count(m, n),
        *settings,
        wrap=lambda a, b, *others: (tiled(a, tile.m, tile.k), tiled(b, tile.k, tile.n), *others),
        num_warps=tile.warps,
        num_stages=tile.stages,
    )

    def run(c: torch.Tensor, a: torch.Tensor, b: torch.Tensor, beta: float, alpha: float) -> torch.Tensor:
        out = a.new_empty((m, n))
        launch(a, b, c, out, beta, alpha)
        return out

    return run


@triton.jit
def _addmm(
    a: tl.tensor_descriptor,
    b: tl.tensor_descriptor,
    c: tl.tensor,
    out: tl.tensor,
    beta: tl.tensor,
    alpha: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    c_row_stride: tl.tensor,
    c_column_stride: tl.tensor,
    BAND: tl.constexpr,
) -> None:
    BLOCK_M: tl.constexpr = a.block_shape[0]
    BLOCK_N: tl.constexpr = b.block_shape[1]
    row, column = tile_corner(tl.program_id(0), m, n, BLOCK_M, BLOCK_N, BAND)
    rows = (row + tl.arange(0, BLOCK_M)).to(tl.int64)[:, None]
    columns = (column + tl.arange(0, BLOCK_N)).to(tl.int64)[None, :]
    inside = (rows < m) & (columns < n)
    # C is asked for first, so that it arrives in registers while the product runs.
    addend = tl.load(c + rows * c_row_stride + columns * c_column_stride, inside & (beta != 0), other=0.0)
    product = tile_product(a, b, row, column, k, TRANSPOSE_B=False)
    tl.store(out + rows * n + columns, beta * addend.to(tl.float32) + alpha * product, inside)
