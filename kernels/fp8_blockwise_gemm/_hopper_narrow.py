"""Blockwise FP8 on Hopper, in tiles at most one block wide: a warp loads, and warp groups multiply.

One such product is too short to keep the tensor cores busy, so a step is several blocks along K, and each is
scaled beside the next one's product. Where A has few rows, the operands are swapped. Otherwise the width may
be any multiple of 16, so a tile may reach into a second block of B.
"""

from typing import NamedTuple

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import async_copy, fence_async_shared, tma

from .._gemm.jobs import Jobs, count_jobs
from .._hopper.alternation import await_turn, begin_turns, end_turns, pass_turn
from .._hopper.any_width import COLUMNS, PIECE, ROWS, await_pieces, start_pieces, zero_pieces
from .._hopper.layers import locate_tile, make_layers, request_layers, shape_of
from .._hopper.renamed import async_load
from .._hopper.ring import Ring, make_ring, place_of, receive, release_together
from .._hopper.strips import Output, make_output, store_pieces, store_split, warm_up
from .._hopper.sums import pinned
from ._format import BLOCK
from ._scales import ONE_WARP, Scales, add_scaled, first_a_scales, first_scales, make_scales
from ._tiles import SIZES

_BLOCK = gl.constexpr(BLOCK)


class _Stages(NamedTuple):
    """The scales have an entry for each block of each stage."""

    ring: Ring
    pieces: gl.shared_memory_descriptor
    a_scales: gl.shared_memory_descriptor
    b_scales: gl.shared_memory_descriptor  # of a tile's first block of B, and of the next if it reaches that


