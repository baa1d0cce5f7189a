"""Blockwise FP8 on Hopper, in Gluon: a warp loads, and two warp groups take turns on the tensor cores.

A tile has 128 rows, of which either group takes 64, and two parts: a block of B, and some or all of
another. A group scales one product while the other group's is computed.
"""

from typing import NamedTuple

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import async_copy, fence_async_shared, tma

from .._gemm.jobs import Job, Jobs, count_jobs, locate
from .._hopper.alternation import await_turn, begin_turns, end_turns, pass_turn
from .._hopper.any_width import PIECE, ROWS, await_pieces, start_pieces, zero_pieces
from .._hopper.renamed import async_load, tma_load
from .._hopper.ring import Ring, claim, make_blocks, make_ring, place_of, receive, release_together
from .._hopper.strips import Output, make_output, store_pieces, store_split, warm_up
from ._format import BLOCK
from ._scales import ONE_WARP, Scales, add_scaled, first_a_scales, first_scales, make_scales
from ._tiles import SIZES

_BLOCK = gl.constexpr(BLOCK)
_PIECES = gl.constexpr(BLOCK // PIECE.value)  # in a block


class _Stages(NamedTuple):
    ring: Ring
    pieces: gl.shared_memory_descriptor  # of A, of the first part and of the second
    a_scales: gl.shared_memory_descriptor
    b_scales: gl.shared_memory_descriptor  # of the two parts


@gluon.jit(do_not_specialize=[*SIZES, *Jobs._fields, "inverse"])
def multiply(
    a: tma.tensor_descriptor,
    first: tma.tensor_descriptor,
    second: tma.tensor_descriptor,
    a_scales: gl.tensor,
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
    inverse: gl.tensor | None,
    RUN: gl.constexpr,
    SECOND: gl.constexpr,
    STAGES: gl.constexpr,
) -> None:
    """`first` and `second` both describe B, for a tile's two parts. The latter is `SECOND` wide."""
    stages = _Stages(
        make_ring(STAGES, READERS=2, WRITERS=1 + 32),  # TMA, and each thread that copies scales
        make_blocks(a, STAGES * (2 * _PIECES + SECOND // PIECE)),
        make_scales(STAGES, _BLOCK),
        make_scales(STAGES, 2),
    )
    fence_async_shared()

    # Handing out roles takes most of a microsecond, so one step's loads go before it. More would hold up
    # the first scales.
    jobs, operands = Jobs(m, n, down, across, band, steps, whole, splits), (a, first, second)
    job = _locate(gl.program_id(0), jobs, inverse, SECOND, sums is not None)
    _request(operands, stages, job, job.begin * _BLOCK, 0)
    left, right = Scales(a_scales, m, a_down, a_along), Scales(b_scales, n, b_down, b_along)
    gl.warp_specialize(
        [
            (_compute, (stages, jobs, inverse, make_output(out), sums, SECOND, 0)),
            (_compute, (stages, jobs, inverse, make_output(out), sums, SECOND, 1)),
            (_load, (stages, jobs, inverse, operands, left, right, RUN, SECOND, sums is not None)),
        ],
        worker_num_warps=[4, 1],
        worker_num_regs=[240, 24] if SECOND == _BLOCK else [232, 40],
    )


@gluon.jit
def _locate(
    number: gl.tensor, jobs: Jobs, inverse: gl.tensor | None, SECOND: gl.constexpr, SPLIT: gl.constexpr
) -> Job:
    return locate(number, jobs, _BLOCK, _BLOCK, SECOND, False, SPLIT, inverse)  # type: ignore[no-any-return]


@gluon.jit
def _request(operands: gl.tuple, stages: _Stages, job: Job, depth: gl.tensor, turn: gl.tensor) -> None:
    PITCH: gl.constexpr = stages.pieces.shape[0] // stages.ring.filled.shape[0]
    stage, filled = claim(stages.ring, turn, PITCH * operands[0].block_type.nbytes)
    rows = (job.row, job.first_column, job.second_column)
    for place in gl.static_range(3):
        target = stages.pieces.index(stage * PITCH + place * _PIECES)
        tma_load(operands[place], [rows[place], depth], filled, target)


@gluon.jit
def _load(
    stages: _Stages,
    jobs: Jobs,
    inverse: gl.tensor | None,
    operands: gl.tuple,
    a_scales: Scales,
    b_scales: Scales,
    RUN: gl.constexpr,
    SECOND: gl.constexpr,
    SPLIT: gl.constexpr,
) -> None:
    STAGES: gl.constexpr = stages.ring.filled.shape[0]
    turn = 0
    for number in range(gl.program_id(0), count_jobs(jobs), gl.num_programs(0)):
        job = _locate(number, jobs, inverse, SECOND, SPLIT)
        columns = gl.where(gl.arange(0, 2, ONE_WARP) == 0, job.first_column, job.second_column)
        a_at, a_along = first_a_scales(a_scales, job.row, _BLOCK, job.begin, RUN)
        b_at = first_scales(b_scales, columns, _BLOCK, job.begin)
        for depth in range(job.begin * _BLOCK, (job.begin + job.steps) * _BLOCK, _BLOCK):
            if turn > 0:
                _request(operands, stages, job, depth, turn)
            stage, _ = place_of(turn, STAGES)
            async_load(stages.a_scales.index(stage), a_at)
            async_load(stages.b_scales.index(stage), b_at)
            async_copy.mbarrier_arrive(stages.ring.filled.index(stage), increment_count=False)
            a_at += a_along
            b_at += b_scales.along
            turn += 1


@gluon.jit
def _compute(
    stages: _Stages,
    jobs: Jobs,
    inverse: gl.tensor | None,
    out: Output,
    sums: gl.tensor | None,
    SECOND: gl.constexpr,
    GROUP: gl.constexpr,
) -> None:
    """A tile is stored during the first step of the next, each part while its product is in flight."""
    SPLIT: gl.constexpr = sums is not None
    earlier = (count_jobs(jobs) - 1 - gl.program_id(0)) // gl.num_programs(0)
    last = gl.program_id(0) + earlier * gl.num_programs(0)
    turns = earlier * jobs.steps + _locate(last, jobs, inverse, SECOND, SPLIT).steps
    first, second = zero_pieces(_BLOCK), zero_pieces(SECOND)
    turn, stored = 0, 0
    row, first_column, second_column = 0, 0, 0
    warm_up(out)
    begin_turns(GROUP)
    receive(stages.ring.filled, 0)
    for number in range(gl.program_id(0), last + 1, gl.num_programs(0)):
        finished = (row, first_column, second_column)
        first, second, stored = _step(stages, turn, turns, first, second, out, stored, finished, GROUP)
        job = _locate(number, jobs, inverse, SECOND, SPLIT)
        row, first_column, second_column = job.row + 64 * GROUP, job.first_column, job.second_column
        for step in range(1, gl.minimum(jobs.steps, turns - turn)):
            first, second, stored = _step(stages, turn + step, turns, first, second, out, stored, None, GROUP)
        turn += jobs.steps
    if SPLIT and last >= jobs.whole:
        store_split(first + second, sums, last - jobs.whole, _BLOCK, False, GROUP)
    else:
        stored = store_pieces(first, out, stored, row, first_column)
        store_pieces(second, out, stored, row, second_column)
    end_turns(GROUP)
    tma.store_wait(0)


@gluon.jit
def _step(
    stages: _Stages,
    turn: gl.tensor,
    turns: gl.tensor,
    first: gl.tuple,
    second: gl.tuple,
    out: Output,
    stored: gl.tensor,
    finished: gl.tuple | None,
    GROUP: gl.constexpr,
) -> tuple[gl.tensor, ...]:
    """Add one block along K to both parts. Given where a `finished` tile lies, store them and start anew."""
    # With two full blocks, there are registers for only one part's product.
    BOTH_AT_ONCE: gl.constexpr = len(second) < _PIECES
    stage, _ = place_of(turn, stages.ring.filled.shape[0])
    if BOTH_AT_ONCE:
        receive(stages.ring.filled, turn)
    top = stage * (2 * _PIECES + len(second))
    left = top + 64 * GROUP // PIECE
    WIDTH: gl.constexpr = _BLOCK + (len(second) * PIECE if BOTH_AT_ONCE else 0)
    await_turn(GROUP)
    product = start_pieces(zero_pieces(WIDTH), left, top + _PIECES, None, gl.float8e4nv)
    pass_turn(GROUP)
    a_scales = stages.a_scales.index(stage).slice(64 * GROUP, 64).load(ROWS)
    first_factors = (a_scales * stages.b_scales.index(stage).slice(0, 1).load(ROWS))[:, None]
    second_factors = (a_scales * stages.b_scales.index(stage).slice(1, 1).load(ROWS))[:, None]
    if finished is not None:
        row, first_column, second_column = finished
        if turn > 0:
            stored = store_pieces(first, out, stored, row, first_column)
    if BOTH_AT_ONCE and finished is not None and turn > 0:
        stored = store_pieces(second, out, stored, row, second_column)
    product = await_pieces(product, 0)
    if BOTH_AT_ONCE:
        release_together(stages.ring, stage)
    first = add_scaled(first if finished is None else None, product[:_PIECES], (first_factors,) * _PIECES)

    if BOTH_AT_ONCE:
        product = product[_PIECES:]
    else:
        await_turn(GROUP)
        product = start_pieces(product, left, top + 2 * _PIECES, None, gl.float8e4nv)
        pass_turn(GROUP)
        if finished is not None and turn > 0:
            stored = store_pieces(second, out, stored, row, second_column)
        # Its turns are so short that this wait must hide behind a product.
        receive(stages.ring.filled, turn + 1, turn + 1 < turns)
        product = await_pieces(product, 0)
        release_together(stages.ring, stage)
    return (
        first,
        add_scaled(second if finished is None else None, product, (second_factors,) * len(second)),
        stored,
    )
