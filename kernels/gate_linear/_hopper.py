"""The two fused products on Hopper, in Gluon. A warp loads, and two warp groups multiply 64 rows each.

Programs are persistent, and what follows a product does not hold up the next tile's.
"""

from typing import NamedTuple

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import (
    fence_async_shared,
    mbarrier,
    tma,
    warpgroup_mma,
    warpgroup_mma_init,
    warpgroup_mma_wait,
)

from .._gemm.mainloop import tile_corner
from .._hopper.renamed import tma_load
from .._hopper.ring import Ring, claim, make_blocks, make_ring, place_of, receive, release
from .._hopper.strips import Output, make_output, store_strips, strips_of
from .._hopper.sums import sums_layout
from ._gate import activate

_HEIGHT = gl.constexpr(128)
_STRIP = gl.constexpr(64)  # also the length of a step along the sum
_EIGHT_WARPS = gl.constexpr(gl.BlockedLayout([1, 8], [4, 8], [8, 1], [1, 0]))


class _Stages(NamedTuple):
    ring: Ring
    left: gl.shared_memory_descriptor
    right: gl.shared_memory_descriptor


class _Shape(NamedTuple):
    """Of a product: its result is [rows, columns], and its sums are `depth` long."""

    rows: gl.tensor
    columns: gl.tensor
    depth: gl.tensor
    band: gl.tensor


@gluon.jit(do_not_specialize=_Shape._fields)
def project(
    gate: tma.tensor_descriptor,
    weight: tma.tensor_descriptor,
    bias: gl.tensor | None,
    residual: tma.tensor_descriptor,
    out: tma.tensor_descriptor,
    rows: gl.tensor,
    columns: gl.tensor,
    depth: gl.tensor,
    band: gl.tensor,
    STAGES: gl.constexpr,
) -> None:
    """gate W^T + bias + residual. A tile's residual follows its operands through the ring, in strips."""
    shape = _Shape(rows, columns, depth, band)
    stages = _Stages(make_ring(STAGES, READERS=2), make_blocks(gate, STAGES), make_blocks(weight, STAGES))
    fence_async_shared()
    gl.warp_specialize(
        [
            (_multiply_and_add, (stages, shape, bias, make_output(out), 0)),
            (_multiply_and_add, (stages, shape, bias, make_output(out), 1)),
            (_load, (stages, shape, gate, weight, residual, True)),
        ],
        worker_num_warps=[4, 1],
        worker_num_regs=[232, 40],
    )


