"""NVFP4 on Hopper, in Gluon. The right operand is decoded to memory, and the left one in registers.

wgmma gives each thread 32 of a row's 128 elements, scattered along K. Here a thread simply decodes 32
neighbours into those places. The same code decodes the right operand, whose elements are shuffled alike.
"""

from collections.abc import Callable
from typing import NamedTuple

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

from .._gemm.jobs import Jobs, count_jobs, locate
from .._gemm.result import plan_result
from .._gemm.schedule import Schedule
from .._hopper.operands import in_strips, in_tiles
from .._hopper.pace import keep_pace, with_counter
from .._hopper.renamed import tma_load
from .._hopper.ring import Ring, claim, make_blocks, make_ring, receive, release
from .._hopper.strips import Output, make_output, store_split, store_strips
from .._hopper.sums import sums_layout
from .._launch import Launch
from ._fragments import GAIN, decoded, load_codes, places_of_codes
from ._tiles import GLUON_DEPTH

_HEIGHT, _DEPTH = gl.constexpr(128), gl.constexpr(GLUON_DEPTH)
_ROWS = gl.constexpr(gl.BlockedLayout([1, 8], [2, 16], [4, 1], [1, 0]))


class _Packed(NamedTuple):
    codes: gl.tensor
    scales: gl.tensor
    rows: gl.tensor


def plan_gluon(device: torch.device, schedule: Schedule) -> Callable[..., torch.Tensor]:
    """For operands whose rows lie back to back, and hold whole steps."""
    tile, k = schedule.tile, schedule.k
    columns = schedule.m if tile.swapped else schedule.n
    pieces = columns * k // tile.k

    def wrap(*operands: torch.Tensor) -> tuple[object, ...]:
        counter, out, sums, codes, scales, right, alpha = operands
        return (
            *_as_words(codes, scales),
            in_tiles(right, tile.parts[0], tile.k),
            in_strips(out, tile),
            sums,
            alpha,
            counter,
        )

    decode = Launch(
        _decode,
        device,
        triton.cdiv(pieces, 64),
        pieces,
        wrap=lambda codes, scales, right: (*_as_words(codes, scales), right),
    )
    settings = (*schedule.jobs, tile.stages, tile.swapped)
    multiply = Launch(_multiply, device, schedule.programs, *settings, wrap=wrap, num_warps=tile.warps)
    product = plan_result(device, schedule, torch.bfloat16, with_counter(device, schedule, multiply))

    def run(
        a: torch.Tensor, a_scales: torch.Tensor, b: torch.Tensor, b_scales: torch.Tensor, alpha: torch.Tensor
    ) -> torch.Tensor:
        left, right = ((b, b_scales), (a, a_scales)) if tile.swapped else ((a, a_scales), (b, b_scales))
        in_fp16 = a.new_empty((columns, k), dtype=torch.float16)
        decode(*right, in_fp16)
        return product(*left, in_fp16, alpha)

    return run


def _as_words(codes: torch.Tensor, scales: torch.Tensor) -> tuple[torch.Tensor, ...]:
    codes, scales = (x.clone() if x.data_ptr() % 16 or x.storage_offset() % 4 else x for x in (codes, scales))
    return codes.view(torch.int32), scales.view(torch.int16)


@gluon.jit(do_not_specialize=["pieces"])
def _decode(codes: gl.tensor, scales: gl.tensor, out: gl.tensor, pieces: gl.tensor) -> None:
    """The matrix is taken as `pieces` rows of one step each."""
    top = gl.program_id(0).to(gl.int64) * 64
    words, pairs = load_codes(codes, scales, places_of_codes(top, pieces, 1), True)
    values = gl.convert_layout(decoded(words, pairs, sums_layout(256, 16)), _ROWS)
    rows = top + gl.arange(0, 64, gl.SliceLayout(1, _ROWS))[:, None]
    gl.store(
        out + rows * _DEPTH + gl.arange(0, _DEPTH, gl.SliceLayout(0, _ROWS))[None, :], values, rows < pieces
    )


