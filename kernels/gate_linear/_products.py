"""The portable matrix products, each fused with the elementwise steps beside it."""

import torch
import triton
import triton.language as tl

from .._gemm.mainloop import tile_corner, tile_product
from .._gemm.operands import tiled
from .._gemm.tiles import Tile, choose_band
from .._launch import Launch
from ._gate import activate, gate
from ._tiles import choose_strip


def plan_projection(device: torch.device, tile: Tile, m: int, n: int, k: int, activation: str) -> Launch:
    def wrap(
        x1: torch.Tensor,
        x2: torch.Tensor | None,
        weight: torch.Tensor,
        bias: torch.Tensor | None,
        residual: torch.Tensor | None,
        out: torch.Tensor,
    ) -> tuple[object, ...]:
        return (
            tiled(x1.view(m, k), tile.m, tile.k),
            None if x2 is None else tiled(x2.view(m, k), tile.m, tile.k),
            tiled(weight, tile.n, tile.k),
            bias,
            residual,
            tiled(out.view(m, n), tile.m, tile.n),
        )

    settings = (m, n, k, choose_band(k), activation)
    return Launch(
        project, device, tile.count(m, n), *settings, wrap=wrap, num_warps=tile.warps, num_stages=tile.stages
    )


def plan_gradient(device: torch.device, tile: Tile, m: int, n: int, k: int, activation: str) -> Launch:
    def wrap(d_out: torch.Tensor, weight: torch.Tensor, *others: torch.Tensor) -> tuple[object, ...]:
        strips = (tiled(x.view(m, k), tile.m, choose_strip(tile)) for x in others)
        return tiled(d_out.view(m, n), tile.m, tile.k), tiled(weight, tile.k, tile.n), *strips

    settings = (m, n, k, choose_band(n), activation)
    return Launch(
        project_back,
        device,
        tile.count(m, k),
        *settings,
        wrap=wrap,
        num_warps=tile.warps,
        num_stages=tile.stages,
    )


@triton.jit
def project(
    x1: tl.tensor_descriptor,
    x2: tl.tensor_descriptor | None,
    weight: tl.tensor_descriptor,
    bias: tl.tensor | None,
    residual: tl.tensor | None,
    out: tl.tensor_descriptor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    BAND: tl.constexpr,
    ACTIVATION: tl.constexpr,
) -> None:
    """One tile of gate W^T + bias + residual. Without `x2`, `x1` is the gate itself."""
    BLOCK_M: tl.constexpr = out.block_shape[0]
    BLOCK_N: tl.constexpr = out.block_shape[1]
    n = n // 8 * 8  # Shows the compiler how rows are aligned.
    row, column = tile_corner(tl.program_id(0), m, n, BLOCK_M, BLOCK_N, BAND)
    rows = (row + tl.arange(0, BLOCK_M)).to(tl.int64)[:, None]
    columns = column + tl.arange(0, BLOCK_N)[None, :]
    if residual is not None:
        # Asked for first, so that it arrives in registers while the product runs.
        addend = tl.load(residual + rows * n + columns, (rows < m) & (columns < n))
    if x2 is None:
        total = tile_product(x1, weight, row, column, k, TRANSPOSE_B=True)
    else:
        total = _gated_product(x1, x2, weight, row, column, k, ACTIVATION)
    if residual is not None:
        total += addend
    if bias is not None:
        total += tl.load(bias + columns, columns < n)
    out.store([row, column], total.to(out.dtype))


@triton.jit
def _gated_product(
    x1: tl.tensor_descriptor,
    x2: tl.tensor_descriptor,
    weight: tl.tensor_descriptor,
    row: tl.tensor,
    column: tl.tensor,
    k: tl.tensor,
    ACTIVATION: tl.constexpr,
) -> tl.tensor:
    """Computed as W gate^T: wgmma takes 64 rows on its left, but fewer on its right, so more programs run."""
    BLOCK_M: tl.constexpr = x1.block_shape[0]
    BLOCK_N: tl.constexpr = weight.block_shape[0]
    BLOCK_K: tl.constexpr = x1.block_shape[1]
    total = tl.zeros((BLOCK_N, BLOCK_M), tl.float32)
    for step in range(tl.maximum(tl.cdiv(k, BLOCK_K), 1)):
        depth = step * BLOCK_K
        left = weight.load([column, depth])
        total = tl.dot(left, gate(x1.load([row, depth]), x2.load([row, depth]), ACTIVATION).T, total)
    return total.T


@triton.jit
def project_back(
    d_out: tl.tensor_descriptor,
    weight: tl.tensor_descriptor,
    x1: tl.tensor_descriptor,
    x2: tl.tensor_descriptor,
    d_x1: tl.tensor_descriptor,
    d_x2: tl.tensor_descriptor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    BAND: tl.constexpr,
    ACTIVATION: tl.constexpr,
) -> None:
    """One tile of each input's gradient. The gate's own, d_out W, never leaves the registers."""
    BLOCK_M: tl.constexpr = d_out.block_shape[0]
    BLOCK_K: tl.constexpr = weight.block_shape[1]
    row, column = tile_corner(tl.program_id(0), m, k, BLOCK_M, BLOCK_K, BAND)
    d_gate = tile_product(d_out, weight, row, column, n, TRANSPOSE_B=False)
    _write_gradients(d_gate, x1, x2, d_x1, d_x2, row, column, ACTIVATION)


@triton.jit
def _write_gradients(
    d_gate: tl.tensor,
    x1: tl.tensor_descriptor,
    x2: tl.tensor_descriptor,
    d_x1: tl.tensor_descriptor,
    d_x2: tl.tensor_descriptor,
    row: tl.tensor,
    column: tl.tensor,
    ACTIVATION: tl.constexpr,
) -> None:
    """`d_gate` is halved until it is as narrow as the strips that the descriptors move."""
    if d_gate.shape[1] > x1.block_shape[1]:
        left, right = d_gate.reshape(d_gate.shape[0], 2, d_gate.shape[1] // 2).permute(0, 2, 1).split()
        _write_gradients(left, x1, x2, d_x1, d_x2, row, column, ACTIVATION)
        _write_gradients(right, x1, x2, d_x1, d_x2, row, column + left.shape[1], ACTIVATION)
    else:
        first, second = x1.load([row, column]), x2.load([row, column])
        active, slope = activate(first, ACTIVATION)
        d_x1.store([row, column], (d_gate * second * slope).to(d_x1.dtype))
        d_x2.store([row, column], (d_gate * active).to(d_x2.dtype))
