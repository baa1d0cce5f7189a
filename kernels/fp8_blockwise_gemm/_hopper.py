"""Blockwise FP8 on Hopper, in Gluon: a warp loads, and two warp groups take turns on the tensor cores.

A tile has 128 rows, of which either group takes 64, and two parts: a block of B, and some or all of
another. A group scales one product while the other group's is computed.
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
from .._hopper.strips import Output, make_output, store_split, store_strips
from .._hopper.sums import per_row, pinned, start_product, zero_sums
from ._format import BLOCK
from ._scales import ONE_WARP, Scales, first_scales, make_scales
from ._tiles import SIZES

_BLOCK = gl.constexpr(BLOCK)


class _Stages(NamedTuple):
    ring: Ring
    a: gl.shared_memory_descriptor
    first: gl.shared_memory_descriptor
    second: gl.shared_memory_descriptor
    a_scales: gl.shared_memory_descriptor
    b_scales: gl.shared_memory_descriptor  # of the two parts


@gluon.jit(do_not_specialize=[*SIZES, *Jobs._fields])
def multiply(
    a: tma.tensor_descriptor,
    a_scales: gl.tensor,
    first: tma.tensor_descriptor,
    second: tma.tensor_descriptor,
    b_scales: gl.tensor,
    out: tma.tensor_descriptor,
    sums: gl.tensor | None,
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
) -> None:
    """`first` and `second` both describe B, in blocks as high as a tile's two parts are wide."""
    stages = _Stages(
        make_ring(STAGES, READERS=2, WRITERS=1 + 32),  # TMA, and each thread that copies scales
        make_blocks(a, STAGES),
        make_blocks(first, STAGES),
        make_blocks(second, STAGES),
        make_scales(STAGES, _BLOCK),
        make_scales(STAGES, 2),
    )
    fence_async_shared()
    jobs = Jobs(m, n, down, across, band, steps, whole, splits)
    left, right = Scales(a_scales, m, a_down, a_along), Scales(b_scales, n, b_down, b_along)
    gl.warp_specialize(
        [
            (_compute, (stages, jobs, make_output(out), sums, 0)),
            (_compute, (stages, jobs, make_output(out), sums, 1)),
            (_load, (stages, jobs, a, first, second, left, right, sums is not None)),
        ],
        worker_num_warps=[4, 1],
        worker_num_regs=[240, 24],
    )


@gluon.jit
def _locate(number: gl.tensor, jobs: Jobs, stages: _Stages, SPLIT: gl.constexpr) -> Job:
    return locate(number, jobs, _BLOCK, _BLOCK, stages.second.shape[1], False, SPLIT)  # type: ignore[no-any-return]


@gluon.jit
def _load(
    stages: _Stages,
    jobs: Jobs,
    a: tma.tensor_descriptor,
    first: tma.tensor_descriptor,
    second: tma.tensor_descriptor,
    a_scales: Scales,
    b_scales: Scales,
    SPLIT: gl.constexpr,
) -> None:
    BYTES: gl.constexpr = a.block_type.nbytes + first.block_type.nbytes + second.block_type.nbytes
    turn = 0
    for number in range(gl.program_id(0), count_jobs(jobs), gl.num_programs(0)):
        job = _locate(number, jobs, stages, SPLIT)
        columns = gl.where(gl.arange(0, 2, ONE_WARP) == 0, job.first_column, job.second_column)
        a_at = first_scales(a_scales, job.row + gl.arange(0, _BLOCK, ONE_WARP), 1, job.begin)
        b_at = first_scales(b_scales, columns, _BLOCK, job.begin)
        for depth in range(job.begin * _BLOCK, (job.begin + job.steps) * _BLOCK, _BLOCK):
            stage, filled = claim(stages.ring, turn, BYTES)
            tma_load(a, [job.row, depth], filled, stages.a.index(stage))
            tma_load(first, [job.first_column, depth], filled, stages.first.index(stage))
            tma_load(second, [job.second_column, depth], filled, stages.second.index(stage))
            async_load(stages.a_scales.index(stage), a_at)
            async_load(stages.b_scales.index(stage), b_at)
            async_copy.mbarrier_arrive(filled, increment_count=False)
            a_at += a_scales.along
            b_at += b_scales.along
            turn += 1