@gluon.jit(do_not_specialize=_Shape._fields)
def project_back(
    d_out: tma.tensor_descriptor,
    weight: tma.tensor_descriptor,
    x1: gl.tensor,
    x2: gl.tensor,
    d_x1: gl.tensor,
    d_x2: gl.tensor,
    rows: gl.tensor,
    columns: gl.tensor,
    depth: gl.tensor,
    band: gl.tensor,
    STAGES: gl.constexpr,
    ACTIVATION: gl.constexpr,
) -> None:
    """Each tile of d_out W is handed to eight more warps, which turn it into the inputs' gradients."""
    shape = _Shape(rows, columns, depth, band)
    stages = _Stages(make_ring(STAGES, READERS=2), make_blocks(d_out, STAGES), make_blocks(weight, STAGES))
    handover, d_gate = make_ring(1, READERS=1, WRITERS=2), make_blocks(d_out, weight.block_shape[1] // _STRIP)
    fence_async_shared()
    gl.warp_specialize(
        [
            (_multiply_and_hand_over, (stages, shape, handover, d_gate, 0)),
            (_multiply_and_hand_over, (stages, shape, handover, d_gate, 1)),
            (_write_gradients, (shape, handover, d_gate, x1, x2, d_x1, d_x2, ACTIVATION)),
            (_load, (stages, shape, d_out, weight, None, False)),
        ],
        worker_num_warps=[4, 8, 1],
        worker_num_regs=[112, 112, 24],
    )


@gluon.jit
def _count_own_tiles(shape: _Shape, WIDTH: gl.constexpr) -> gl.tensor:
    tiles = gl.cdiv(shape.rows, _HEIGHT) * gl.cdiv(shape.columns, WIDTH)
    return gl.cdiv(tiles - gl.program_id(0), gl.num_programs(0))


@gluon.jit
def _corner(number: gl.tensor, shape: _Shape, WIDTH: gl.constexpr) -> tuple[gl.tensor, gl.tensor]:
    tile = number * gl.num_programs(0) + gl.program_id(0)
    return tile_corner(tile, shape.rows, shape.columns, _HEIGHT, WIDTH, shape.band)  # type: ignore[no-any-return]


@gluon.jit
def _load(
    stages: _Stages,
    shape: _Shape,
    left: tma.tensor_descriptor,
    right: tma.tensor_descriptor,
    residual: tma.tensor_descriptor | None,
    TRANSPOSED: gl.constexpr,
) -> None:
    WIDTH: gl.constexpr = right.block_shape[0 if TRANSPOSED else 1]
    turn = 0
    for number in range(_count_own_tiles(shape, WIDTH)):
        row, column = _corner(number, shape, WIDTH)
        for depth in range(0, shape.depth, _STRIP):
            stage, filled = claim(stages.ring, turn, left.block_type.nbytes + right.block_type.nbytes)
            tma_load(left, [row, depth], filled, stages.left.index(stage))
            corner = [column, depth] if TRANSPOSED else [depth, column]
            tma_load(right, corner, filled, stages.right.index(stage))
            turn += 1
        if residual is not None:
            for strip in range(column, column + WIDTH, _STRIP):
                stage, filled = claim(stages.ring, turn, residual.block_type.nbytes)
                tma_load(residual, [row, strip], filled, stages.left.index(stage))
                turn += 1


@gluon.jit
def _product(
    stages: _Stages, turn: gl.tensor, steps: gl.tensor, TRANSPOSED: gl.constexpr, GROUP: gl.constexpr
) -> gl.tensor:
    """A step is always in flight, so a stage is released one step late."""
    WIDTH: gl.constexpr = stages.right.shape[1 if TRANSPOSED else 2]
    total = warpgroup_mma_init(gl.zeros((64, WIDTH), gl.float32, sums_layout(WIDTH, 16)))
    last = 0
    for step in range(gl.maximum(steps, 1)):  # ptxas serialises wgmma in a loop that might be skipped.
        stage = receive(stages.ring.filled, turn + step)
        left, right = stages.left.index(stage).slice(64 * GROUP, 64), stages.right.index(stage)
        total = warpgroup_mma(
            left, right.permute((1, 0)) if TRANSPOSED else right, total, use_acc=step > 0, is_async=True
        )
        total = warpgroup_mma_init(warpgroup_mma_wait(1, deps=[total]))
        release(stages.ring, last, step > 0)
        last = stage
    result = warpgroup_mma_wait(0, deps=[total])
    release(stages.ring, last)
    return result


@gluon.jit
def _multiply_and_add(
    stages: _Stages,
    shape: _Shape,
    bias: gl.tensor | None,
    out: Output,
    GROUP: gl.constexpr,
) -> None:
    WIDTH: gl.constexpr = stages.right.shape[1]
    steps, stored = gl.cdiv(shape.depth, _STRIP), 0
    for number in range(_count_own_tiles(shape, WIDTH)):
        turn = number * (steps + WIDTH // _STRIP)
        strips = strips_of(_product(stages, turn, steps, True, GROUP), _STRIP)
        row, column = _corner(number, shape, WIDTH)
        for place in gl.static_range(len(strips)):
            strip, left = strips[place], column + place * _STRIP
            stage = receive(stages.ring.filled, turn + steps + place)
            strip += stages.left.index(stage).slice(64 * GROUP, 64).load(strip.type.layout)
            release(stages.ring, stage)
            if bias is not None:
                columns = left + gl.arange(0, _STRIP, gl.SliceLayout(0, strip.type.layout))[None, :]
                strip += gl.load(bias + columns, columns < shape.columns)
            stored = store_strips(strip, out, stored, row + 64 * GROUP, left)
    tma.store_wait(0)


@gluon.jit
def _multiply_and_hand_over(
    stages: _Stages, shape: _Shape, handover: Ring, d_gate: gl.shared_memory_descriptor, GROUP: gl.constexpr
) -> None:
    steps = gl.cdiv(shape.depth, _STRIP)
    for number in range(_count_own_tiles(shape, stages.right.shape[2])):
        strips = strips_of(_product(stages, number * steps, steps, False, GROUP).to(d_gate.dtype), _STRIP)
        _, lap = place_of(number, 1)
        mbarrier.wait(handover.freed.index(0), lap ^ 1)
        for place in gl.static_range(len(strips)):
            d_gate.index(place).slice(64 * GROUP, 64).store(strips[place])
        mbarrier.arrive(handover.filled.index(0))


@gluon.jit
def _write_gradients(
    shape: _Shape,
    handover: Ring,
    d_gate: gl.shared_memory_descriptor,
    x1: gl.tensor,
    x2: gl.tensor,
    d_x1: gl.tensor,
    d_x2: gl.tensor,
    ACTIVATION: gl.constexpr,
) -> None:
    WIDTH: gl.constexpr = d_gate.shape[0] * _STRIP
    pitch = shape.columns // 8 * 8  # Shows the compiler how rows are aligned.
    for number in range(_count_own_tiles(shape, WIDTH)):
        row, column = _corner(number, shape, WIDTH)
        receive(handover.filled, number)
        for strip in range(d_gate.shape[0]):
            columns = column + strip * _STRIP + gl.arange(0, _STRIP, gl.SliceLayout(0, _EIGHT_WARPS))[None, :]
            rows = row + gl.arange(0, _HEIGHT, gl.SliceLayout(1, _EIGHT_WARPS))[:, None]
            places, inside = rows.to(gl.int64) * pitch + columns, (rows < shape.rows) & (columns < pitch)
            # L2 is better spent on the operands of the product.
            first = gl.load(x1 + places, inside, eviction_policy="evict_first")
            second = gl.load(x2 + places, inside, eviction_policy="evict_first")
            gradient = d_gate.index(strip).load(_EIGHT_WARPS).to(gl.float32)
            active, slope = activate(first, ACTIVATION)
            gl.store(d_x1 + places, gradient * second * slope, inside)
            gl.store(d_x2 + places, gradient * active, inside)
        release(handover, 0)
