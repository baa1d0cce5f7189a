"""Blockwise FP8 on Hopper, in tiles at most one block wide: a warp loads, and warp groups multiply.

One such product is too short to keep the tensor cores busy, so a step is several blocks along K, and each is
scaled beside the next one's product. Where A has few rows, the operands are swapped.
"""

from typing import NamedTuple

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import (
    async_copy,
    fence_async_shared,
    tma,
    warpgroup_mma_wait,
)

from .._gemm.jobs import Job, Jobs, count_jobs, locate
from .._hopper.alternation import await_turn, begin_turns, end_turns, pass_turn
from .._hopper.renamed import async_load, tma_load
from .._hopper.ring import Ring, claim, make_blocks, make_ring, place_of, receive, release
from .._hopper.strips import Output, make_output, store_split, store_strips, warm_up
from .._hopper.sums import pinned, start_product, zero_sums
from ._format import BLOCK
from ._scales import ONE_WARP, Scales, first_scales, make_scales
from ._tiles import SIZES

_BLOCK = gl.constexpr(BLOCK)


class _Stages(NamedTuple):
    """All but the ring have an entry for each block of each stage."""

    ring: Ring
    left: gl.shared_memory_descriptor
    right: gl.shared_memory_descriptor
    a_scales: gl.shared_memory_descriptor
    b_scales: gl.shared_memory_descriptor


@gluon.jit(do_not_specialize=[*SIZES, *Jobs._fields])
def multiply(
    a: tma.tensor_descriptor,
    a_scales: gl.tensor,
    b: tma.tensor_descriptor,
    b_scales: gl.tensor,
    out: tma.tensor_descriptor,
    sums: gl.tensor | None,
    blocks: gl.tensor,
    a_down: gl.tensor,
    a_along: gl.tensor,
    b_down: gl.tensor,
    b_along: gl.tensor,
    m: gl.tensor,
    n: gl.tensor,
    down: gl.tensor,
    across: gl.tensor,
    band: gl.tensor,
    steps: gl.tensor,
    whole: gl.tensor,
    splits: gl.tensor,
    STAGES: gl.constexpr,
    RUN: gl.constexpr,
    SWAPPED: gl.constexpr,
) -> None:
    """A step is `RUN` blocks."""
    left, right = (b, a) if SWAPPED else (a, b)
    GROUPS: gl.constexpr = left.block_shape[0] // 64
    SPLIT: gl.constexpr = sums is not None
    stages = _Stages(
        make_ring(STAGES, READERS=GROUPS, WRITERS=1 + 32),  # TMA, and each thread that copies scales
        make_blocks(left, STAGES * RUN),
        make_blocks(right, STAGES * RUN),
        make_scales(STAGES * RUN, a.block_shape[0]),
        make_scales(STAGES * RUN, 1),
    )
    fence_async_shared()

    # Handing out roles takes most of a microsecond, so the first loads go before it.
    jobs = Jobs(m, n, down, across, band, steps, whole, splits)
    job = _locate(gl.program_id(0), jobs, stages, SWAPPED, SPLIT)
    early = gl.minimum(job.steps, STAGES)
    for step in range(early):
        _request(left, right, stages, job, step, step, RUN)
    scales = Scales(a_scales, m, a_down, a_along), Scales(b_scales, n, b_down, b_along)
    if GROUPS == 1:
        gl.warp_specialize(
            [
                (_compute, (stages, jobs, make_output(out), sums, RUN, SWAPPED, 0)),
                (_load, (left, right, scales, stages, jobs, blocks, early, RUN, SWAPPED, SPLIT)),
            ],
            worker_num_warps=[1],
            worker_num_regs=[64],
        )
    else:
        gl.warp_specialize(
            [
                (_compute, (stages, jobs, make_output(out, 8192), sums, RUN, SWAPPED, 0)),
                (_compute, (stages, jobs, make_output(out, 8192), sums, RUN, SWAPPED, 1)),
                (_load, (left, right, scales, stages, jobs, blocks, early, RUN, SWAPPED, SPLIT)),
            ],
            worker_num_warps=[4, 1],
            worker_num_regs=[232, 40],
        )


@gluon.jit
def _locate(
    number: gl.tensor, jobs: Jobs, stages: _Stages, SWAPPED: gl.constexpr, SPLIT: gl.constexpr
) -> Job:
    return locate(number, jobs, stages.left.shape[1], stages.right.shape[1], 0, SWAPPED, SPLIT)  # type: ignore[no-any-return]


