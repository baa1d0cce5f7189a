"""NVFP4 on Hopper, in Gluon. Only B is decoded to memory: A is decoded in registers, beside the product.

wgmma gives each thread 32 of a row's 128 elements, scattered along K. Here a thread simply decodes 32
neighbours into those places. B is decoded by the same code, so its elements are shuffled alike.
"""

from collections.abc import Callable

import torch
import triton
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import (
    fence_async_shared,
    tma,
    warpgroup_mma,
    warpgroup_mma_wait,
)

from .._gemm.mainloop import tile_corner
from .._gemm.operands import empty_aligned, tiled
from .._gemm.tiles import BAND, choose_programs, choose_stages
from .._gpu import Gpu
from .._hopper.operands import swizzled
from .._hopper.ring import Ring, claim, make_blocks, make_ring, receive, release
from .._hopper.strips import store_strips
from .._hopper.sums import sums_layout
from .._launch import Launch
from ._fragments import GAIN, decoded, load_codes, places_of_codes
from ._tiles import GLUON

_HEIGHT, _WIDTH, _DEPTH = gl.constexpr(GLUON.m), gl.constexpr(GLUON.n), gl.constexpr(GLUON.k)
_BAND = gl.constexpr(BAND)
_ROWS = gl.constexpr(gl.BlockedLayout([1, 8], [2, 16], [4, 1], [1, 0]))


def plan_gluon(gpu: Gpu, device: torch.device, m: int, n: int, k: int) -> Callable[..., torch.Tensor]:
    """For operands whose rows lie back to back, and hold whole steps."""
    steps = k // GLUON.k
    decode = Launch(_decode, device, triton.cdiv(n * steps, 64), n * steps, num_warps=4)
    programs = choose_programs(gpu, GLUON.count(m, n))
    multiply = Launch(
        _multiply, device, programs, m, n, steps, choose_stages(GLUON, k), num_warps=GLUON.warps
    )

    def run(
        a: torch.Tensor, a_scales: torch.Tensor, b: torch.Tensor, b_scales: torch.Tensor, alpha: torch.Tensor
    ) -> torch.Tensor:
        right, out = a.new_empty((n, k), dtype=torch.float16), empty_aligned(a, m, n, torch.bfloat16)
        decode(*_as_words(b, b_scales), right)
        blocks = swizzled(tiled(right, GLUON.n, GLUON.k)), swizzled(tiled(out, 64, 64))
        multiply(*_as_words(a, a_scales), *blocks, alpha)
        return out.contiguous()

    return run


def _as_words(codes: torch.Tensor, scales: torch.Tensor) -> tuple[torch.Tensor, ...]:
    codes, scales = (x.clone() if x.data_ptr() % 16 or x.storage_offset() % 4 else x for x in (codes, scales))
    return codes.view(torch.int32), scales.view(torch.int16)


@gluon.jit(do_not_specialize=["pieces"])
def _decode(codes: gl.tensor, scales: gl.tensor, out: gl.tensor, pieces: gl.tensor) -> None:
    """The matrix is taken as `pieces` rows of one step each."""
    top = gl.program_id(0).to(gl.int64) * 64
    words, pairs = load_codes(codes, scales, places_of_codes(top, pieces, 1), True)
    values = gl.convert_layout(decoded(words, pairs, sums_layout(_WIDTH, 16)), _ROWS)
    rows = top + gl.arange(0, 64, gl.SliceLayout(1, _ROWS))[:, None]
    gl.store(
        out + rows * _DEPTH + gl.arange(0, _DEPTH, gl.SliceLayout(0, _ROWS))[None, :], values, rows < pieces
    )


@gluon.jit(do_not_specialize=["m", "n", "steps"])
def _multiply(
    a: gl.tensor,
    a_scales: gl.tensor,
    b: tma.tensor_descriptor,
    out: tma.tensor_descriptor,
    alpha: gl.tensor,
    m: gl.tensor,
    n: gl.tensor,
    steps: gl.tensor,
    STAGES: gl.constexpr,
) -> None:
    """Persistent. A warp loads B, and each of two warp groups decodes while the other multiplies."""
    ring, blocks = make_ring(STAGES, READERS=2), make_blocks(b, STAGES)
    fence_async_shared()
    gl.warp_specialize(
        [
            (_compute, (a, a_scales, ring, blocks, out, make_blocks(out, 2), alpha, m, n, steps, 0)),
            (_compute, (a, a_scales, ring, blocks, out, make_blocks(out, 2), alpha, m, n, steps, 1)),
            (_load, (b, ring, blocks, m, n, steps)),
        ],
        worker_num_warps=[4, 1],
        worker_num_regs=[240, 24],
    )


@gluon.jit
def _load(
    b: tma.tensor_descriptor,
    ring: Ring,
    blocks: gl.shared_memory_descriptor,
    m: gl.tensor,
    n: gl.tensor,
    steps: gl.tensor,
) -> None:
    turn = 0
    for tile in range(gl.program_id(0), gl.cdiv(m, _HEIGHT) * gl.cdiv(n, _WIDTH), gl.num_programs(0)):
        _, column = tile_corner(tile, m, n, _HEIGHT, _WIDTH, _BAND)
        for step in range(steps):
            stage, filled = claim(ring, turn, b.block_type.nbytes)
            tma.async_copy_global_to_shared(b, [column, step * _DEPTH], filled, blocks.index(stage))
            turn += 1


@gluon.jit
def _compute(
    a: gl.tensor,
    a_scales: gl.tensor,
    ring: Ring,
    blocks: gl.shared_memory_descriptor,
    out: tma.tensor_descriptor,
    staging: gl.shared_memory_descriptor,
    alpha: gl.tensor,
    m: gl.tensor,
    n: gl.tensor,
    steps: gl.tensor,
    GROUP: gl.constexpr,
) -> None:
    SUMS: gl.constexpr = sums_layout(_WIDTH, 16)
    factor = gl.load(alpha) * (1 / (GAIN * GAIN))
    turn, stored = 0, 0
    for tile in range(gl.program_id(0), gl.cdiv(m, _HEIGHT) * gl.cdiv(n, _WIDTH), gl.num_programs(0)):
        row, column = tile_corner(tile, m, n, _HEIGHT, _WIDTH, _BAND)
        row += 64 * GROUP
        places = places_of_codes(row, m, steps)
        words, pairs = load_codes(a, a_scales, places, True)
        total = gl.zeros((64, _WIDTH), gl.float32, SUMS)
        for step in range(gl.maximum(steps, 1)):  # ptxas serialises wgmma in a loop that might be skipped.
            left = decoded(words, pairs, SUMS)
            places += 4
            words, pairs = load_codes(a, a_scales, places, step + 1 < steps)
            stage = receive(ring.filled, turn)
            adding = warpgroup_mma(left, blocks.index(stage).permute((1, 0)), total, is_async=True)
            total, left = warpgroup_mma_wait(0, deps=[adding, left])
            release(ring, stage)
            turn += 1
        stored = store_strips(total * factor, out, staging, stored, row, column)
    tma.store_wait(0)
