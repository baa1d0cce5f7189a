"""A B^T in blockwise FP8: each block's product starts from zero, and is scaled and added in fp32."""

from collections.abc import Callable
from functools import lru_cache
from math import ceil

import torch
import triton
import triton.language as tl

from .._checks import check_operands
from .._gemm.mainloop import tile_corner
from .._gemm.operands import check_matrices, check_scales, tiled
from .._gemm.result import plan_result
from .._gemm.schedule import Schedule
from .._gpu import describe
from .._launch import Launch
from ._format import BLOCK
from ._tiles import BAND, SIZES, choose_product, choose_programs, strip_height

_NAME = "matmul_fp8_blockwise"


def matmul_fp8_blockwise(
    a: torch.Tensor, a_scales: torch.Tensor, b: torch.Tensor, b_scales: torch.Tensor
) -> torch.Tensor:
    """`A @ B.T` in bf16, for row-major e4m3 matrices `a` [M, K] and `b` [N, K] with fp32 scales.

    `a_scales` is [M, ceil(K / 128)], and `b_scales` [ceil(N / 128), ceil(K / 128)]. They may have any
    strides, but a column-major `a_scales` is the fastest.
    """
    check_operands(_NAME, (torch.float8_e4m3fn,), a=a, b=b)
    check_operands(_NAME, (torch.float32,), a_scales=a_scales, b_scales=b_scales)
    check_matrices(_NAME, a=a, b=b)
    (m, k), (n, b_k), device = a.shape, b.shape, a.device
    if k != b_k:
        raise ValueError(f"{_NAME}: a is [M, K] = [{m}, {k}], so b must be [N, {k}], not [{n}, {b_k}]")
    check_scales(_NAME, "a_scales", a_scales, (m, ceil(k / BLOCK)), device)
    check_scales(_NAME, "b_scales", b_scales, (ceil(n / BLOCK), ceil(k / BLOCK)), device)
    return _plan(device, m, n, k, *a_scales.stride(), *b_scales.stride())(a, a_scales, b, b_scales)


def code_path(a: torch.Tensor) -> str:
    return "gluon" if describe(_NAME, a.device).has_gluon else "portable"


@lru_cache(maxsize=1024)
def _plan(device: torch.device, m: int, n: int, k: int, *strides: int) -> Callable[..., torch.Tensor]:
    gpu = describe(_NAME, device)
    if gpu.arch < 89:
        raise ValueError(
            f"{_NAME} needs the FP8 tensor cores of sm_89 or later, but {device} is sm_{gpu.arch}"
        )
    if 0 in (m, n, k):
        return lambda a, *_: a.new_zeros((m, n), dtype=torch.bfloat16)
    return plan_schedule(device, choose_product(gpu, m, n, k), *strides)


def plan_schedule(device: torch.device, schedule: Schedule, *strides: int) -> Callable[..., torch.Tensor]:
    """`strides` are those of A's scales, and then of B's."""
    sizes = (schedule.m, schedule.n, ceil(schedule.k / BLOCK), *strides)
    if schedule.gpu.has_gluon:
        from ._hopper_plan import plan_gluon

        launch = plan_gluon(device, schedule, *sizes)
    else:
        launch = _plan_portable(device, schedule, *sizes)
    return plan_result(device, schedule, torch.bfloat16, launch)


def _plan_portable(device: torch.device, schedule: Schedule, *sizes: int) -> Launch:
    tile, height = schedule.tile, strip_height(schedule.tile)

    def wrap(*operands: torch.Tensor) -> tuple[object, ...]:
        out, _, a, a_scales, b, b_scales = operands
        return tiled(a, height, BLOCK), a_scales, tiled(b, BLOCK, BLOCK), b_scales, tiled(out, height, BLOCK)

    programs, settings = choose_programs(schedule.gpu, tile, schedule.m, schedule.n), (*sizes, tile.m, BAND)
    return Launch(
        _matmul_fp8, device, programs, *settings, wrap=wrap, num_warps=tile.warps, num_stages=tile.stages
    )


@triton.jit(do_not_specialize=SIZES)
def _matmul_fp8(
    a: tl.tensor_descriptor,
    a_scales: tl.tensor,
    b: tl.tensor_descriptor,
    b_scales: tl.tensor,
    out: tl.tensor_descriptor,
    m: tl.tensor,
    n: tl.tensor,
    blocks: tl.tensor,
    a_down: tl.tensor,
    a_along: tl.tensor,
    b_down: tl.tensor,
    b_along: tl.tensor,
    BLOCK_M: tl.constexpr,
    BAND: tl.constexpr,
) -> None:
    """Each program walks over tiles, which are an upper strip and perhaps a lower one."""
    STRIP: tl.constexpr = a.block_shape[0]
    BLOCK: tl.constexpr = b.block_shape[0]
    for tile in range(tl.program_id(0), tl.cdiv(m, BLOCK_M) * tl.cdiv(n, BLOCK), tl.num_programs(0)):
        row, column = tile_corner(tile, m, n, BLOCK_M, BLOCK, BAND)
        rows = row + tl.arange(0, STRIP)
        upper_at = a_scales + tl.minimum(rows, m - 1).to(tl.int64) * a_down
        lower_at = a_scales + tl.minimum(rows + STRIP, m - 1).to(tl.int64) * a_down
        b_at = b_scales + (column // BLOCK).to(tl.int64) * b_down
        upper_next, lower_next, b_next = tl.load(upper_at), tl.load(lower_at), tl.load(b_at)
        upper = tl.zeros((STRIP, BLOCK), tl.float32)
        lower = tl.zeros((STRIP, BLOCK), tl.float32)
        for step in range(tl.maximum(blocks, 1)):
            right = b.load([column, step * BLOCK])
            product = tl.dot(a.load([row, step * BLOCK]), right.T)
            upper_scale, lower_scale = upper_next * b_next, lower_next * b_next
            # Scales are requested a step ahead: one product is too short to hide a load.
            more = step + 1 < blocks
            upper_at += a_along
            lower_at += a_along
            b_at += b_along
            upper_next, lower_next, b_next = (
                tl.load(upper_at, more),
                tl.load(lower_at, more),
                tl.load(b_at, more),
            )
            upper += product * upper_scale[:, None]
            if BLOCK_M > STRIP:
                lower += tl.dot(a.load([row + STRIP, step * BLOCK]), right.T) * lower_scale[:, None]
        out.store([row, column], upper.to(out.dtype))
        if BLOCK_M > STRIP:
            out.store([row + STRIP, column], lower.to(out.dtype))