@gluon.jit(do_not_specialize=Jobs._fields)
def _multiply(
    codes: gl.tensor,
    scales: gl.tensor,
    right: tma.tensor_descriptor,
    out: tma.tensor_descriptor,
    sums: gl.tensor | None,
    alpha: gl.tensor,
    counter: gl.tensor | None,
    m: gl.tensor,
    n: gl.tensor,
    down: gl.tensor,
    across: gl.tensor,
    band: gl.tensor,
    steps: gl.tensor,
    whole: gl.tensor,
    splits: gl.tensor,
    STAGES: gl.constexpr,
    SWAPPED: gl.constexpr,
) -> None:
    """A warp loads the right operand, and each of two warp groups decodes while the other multiplies."""
    left, jobs = (
        _Packed(codes, scales, n if SWAPPED else m),
        Jobs(m, n, down, across, band, steps, whole, splits),
    )
    ring, blocks = make_ring(STAGES, READERS=2), make_blocks(right, STAGES)
    fence_async_shared()
    gl.warp_specialize(
        [
            (_compute, (left, ring, blocks, jobs, make_output(out), sums, alpha, SWAPPED, 0)),
            (_compute, (left, ring, blocks, jobs, make_output(out), sums, alpha, SWAPPED, 1)),
            (_load, (right, ring, blocks, jobs, counter, SWAPPED, sums is not None)),
        ],
        worker_num_warps=[4, 1],
        worker_num_regs=[232, 40],
    )


@gluon.jit
def _load(
    right: tma.tensor_descriptor,
    ring: Ring,
    blocks: gl.shared_memory_descriptor,
    jobs: Jobs,
    counter: gl.tensor | None,
    SWAPPED: gl.constexpr,
    SPLIT: gl.constexpr,
) -> None:
    turn = 0
    for number in range(gl.program_id(0), count_jobs(jobs), gl.num_programs(0)):
        job = locate(number, jobs, _HEIGHT, blocks.shape[1], 0, SWAPPED, SPLIT)
        keep_pace(counter, number, jobs)
        for step in range(job.begin, job.begin + job.steps):
            stage, filled = claim(ring, turn, right.block_type.nbytes)
            tma_load(right, [job.first_column, step * _DEPTH], filled, blocks.index(stage))
            turn += 1


@gluon.jit
def _compute(
    left: _Packed,
    ring: Ring,
    blocks: gl.shared_memory_descriptor,
    jobs: Jobs,
    out: Output,
    sums: gl.tensor | None,
    alpha: gl.tensor,
    SWAPPED: gl.constexpr,
    GROUP: gl.constexpr,
) -> None:
    WIDTH: gl.constexpr = blocks.shape[1]
    SUMS: gl.constexpr = sums_layout(WIDTH, 16)
    factor = gl.load(alpha) * (1 / (GAIN * GAIN))
    turn, stored = 0, 0
    for number in range(gl.program_id(0), count_jobs(jobs), gl.num_programs(0)):
        job = locate(number, jobs, _HEIGHT, WIDTH, 0, SWAPPED, sums is not None)
        row = job.row + 64 * GROUP
        places = places_of_codes(row, left.rows, jobs.steps) + 4 * job.begin
        words, pairs = load_codes(left.codes, left.scales, places, True)
        total = gl.zeros((64, WIDTH), gl.float32, SUMS)
        for step in range(
            gl.maximum(job.steps, 1)
        ):  # ptxas serialises wgmma in a loop that might be skipped.
            values = decoded(words, pairs, SUMS)
            places += 4
            words, pairs = load_codes(left.codes, left.scales, places, step + 1 < job.steps)
            stage = receive(ring.filled, turn)
            adding = warpgroup_mma(values, blocks.index(stage).permute((1, 0)), total, is_async=True)
            total, values = warpgroup_mma_wait(0, deps=[adding, values])
            release(ring, stage)
            turn += 1
        if sums is not None and number >= jobs.whole:
            store_split((total * factor,), sums, number - jobs.whole, _HEIGHT, SWAPPED, GROUP)
        else:
            stored = store_strips(total * factor, out, stored, row, job.first_column, SWAPPED)
    tma.store_wait(0)