@gluon.jit(do_not_specialize=[*SIZES, *Jobs._fields, "inverse"])
def multiply(
    left: tma.tensor_descriptor,
    right: tma.tensor_descriptor,
    a_scales: gl.tensor,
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
    inverse: gl.tensor | None,
    RUN: gl.constexpr,
    HEIGHT: gl.constexpr,
    WIDTH: gl.constexpr,
    LAYERS: gl.constexpr,
    STAGES: gl.constexpr,
    SWAPPED: gl.constexpr,
) -> None:
    """Each of a step's `LAYERS` is a block."""
    SHAPE: gl.constexpr = shape_of(HEIGHT, WIDTH, LAYERS, SWAPPED, sums is not None)
    stages = _Stages(
        make_ring(STAGES, READERS=HEIGHT // 64, WRITERS=1 + 32),  # TMA, and each thread that copies scales
        make_layers(left, STAGES, SHAPE),
        make_scales(STAGES * LAYERS, WIDTH if SWAPPED else HEIGHT),
        make_scales(STAGES * LAYERS, 2 if _BLOCK % WIDTH else 1),
    )
    fence_async_shared()

    # Handing out roles takes most of a microsecond, so one step's loads go before it. More would hold up
    # the first scales.
    jobs = Jobs(m, n, down, across, band, steps, whole, splits)
    job = locate_tile(gl.program_id(0), jobs, SHAPE, inverse)
    request_layers(left, right, stages.ring, stages.pieces, job, 0, 0, SHAPE)
    scales = Scales(a_scales, m, a_down, a_along), Scales(b_scales, n, b_down, b_along)
    if HEIGHT == 64:
        gl.warp_specialize(
            [
                (_compute, (stages, jobs, inverse, make_output(out), sums, SHAPE, 0)),
                (_load, (left, right, scales, stages, jobs, inverse, blocks, RUN, SHAPE)),
            ],
            worker_num_warps=[1],
            worker_num_regs=[64],
        )
    else:
        gl.warp_specialize(
            [
                (_compute, (stages, jobs, inverse, make_output(out, 8192), sums, SHAPE, 0)),
                (_compute, (stages, jobs, inverse, make_output(out, 8192), sums, SHAPE, 1)),
                (_load, (left, right, scales, stages, jobs, inverse, blocks, RUN, SHAPE)),
            ],
            worker_num_warps=[4, 1],
            worker_num_regs=[232, 40],
        )


@gluon.jit
def _load(
    left: tma.tensor_descriptor,
    right: tma.tensor_descriptor,
    scales: gl.tuple,
    stages: _Stages,
    jobs: Jobs,
    inverse: gl.tensor | None,
    blocks: gl.tensor,
    RUN: gl.constexpr,
    SHAPE: gl.constexpr,
) -> None:
    a_scales, b_scales = scales
    b_rows = gl.arange(0, stages.b_scales.shape[1], ONE_WARP) * _BLOCK
    turn = 0
    for number in range(gl.program_id(0), count_jobs(jobs), gl.num_programs(0)):
        job = locate_tile(number, jobs, SHAPE, inverse)
        a_row, b_row = (job.first_column, job.row) if SHAPE.swapped else (job.row, job.first_column)
        block = job.begin * SHAPE.layers
        a_at, a_along = first_a_scales(a_scales, a_row, stages.a_scales.shape[1], block, RUN)
        b_at = first_scales(b_scales, b_row + b_rows, _BLOCK, block)
        for step in range(job.steps):
            if turn > 0:
                request_layers(left, right, stages.ring, stages.pieces, job, step, turn, SHAPE)
            stage, _ = place_of(turn, stages.ring.filled.shape[0])
            for layer in gl.static_range(SHAPE.layers):
                async_load(stages.a_scales.index(stage * SHAPE.layers + layer), a_at)
                async_load(stages.b_scales.index(stage * SHAPE.layers + layer), b_at)
                block += 1
                # Past the end of K the products are zero, and the last scales stand in.
                a_at += gl.where(block < blocks, a_along, 0)
                b_at += gl.where(block < blocks, b_scales.along, 0)
            async_copy.mbarrier_arrive(stages.ring.filled.index(stage), increment_count=False)
            turn += 1


@gluon.jit
def _compute(
    stages: _Stages,
    jobs: Jobs,
    inverse: gl.tensor | None,
    out: Output,
    sums: gl.tensor | None,
    SHAPE: gl.constexpr,
    GROUP: gl.constexpr,
) -> None:
    turn, stored = 0, 0
    warm_up(out)
    if SHAPE.height > 64:
        begin_turns(GROUP)
    for number in range(gl.program_id(0), count_jobs(jobs), gl.num_programs(0)):
        job = locate_tile(number, jobs, SHAPE, inverse)
        row, column = pinned(job.row + 64 * GROUP), pinned(job.first_column)
        totals = zero_pieces(SHAPE.width)
        for _ in range(gl.maximum(job.steps, 1)):  # ptxas serialises wgmma in a loop that might be skipped.
            totals = _step(stages, turn, totals, _BLOCK - column % _BLOCK, SHAPE, GROUP)
            turn += 1
        if SHAPE.split and number >= jobs.whole:
            store_split(totals, sums, number - jobs.whole, SHAPE.height, SHAPE.swapped, GROUP)
        else:
            stored = store_pieces(totals, out, stored, row, column, SHAPE.swapped)
    if SHAPE.height > 64:
        end_turns(GROUP)
    tma.store_wait(0)


@gluon.jit
def _step(
    stages: _Stages,
    turn: gl.tensor,
    totals: gl.tuple,
    boundary: gl.tensor,
    SHAPE: gl.constexpr,
    GROUP: gl.constexpr,
) -> tuple[gl.tensor, ...]:
    stage = receive(stages.ring.filled, turn)
    if SHAPE.height > 64:
        await_turn(GROUP)
    products = ()  # type: tuple[gl.tuple, ...]
    for layer in gl.static_range(SHAPE.layers):
        first = (stage * SHAPE.layers + layer) * SHAPE.pitch
        left, right = first + 64 * GROUP // PIECE, first + SHAPE.height // PIECE
        products += (start_pieces(zero_pieces(SHAPE.width), left, right, None, gl.float8e4nv),)
    if SHAPE.height > 64:
        pass_turn(GROUP)
    for layer in gl.static_range(SHAPE.layers):
        factors = _factors(stages, stage * SHAPE.layers + layer, boundary, SHAPE, GROUP)
        product = await_pieces(products[layer], SHAPE.layers - 1 - layer)
        if layer == SHAPE.layers - 1:
            release_together(stages.ring, stage)
        totals = add_scaled(totals, product, factors)
    return totals  # type: ignore[no-any-return]


@gluon.jit
def _factors(
    stages: _Stages, entry: gl.tensor, boundary: gl.tensor, SHAPE: gl.constexpr, GROUP: gl.constexpr
) -> tuple[gl.tensor, ...]:
    """For each piece. The columns from `boundary` on, a multiple of 16, lie in the next block of B."""
    a_scales, b_scales = stages.a_scales.index(entry), stages.b_scales.index(entry)
    factors = ()  # type: tuple[gl.tensor, ...]
    if SHAPE.swapped:
        shared = b_scales.load(COLUMNS)
        for left in gl.static_range(0, SHAPE.width, PIECE):
            factors += ((a_scales.slice(left, PIECE).load(COLUMNS) * shared)[None, :],)
    else:
        rows = a_scales.slice(64 * GROUP, 64).load(ROWS)
        first = rows * b_scales.slice(0, 1).load(ROWS)
        second = rows * b_scales.slice(1, 1).load(ROWS) if b_scales.shape[0] > 1 else first
        for left in gl.static_range(0, SHAPE.width, 2 * PIECE):
            factors += ((first if left == 0 else gl.where(left < boundary, first, second))[:, None],) * 2
    return factors