@gluon.jit
def _request(
    left: tma.tensor_descriptor,
    right: tma.tensor_descriptor,
    stages: _Stages,
    job: Job,
    step: gl.tensor,
    turn: gl.tensor,
    RUN: gl.constexpr,
) -> None:
    stage, filled = claim(stages.ring, turn, RUN * (left.block_type.nbytes + right.block_type.nbytes))
    for place in gl.static_range(RUN):
        entry, depth = stage * RUN + place, ((job.begin + step) * RUN + place) * _BLOCK
        tma_load(left, [job.row, depth], filled, stages.left.index(entry))
        tma_load(right, [job.first_column, depth], filled, stages.right.index(entry))


@gluon.jit
def _load(
    left: tma.tensor_descriptor,
    right: tma.tensor_descriptor,
    scales: gl.tuple,
    stages: _Stages,
    jobs: Jobs,
    blocks: gl.tensor,
    early: gl.tensor,
    RUN: gl.constexpr,
    SWAPPED: gl.constexpr,
    SPLIT: gl.constexpr,
) -> None:
    a_scales, b_scales = scales
    turn = 0
    for number in range(gl.program_id(0), count_jobs(jobs), gl.num_programs(0)):
        job = _locate(number, jobs, stages, SWAPPED, SPLIT)
        a_row, b_row = (job.first_column, job.row) if SWAPPED else (job.row, job.first_column)
        block = job.begin * RUN
        a_at = first_scales(a_scales, a_row + gl.arange(0, stages.a_scales.shape[1], ONE_WARP), 1, block)
        b_at = first_scales(b_scales, b_row + gl.arange(0, 1, ONE_WARP), _BLOCK, block)
        for step in range(job.steps):
            if turn >= early:
                _request(left, right, stages, job, step, turn, RUN)
            stage, _ = place_of(turn, stages.ring.filled.shape[0])
            for place in gl.static_range(RUN):
                async_load(stages.a_scales.index(stage * RUN + place), a_at)
                async_load(stages.b_scales.index(stage * RUN + place), b_at)
                block += 1
                # Past the end of K the products are zero, and the last scales stand in.
                a_at += gl.where(block < blocks, a_scales.along, 0)
                b_at += gl.where(block < blocks, b_scales.along, 0)
            async_copy.mbarrier_arrive(stages.ring.filled.index(stage), increment_count=False)
            turn += 1


@gluon.jit
def _compute(
    stages: _Stages,
    jobs: Jobs,
    out: Output,
    sums: gl.tensor | None,
    RUN: gl.constexpr,
    SWAPPED: gl.constexpr,
    GROUP: gl.constexpr,
) -> None:
    HEIGHT: gl.constexpr = stages.left.shape[1]
    turn, stored = 0, 0
    warm_up(out)
    if HEIGHT > 64:
        begin_turns(GROUP)
    for number in range(gl.program_id(0), count_jobs(jobs), gl.num_programs(0)):
        job = _locate(number, jobs, stages, SWAPPED, sums is not None)
        row, column = pinned(job.row + 64 * GROUP), pinned(job.first_column)
        total = zero_sums(stages.right.shape[1], 8)
        for _ in range(gl.maximum(job.steps, 1)):  # ptxas serialises wgmma in a loop that might be skipped.
            total = _step(stages, turn, total, RUN, SWAPPED, GROUP)
            turn += 1
        if sums is not None and number >= jobs.whole:
            store_split((total,), sums, number - jobs.whole, HEIGHT, SWAPPED, GROUP)
        else:
            stored = store_strips(total, out, stored, row, column, SWAPPED)
    if HEIGHT > 64:
        end_turns(GROUP)
    tma.store_wait(0)


@gluon.jit
def _step(
    stages: _Stages,
    turn: gl.tensor,
    total: gl.tensor,
    RUN: gl.constexpr,
    SWAPPED: gl.constexpr,
    GROUP: gl.constexpr,
) -> gl.tensor:
    IN_TURNS: gl.constexpr = stages.left.shape[1] > 64
    ALONG_A: gl.constexpr = gl.SliceLayout(0 if SWAPPED else 1, total.type.layout)
    stage = receive(stages.ring.filled, turn)
    if IN_TURNS:
        await_turn(GROUP)
    products = ()  # type: tuple[gl.base_value, ...]
    for place in gl.static_range(RUN):
        left = stages.left.index(stage * RUN + place).slice(64 * GROUP, 64)
        products += (start_product(left, stages.right.index(stage * RUN + place), gl.zeros_like(total)),)
    if IN_TURNS:
        pass_turn(GROUP)
    for place in gl.static_range(RUN):
        a_scales = stages.a_scales.index(stage * RUN + place)
        factors = (a_scales if SWAPPED else a_scales.slice(64 * GROUP, 64)).load(ALONG_A)
        factors *= stages.b_scales.index(stage * RUN + place).load(ALONG_A)
        product = warpgroup_mma_wait(RUN - 1 - place, deps=[products[place]])
        if place == RUN - 1:
            release(stages.ring, stage)
        total = pinned(total + product * (factors[None, :] if SWAPPED else factors[:, None]))
    return total
