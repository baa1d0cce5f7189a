"""NVFP4 without FP4 tensor cores. A value times its scale is exact in fp16, so decoding loses nothing."""

from collections.abc import Callable

import torch
import triton
import triton.language as tl

from .._gemm.persistent import plan_product
from .._gemm.schedule import Schedule
from .._launch import Launch
from .._widen import from_e2m1, from_e4m3
from ._format import BLOCK
from ._tiles import DECODE_WARPS, choose_patch


def plan_emulated(
    device: torch.device, schedule: Schedule, pitches: tuple[int, ...]
) -> Callable[..., torch.Tensor]:
    m, n, k = schedule.m, schedule.n, schedule.k
    blocks = triton.cdiv(k, BLOCK)
    height, width = choose_patch(blocks)
    programs = (triton.cdiv(m, height) + triton.cdiv(n, height)) * triton.cdiv(blocks, width)
    settings = (m, n, k // 2, *pitches, height, width)
    decode = Launch(_decode_both, device, programs, *settings, num_warps=DECODE_WARPS)
    product = plan_product(device, schedule, torch.bfloat16)

    def run(
        a: torch.Tensor, a_scales: torch.Tensor, b: torch.Tensor, b_scales: torch.Tensor, alpha: torch.Tensor
    ) -> torch.Tensor:
        decoded = a.new_empty((m + n, blocks * BLOCK), dtype=torch.float16)
        decode(a, a_scales.view(torch.uint8), b, b_scales.view(torch.uint8), decoded)
        return product(decoded[:m, :k], decoded[m:, :k], alpha)

    return run


@triton.jit
def _decode_both(
    a: tl.tensor,
    a_scales: tl.tensor,
    b: tl.tensor,
    b_scales: tl.tensor,
    decoded: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    pairs: tl.tensor,
    a_pitch: tl.tensor,
    a_scales_pitch: tl.tensor,
    b_pitch: tl.tensor,
    b_scales_pitch: tl.tensor,
    HEIGHT: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    """Write A above B, in rows of whole blocks. One launch for both matters where they are small."""
    blocks = tl.cdiv(pairs, 8)
    across = tl.cdiv(blocks, WIDTH)
    top, left = tl.program_id(0) // across * HEIGHT, tl.program_id(0) % across * WIDTH
    if top < m:
        _decode(a, a_pitch, a_scales, a_scales_pitch, decoded, m, pairs, top, left, HEIGHT, WIDTH)
    else:
        below = decoded + blocks.to(tl.int64) * 16 * m
        top -= tl.cdiv(m, HEIGHT) * HEIGHT
        _decode(b, b_pitch, b_scales, b_scales_pitch, below, n, pairs, top, left, HEIGHT, WIDTH)


@triton.jit
def _decode(
    packed: tl.tensor,
    pitch: tl.tensor,
    scales: tl.tensor,
    scales_pitch: tl.tensor,
    out: tl.tensor,
    rows: tl.tensor,
    pairs: tl.tensor,
    top: tl.tensor,
    left: tl.tensor,
    HEIGHT: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    # Axes: the row, the half of a block, and within that. A half is one thread's 16-byte store.
    blocks = tl.cdiv(pairs, 8)
    row = (top + tl.arange(0, HEIGHT)).to(tl.int64)[:, None, None]
    half = (2 * left + tl.arange(0, 2 * WIDTH))[None, :, None]
    inside = (row < rows) & (half < 2 * blocks)
    byte = 4 * half + tl.arange(0, 4)
    codes = tl.load(packed + row * pitch + byte, (row < rows) & (byte < pairs))
    scale = from_e4m3(tl.load(scales + row * scales_pitch + half // 2, inside))
    tl.store(out + row * blocks * 16 + 8 * half + tl.arange(0, 8), from_e2m1(codes) * scale, inside)
