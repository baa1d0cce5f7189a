"""NVFP4 on Blackwell's FP4 tensor cores, which apply the block scales themselves."""

from collections.abc import Callable

import torch
import triton
import triton.language as tl

from .._gemm.mainloop import tile_corner
from .._gemm.operands import empty_aligned, tiled
from .._gpu import Gpu
from .._launch import Launch
from ._format import BLOCK
from ._tiles import choose_native_tile


def plan_native(gpu: Gpu, device: torch.device, m: int, n: int, k: int) -> Callable[..., torch.Tensor]:
    tile = choose_native_tile(gpu, m, n)
    blocks = [(rows, tile.k // share) for rows in (tile.m, tile.n) for share in (2, BLOCK)]
    blocks.append((tile.m, tile.n))

    def wrap(alpha: torch.Tensor, *matrices: torch.Tensor) -> tuple[object, ...]:
        return *(tiled(x, *block) for x, block in zip(matrices, blocks, strict=True)), alpha

    launch = Launch(
        _matmul_nvfp4,
        device,
        tile.count(m, n),
        m,
        n,
        k,
        wrap=wrap,
        num_warps=tile.warps,
        num_stages=tile.stages,
    )

    def run(
        a: torch.Tensor, a_scales: torch.Tensor, b: torch.Tensor, b_scales: torch.Tensor, alpha: torch.Tensor
    ) -> torch.Tensor:
        out = empty_aligned(a, m, n, torch.bfloat16)
        launch(alpha, a, a_scales, b, b_scales, out)
        return out.contiguous()

    return run


@triton.jit
def _matmul_nvfp4(
    a: tl.tensor_descriptor,
    a_scales: tl.tensor_descriptor,
    b: tl.tensor_descriptor,
    b_scales: tl.tensor_descriptor,
    out: tl.tensor_descriptor,
    alpha: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
) -> None:
    BLOCK_M: tl.constexpr = a.block_shape[0]
    BLOCK_N: tl.constexpr = b.block_shape[0]
    PAIRS: tl.constexpr = a.block_shape[1]
    SCALES: tl.constexpr = a_scales.block_shape[1]
    row, column = tile_corner(tl.program_id(0), m, n, BLOCK_M, BLOCK_N, BAND=16)
    total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for step in range(tl.cdiv(k, 2 * PAIRS)):
        left, left_scales = a.load([row, step * PAIRS]), a_scales.load([row, step * SCALES])
        right, right_scales = b.load([column, step * PAIRS]), b_scales.load([column, step * SCALES])
        total = tl.dot_scaled(left, left_scales, "e2m1", right.T, right_scales, "e2m1", total)
    out.store([row, column], (total * tl.load(alpha)).to(out.dtype))