@gluon.jit
def _compute(stages: _Stages, jobs: Jobs, out: Output, sums: gl.tensor | None, GROUP: gl.constexpr) -> None:
    """A tile is stored during the first step of the next, each part while its product is in flight."""
    SPLIT: gl.constexpr = sums is not None
    earlier = (count_jobs(jobs) - 1 - gl.program_id(0)) // gl.num_programs(0)
    last = gl.program_id(0) + earlier * gl.num_programs(0)
    turns = earlier * jobs.steps + _locate(last, jobs, stages, SPLIT).steps
    first, second = zero_sums(_BLOCK, 8), zero_sums(stages.second.shape[1], 8)
    turn, stored = 0, 0
    row, first_column, second_column = 0, 0, 0
    begin_turns(GROUP)
    receive(stages.ring.filled, 0)
    for number in range(gl.program_id(0), last + 1, gl.num_programs(0)):
        finished = (row, first_column, second_column)
        first, second, stored = _step(stages, turn, turns, first, second, out, stored, finished, GROUP)
        job = _locate(number, jobs, stages, SPLIT)
        row, first_column, second_column = job.row + 64 * GROUP, job.first_column, job.second_column
        for step in range(1, gl.minimum(jobs.steps, turns - turn)):
            first, second, stored = _step(stages, turn + step, turns, first, second, out, stored, None, GROUP)
        turn += jobs.steps
    if SPLIT and last >= jobs.whole:
        store_split((first, second), sums, last - jobs.whole, _BLOCK, False, GROUP)
    else:
        stored = store_strips(first, out, stored, row, first_column)
        store_strips(second, out, stored, row, second_column)
    end_turns(GROUP)
    tma.store_wait(0)


@gluon.jit
def _step(
    stages: _Stages,
    turn: gl.tensor,
    turns: gl.tensor,
    first: gl.tensor,
    second: gl.tensor,
    out: Output,
    stored: gl.tensor,
    finished: gl.tuple | None,
    GROUP: gl.constexpr,
) -> tuple[gl.tensor, ...]:
    """Add one block along K to both parts. Given where a `finished` tile lies, store them and start anew."""
    BOTH_AT_ONCE: gl.constexpr = second.shape[1] < _BLOCK  # Else there are registers for only one product.
    ROWS: gl.constexpr = gl.SliceLayout(1, first.type.layout)
    stage, _ = place_of(turn, stages.a.shape[0])
    if BOTH_AT_ONCE:
        receive(stages.ring.filled, turn)
    left = stages.a.index(stage).slice(64 * GROUP, 64)
    await_turn(GROUP)
    first_product = start_product(left, stages.first.index(stage), gl.zeros_like(first))
    if BOTH_AT_ONCE:
        second_product = start_product(left, stages.second.index(stage), gl.zeros_like(second))
    pass_turn(GROUP)
    a_scales = stages.a_scales.index(stage).slice(64 * GROUP, 64).load(ROWS)
    first_factors = a_scales * stages.b_scales.index(stage).slice(0, 1).load(ROWS)
    second_factors = a_scales * stages.b_scales.index(stage).slice(1, 1).load(ROWS)
    if finished is not None:
        row, first_column, second_column = finished
        if turn > 0:
            stored = store_strips(first, out, stored, row, first_column)
    product = warpgroup_mma_wait(1 if BOTH_AT_ONCE else 0, deps=[first_product])
    scaled = product * per_row(first_factors, product)
    first = pinned(first + scaled if finished is None else scaled)

    if not BOTH_AT_ONCE:
        await_turn(GROUP)
        second_product = start_product(left, stages.second.index(stage), product)
        pass_turn(GROUP)
    if finished is not None and turn > 0:
        stored = store_strips(second, out, stored, row, second_column)
    if not BOTH_AT_ONCE:  # Its turns are so short that this wait must hide behind a product.
        receive(stages.ring.filled, turn + 1, turn + 1 < turns)
    product = warpgroup_mma_wait(0, deps=[second_product])
    release(stages.ring, stage)
    scaled = product * per_row(second_factors, product)
    return first, pinned(second + scaled if finished is None else scaled), stored
