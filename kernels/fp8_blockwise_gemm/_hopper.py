"""Blockwise FP8 on Hopper, in Gluon: a warp loads, and two warp groups take turns on the tensor cores.

A program is persistent. A tile has 128 rows, of which either group takes 64, and two parts: one block of B,
and another whole or half block. A group scales one product while the other group's is computed.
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

from .._gemm.mainloop import tile_corner
from .._gemm.tiles import BAND
from .._hopper.alternation import await_turn, begin_turns, end_turns, pass_turn
from .._hopper.ring import Ring, claim, make_blocks, make_ring, place_of, receive, release
from .._hopper.strips import store_strips
from .._hopper.sums import per_row, pinned, start_product, sums_layout
from ._format import BLOCK
from ._tiles import SIZES

_BLOCK = gl.constexpr(BLOCK)
_BAND = gl.constexpr(BAND)
_STAGING_COLUMNS = gl.constexpr(128)  # for each group: what is left beside four stages
_PLAIN = gl.constexpr(gl.SwizzledSharedLayout(1, 1, 1, [0]))
_ONE_WARP = gl.constexpr(gl.BlockedLayout([1], [32], [1], [0]))


class _Stages(NamedTuple):
    ring: Ring
    a: gl.shared_memory_descriptor
    first: gl.shared_memory_descriptor
    second: gl.shared_memory_descriptor
    a_scales: gl.shared_memory_descriptor
    b_scales: gl.shared_memory_descriptor  # of the two parts


class _Finished(NamedTuple):
    """Where the last tile goes."""

    out: tma.tensor_descriptor
    staging: gl.shared_memory_descriptor
    stored: gl.tensor
    row: gl.tensor
    first_column: gl.tensor
    second_column: gl.tensor


class _Scales(NamedTuple):
    pointer: gl.tensor
    down: gl.tensor
    along: gl.tensor


@gluon.jit(do_not_specialize=SIZES)
def multiply(
    a: tma.tensor_descriptor,
    a_scales: gl.tensor,
    first: tma.tensor_descriptor,
    second: tma.tensor_descriptor,
    b_scales: gl.tensor,
    out: tma.tensor_descriptor,
    m: gl.tensor,
    n: gl.tensor,
    steps: gl.tensor,
    a_down: gl.tensor,
    a_along: gl.tensor,
    b_down: gl.tensor,
    b_along: gl.tensor,
    STAGES: gl.constexpr,
) -> None:
    """`first` and `second` both describe B, in blocks as high as a tile's two parts are wide."""
    stages = _Stages(
        make_ring(STAGES, READERS=2, WRITERS=1 + 32),  # TMA, and each thread that copies scales
        make_blocks(a, STAGES),
        make_blocks(first, STAGES),
        make_blocks(second, STAGES),
        gl.allocate_shared_memory(gl.float32, [STAGES, _BLOCK], _PLAIN),
        gl.allocate_shared_memory(gl.float32, [STAGES, 2], _PLAIN),
    )
    fence_async_shared()
    STRIPS: gl.constexpr = _STAGING_COLUMNS // out.block_shape[1]
    left, right = _Scales(a_scales, a_down, a_along), _Scales(b_scales, b_down, b_along)
    gl.warp_specialize(
        [
            (_compute, (stages, out, make_blocks(out, STRIPS), m, n, steps, 0)),
            (_compute, (stages, out, make_blocks(out, STRIPS), m, n, steps, 1)),
            (_load, (stages, a, first, second, left, right, m, n, steps)),
        ],
        worker_num_warps=[4, 1],
        worker_num_regs=[240, 24],
    )


@gluon.jit
def _count_tiles(m: gl.tensor, n: gl.tensor, SECOND: gl.constexpr) -> gl.tensor:
    return gl.cdiv(m, _BLOCK) * gl.cdiv(n, _BLOCK + SECOND)


@gluon.jit
def _corners(tile: gl.tensor, m: gl.tensor, n: gl.tensor, SECOND: gl.constexpr) -> tuple[gl.tensor, ...]:
    """A tile's first row, and the first column of each part. Neither part may straddle two blocks."""
    row, column = tile_corner(tile, m, n, _BLOCK, _BLOCK + SECOND, _BAND)
    on_a_boundary = column % _BLOCK == 0
    return row, column + column % _BLOCK, gl.where(on_a_boundary, column + _BLOCK, column)


