"""Blockwise FP8 on Hopper where the output is small: a warp group for each tile, which issues its own loads.

Handing out roles to warps would take a tenth of such a product's time.
"""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import (
    fence_async_shared,
    mbarrier,
    tma,
    warpgroup_mma_wait,
)

from .._gemm.mainloop import moved_inside
from .._hopper.renamed import barrier, tma_load
from .._hopper.ring import make_barriers, make_blocks, receive
from .._hopper.sums import pinned, start_product, sums_layout
from ._format import BLOCK
from ._tiles import SIZES

_BLOCK = gl.constexpr(BLOCK)


@gluon.jit(do_not_specialize=SIZES)
def multiply(
    a: tma.tensor_descriptor,
    a_scales: gl.tensor,
    b: tma.tensor_descriptor,
    b_scales: gl.tensor,
    out: gl.tensor,
    m: gl.tensor,
    n: gl.tensor,
    blocks: gl.tensor,
    a_down: gl.tensor,
    a_along: gl.tensor,
    b_down: gl.tensor,
    b_along: gl.tensor,
    STAGES: gl.constexpr,
) -> None:
    """Half the stages are used in one go, each scaled beside the next one's product, and then refilled."""
    RUN: gl.constexpr = STAGES // 2
    WIDTH: gl.constexpr = b.block_shape[0]
    SUMS: gl.constexpr = sums_layout(WIDTH, 8)
    lefts, rights, filled = make_blocks(a, STAGES), make_blocks(b, STAGES), make_barriers(STAGES, 1)
    fence_async_shared()
    row, column = moved_inside(gl.program_id(0) * 64, m, 64), gl.program_id(1) * WIDTH
    padded = gl.cdiv(blocks, RUN) * RUN  # Past K, TMA gives zeros.
    _request(a, b, lefts, rights, filled, row, column, 0, gl.minimum(STAGES, padded))
    rows = gl.minimum(row + gl.arange(0, 64, gl.SliceLayout(1, SUMS)), m - 1)
    a_at = a_scales + rows.to(gl.int64) * a_down
    b_at = b_scales + (column // _BLOCK).to(gl.int64) * b_down
    a_coming, b_coming = (
        _load_scales(a_at, a_along, 0, blocks, RUN),
        _load_scales(b_at, b_along, 0, blocks, RUN),
    )

    total = gl.zeros((64, WIDTH), gl.float32, SUMS)
    for step in range(0, gl.maximum(padded, 1), RUN):  # ptxas serialises a loop that it might skip.
        a_now, b_now = a_coming, b_coming
        a_coming = _load_scales(a_at, a_along, step + RUN, blocks, RUN)
        b_coming = _load_scales(b_at, b_along, step + RUN, blocks, RUN)
        product = gl.zeros((64, WIDTH), gl.float32, SUMS)
        stage = receive(filled, step)
        newer = start_product(lefts.index(stage), rights.index(stage), product)
        for place in gl.static_range(RUN):
            older = newer
            if place + 1 < RUN:
                stage = receive(filled, step + place + 1)
                newer = start_product(lefts.index(stage), rights.index(stage), product)
            product = warpgroup_mma_wait(1 if place + 1 < RUN else 0, deps=[older])
            total = pinned(total + product * (a_now[place] * b_now[place])[:, None])
        if step + STAGES < padded:
            barrier()
            _request(a, b, lefts, rights, filled, row, column, step + STAGES, step + STAGES + RUN)

    # Plain stores end sooner than TMA's. The rows of `out` are padded to 16 bytes.
    WHOLE_ROWS: gl.constexpr = gl.BlockedLayout([1, 8], [256 // WIDTH, WIDTH // 8], [4, 1], [1, 0])
    out_rows = row + gl.arange(0, 64, gl.SliceLayout(1, WHOLE_ROWS))[:, None]
    columns, pitch = column + gl.arange(0, WIDTH, gl.SliceLayout(0, WHOLE_ROWS))[None, :], gl.cdiv(n, 8) * 8
    result = gl.convert_layout(total.to(gl.bfloat16), WHOLE_ROWS)
    gl.store(out + out_rows.to(gl.int64) * pitch + columns, result, (out_rows < m) & (columns < pitch))


@gluon.jit
def _request(
    a: tma.tensor_descriptor,
    b: tma.tensor_descriptor,
    lefts: gl.shared_memory_descriptor,
    rights: gl.shared_memory_descriptor,
    filled: gl.shared_memory_descriptor,
    row: gl.tensor,
    column: gl.tensor,
    begin: gl.tensor,
    end: gl.tensor,
) -> None:
    for step in range(begin, end):
        stage = step % filled.shape[0]
        mbarrier.expect(filled.index(stage), a.block_type.nbytes + b.block_type.nbytes)
        tma_load(a, [row, step * _BLOCK], filled.index(stage), lefts.index(stage))
        tma_load(b, [column, step * _BLOCK], filled.index(stage), rights.index(stage))


@gluon.jit
def _load_scales(
    at: gl.tensor, along: gl.tensor, begin: gl.tensor, blocks: gl.tensor, COUNT: gl.constexpr
) -> tuple[gl.tensor, ...]:
    scales = ()  # type: tuple[gl.tensor, ...]
    for place in gl.static_range(COUNT):
        scales += (gl.load(at + along.to(gl.int64) * (begin + place), begin + place < blocks, other=0.0),)
    return scales