@gluon.jit
def _load(
    stages: _Stages,
    a: tma.tensor_descriptor,
    first: tma.tensor_descriptor,
    second: tma.tensor_descriptor,
    a_scales: _Scales,
    b_scales: _Scales,
    m: gl.tensor,
    n: gl.tensor,
    steps: gl.tensor,
) -> None:
    SECOND: gl.constexpr = second.block_shape[0]
    turn = 0
    for tile in range(gl.program_id(0), _count_tiles(m, n, SECOND), gl.num_programs(0)):
        row, first_column, second_column = _corners(tile, m, n, SECOND)
        rows = gl.minimum(row + gl.arange(0, _BLOCK, _ONE_WARP), m - 1)
        columns = gl.minimum(gl.where(gl.arange(0, 2, _ONE_WARP) == 0, first_column, second_column), n - 1)
        a_at = a_scales.pointer + rows.to(gl.int64) * a_scales.down
        b_at = b_scales.pointer + (columns // _BLOCK).to(gl.int64) * b_scales.down
        for depth in range(0, steps * _BLOCK, _BLOCK):
            stage, filled = claim(stages.ring, turn, (2 * _BLOCK + SECOND) * _BLOCK)
            tma.async_copy_global_to_shared(a, [row, depth], filled, stages.a.index(stage))
            tma.async_copy_global_to_shared(first, [first_column, depth], filled, stages.first.index(stage))
            tma.async_copy_global_to_shared(
                second, [second_column, depth], filled, stages.second.index(stage)
            )
            # Unlike TMA, these copies follow any strides.
            async_copy.async_copy_global_to_shared(stages.a_scales.index(stage), a_at)
            async_copy.async_copy_global_to_shared(stages.b_scales.index(stage), b_at)
            async_copy.mbarrier_arrive(filled, increment_count=False)
            a_at += a_scales.along
            b_at += b_scales.along
            turn += 1


@gluon.jit
def _compute(
    stages: _Stages,
    out: tma.tensor_descriptor,
    staging: gl.shared_memory_descriptor,
    m: gl.tensor,
    n: gl.tensor,
    steps: gl.tensor,
    GROUP: gl.constexpr,
) -> None:
    """A tile is stored during the first step of the next, each part while its product is in flight."""
    SECOND: gl.constexpr = stages.second.shape[1]
    tiles = _count_tiles(m, n, SECOND)
    turns = gl.cdiv(tiles - gl.program_id(0), gl.num_programs(0)) * steps
    first, second = _zeros(_BLOCK), _zeros(SECOND)
    turn, stored = 0, 0
    row, first_column, second_column = 0, 0, 0
    begin_turns(GROUP)
    receive(stages.ring.filled, 0)
    for tile in range(gl.program_id(0), tiles, gl.num_programs(0)):
        finished = _Finished(out, staging, stored, row, first_column, second_column)
        first, second, stored = _step(stages, turn, turns, first, second, finished, GROUP)
        row, first_column, second_column = _corners(tile, m, n, SECOND)
        row += 64 * GROUP
        for step in range(1, steps):
            first, second, _ = _step(stages, turn + step, turns, first, second, None, GROUP)
        turn += steps
    stored = store_strips(first, out, staging, stored, row, first_column)
    store_strips(second, out, staging, stored, row, second_column)
    end_turns(GROUP)
    tma.store_wait(0)


@gluon.jit
def _step(
    stages: _Stages,
    turn: gl.tensor,
    turns: gl.tensor,
    first: gl.tensor,
    second: gl.tensor,
    finished: _Finished | None,
    GROUP: gl.constexpr,
) -> tuple[gl.tensor, ...]:
    """Add one block along K to both parts. Given `finished`, store them and start anew."""
    SECOND: gl.constexpr = second.shape[1]
    BOTH_AT_ONCE: gl.constexpr = SECOND < _BLOCK  # Else there are registers for only one product.
    ROWS: gl.constexpr = gl.SliceLayout(1, first.type.layout)
    stage, _ = place_of(turn, stages.a.shape[0])
    if BOTH_AT_ONCE:
        receive(stages.ring.filled, turn)
    left = stages.a.index(stage).slice(64 * GROUP, 64)
    await_turn(GROUP)
    first_product = start_product(left, stages.first.index(stage), _zeros(_BLOCK))
    if BOTH_AT_ONCE:
        second_product = start_product(left, stages.second.index(stage), _zeros(SECOND))
    pass_turn(GROUP)
    a_scales = stages.a_scales.index(stage).slice(64 * GROUP, 64).load(ROWS)
    first_scales = a_scales * stages.b_scales.index(stage).slice(0, 1).load(ROWS)
    second_scales = a_scales * stages.b_scales.index(stage).slice(1, 1).load(ROWS)
    stored = 0
    if finished is not None:
        out, staging, stored, row, first_column, second_column = finished
        if turn > 0:
            stored = store_strips(first, out, staging, stored, row, first_column)
    product = warpgroup_mma_wait(1 if BOTH_AT_ONCE else 0, deps=[first_product])
    scaled = product * per_row(first_scales, product)
    first = pinned(first + scaled if finished is None else scaled)

    if not BOTH_AT_ONCE:
        await_turn(GROUP)
        second_product = start_product(left, stages.second.index(stage), product)
        pass_turn(GROUP)
    if finished is not None and turn > 0:
        stored = store_strips(second, out, staging, stored, row, second_column)
    if not BOTH_AT_ONCE:  # Its turns are so short that this wait must hide behind a product.
        receive(stages.ring.filled, turn + 1, turn + 1 < turns)
    product = warpgroup_mma_wait(0, deps=[second_product])
    release(stages.ring, stage)
    scaled = product * per_row(second_scales, product)
    return first, pinned(second + scaled if finished is None else scaled), stored


@gluon.jit
def _zeros(COLUMNS: gl.constexpr) -> gl.tensor:
    return gl.zeros((64, COLUMNS), gl.float32, sums_layout(COLUMNS, 8))
