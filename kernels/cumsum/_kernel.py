"""Running sums along rows, at one cost in both directions.

Each thread owns vectors of 16 bytes. It scans them in its registers, and only their totals are scanned across
its warp. Warps exchange one total in each step. In reverse, the vectors are dealt to the threads from the
right, so nothing is ever flipped.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple, cast

import torch
import triton
import triton.language as tl

from .._checks import FLOATS, WITH_BACKWARD, check_contiguous, check_operands
from .._gpu import describe
from .._launch import Launch
from ._look_back import Segment, Slots, look_back, open_segment, publish
from ._tiles import VECTOR_BYTES, Tile, choose_tile, count_steps


def row_cumsum(x: torch.Tensor, *, reverse: bool = False) -> torch.Tensor:
    """The inclusive scan of a contiguous fp16, bf16 or fp32 tensor along its last axis, summed in fp32.

    With `reverse`, each element is the sum of itself and those after it. It is differentiable.
    """
    needs_gradient = check_operands("row_cumsum", FLOATS, WITH_BACKWARD, x=x)
    check_contiguous("row_cumsum", x=x)
    if x.ndim == 0:
        raise ValueError("row_cumsum: x must have at least one axis")
    if needs_gradient:
        return cast(torch.Tensor, _Scan.apply(x, bool(reverse)))  # type: ignore[no-untyped-call]
    return _plan(x.device, x.dtype, x.shape, bool(reverse))(x)


class _Scan(torch.autograd.Function):
    """An element enters every sum from its own on, so the gradient is the scan in the other direction."""

    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, reverse: bool) -> torch.Tensor:
        ctx.reverse = reverse
        return _plan(x.device, x.dtype, x.shape, reverse)(x)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        return row_cumsum(gradient.contiguous(), reverse=not ctx.reverse), None


@lru_cache(maxsize=1024)
def _plan(
    device: torch.device, dtype: torch.dtype, shape: torch.Size, reverse: bool
) -> Callable[[torch.Tensor], torch.Tensor]:
    gpu = describe("row_cumsum", device)
    if 0 in shape:
        return torch.empty_like
    rows, columns = math.prod(shape[:-1]), shape[-1]
    return plan_tile(
        device, choose_tile(gpu, rows, columns * dtype.itemsize), rows, columns, dtype.itemsize, reverse
    )


def plan_tile(
    device: torch.device, tile: Tile, rows: int, columns: int, itemsize: int, reverse: bool
) -> Callable[[torch.Tensor], torch.Tensor]:
    vector, threads = VECTOR_BYTES // itemsize, 32 * tile.warps
    ragged, steps = columns * itemsize % tile.boundary != 0, count_steps(tile, rows, columns * itemsize)
    slots = Slots(device, rows * (steps + steps // threads)) if tile.split else None

    def wrap(x: torch.Tensor, *others: object) -> tuple[object, ...]:
        # Ragged rows are read in whole vectors, which must not reach into another allocation.
        return x.clone() if ragged and x.data_ptr() % 16 else x, *others

    scan = Launch(
        _scan,
        device,
        triton.cdiv(rows, tile.rows) * (steps if tile.split else 1),
        *(rows, columns, steps, tile.boundary // itemsize, ragged),
        *(tile.rows, tile.chunks, tile.held, tile.lanes * vector, tile.stages, vector, threads, reverse),
        wrap=wrap,
        maxnreg=tile.registers,
        num_warps=tile.warps,
    )

    def run(x: torch.Tensor) -> torch.Tensor:
        out = torch.empty_like(x)
        scan(x, slots.current() if slots else None, out)
        return out

    return run


class _Step(NamedTuple):
    columns: tuple[tl.tensor, ...]  # of each block within the step, in the order of the scan
    x: tl.tensor
    blocks: tuple[tl.tensor, ...]
    out: tl.tensor
    low: tl.tensor  # The row's own columns are from `low` to `high`.
    high: tl.tensor


@triton.jit(do_not_specialize=["rows", "columns"], do_not_specialize_on_alignment=["steps"])
def _scan(
    x: tl.tensor,
    slots: tl.tensor | None,
    out: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    steps: tl.tensor,
    BOUNDARY: tl.constexpr,
    RAGGED: tl.constexpr,
    ROWS: tl.constexpr,
    CHUNKS: tl.constexpr,
    HELD: tl.constexpr,
    BLOCK: tl.constexpr,
    STAGES: tl.constexpr,
    VECTOR: tl.constexpr,
    THREADS: tl.constexpr,
    REVERSE: tl.constexpr,
) -> None:
    """A program walks over the steps of its rows or, given `slots`, takes one step of one row.

    A step is `CHUNKS` chunks of one row, or one chunk of each of `ROWS` rows, and a chunk is `HELD` blocks.
    Steps count from the multiple of `BOUNDARY` at or before a row's start.
    """
    STEP: tl.constexpr = CHUNKS * HELD * BLOCK
    row, own_step, own_steps = tl.program_id(0).to(tl.int64) * ROWS, 0, steps
    if slots is None:
        segment = None
    else:
        row, own_step, own_steps = (tl.program_id(0) // steps).to(tl.int64), tl.program_id(0) % steps, 1
        segment = open_segment(slots + row * (steps + steps // THREADS), own_step, steps)
    carry = 0.0
    if ROWS > 1:
        row, carry = row + tl.arange(0, ROWS)[:, None], tl.zeros((ROWS, 1), tl.float32)
    origin = row * columns // BOUNDARY * BOUNDARY
    shift = row * columns - origin if RAGGED else 0
    chunk, place = tl.arange(0, CHUNKS)[:, None], tl.arange(0, BLOCK)[None, :]
    if REVERSE:
        chunk, place = CHUNKS - 1 - chunk, (BLOCK // VECTOR - 1 - place // VECTOR) * VECTOR + place % VECTOR
    place += chunk * (HELD * BLOCK)

    for step in tl.range(own_steps, num_stages=STAGES):
        start = tl.cast(steps - 1 - own_step - step if REVERSE else own_step + step, tl.int64) * STEP
        low = tl.maximum(shift - start, 0).to(tl.int32)
        high = tl.where(row < rows, tl.minimum(shift + columns - start, STEP), 0).to(tl.int32)
        places = ()  # type: tuple[tl.tensor, ...]
        for held in tl.static_range(HELD):
            places += (place + (HELD - 1 - held if REVERSE else held) * BLOCK,)
        at = origin + start
        loaded = _Step(places, x + at, _load(x + at, places, high, VECTOR), out + at, low, high)
        if RAGGED and ((start == 0) | (start + STEP > columns)):
            carry = _scan_step(loaded, carry, segment, True, ROWS, VECTOR, THREADS, REVERSE)
        else:
            carry = _scan_step(loaded, carry, segment, False, ROWS, VECTOR, THREADS, REVERSE)


@triton.jit
def _load(x: tl.tensor, columns: tl.tuple, high: tl.tensor, VECTOR: tl.constexpr) -> tuple[tl.tensor, ...]:
    blocks = ()  # type: tuple[tl.tensor, ...]
    for held in tl.static_range(len(columns)):
        blocks += (tl.load(x + columns[held], columns[held] < tl.cdiv(high, VECTOR) * VECTOR, other=0.0),)
    return blocks


@triton.jit
def _own(step: _Step, column: tl.tensor, block: tl.tensor, HAS_EDGE: tl.constexpr) -> tl.tensor:
    """In fp32, and without the elements of other rows."""
    if HAS_EDGE:
        block = tl.where((step.low <= column) & (column < step.high), block, 0.0)
    return block.to(tl.float32)


@triton.jit
def _scan_step(
    step: _Step,
    carry: tl.tensor,
    segment: Segment | None,
    HAS_EDGE: tl.constexpr,
    ROWS: tl.constexpr,
    VECTOR: tl.constexpr,
    THREADS: tl.constexpr,
    REVERSE: tl.constexpr,
) -> tl.tensor:
    """Write a step's sums, and return the next carry. With `HAS_EDGE`, a row may start or end in a vector."""
    HELD: tl.constexpr = len(step.blocks)
    blocks, vectors = (), ()  # type: tuple[tl.tensor, ...], tuple[tl.tensor, ...]
    totals = ()  # type: tuple[tl.tensor, ...]
    for held in tl.static_range(HELD):
        block, column = step.blocks[held], step.columns[held]
        if segment is not None and held == 0:
            # It is never negative. Unless it is needed here, ptxas loads it only once the data is in.
            block = tl.where(segment.launches < 0, 0.0, block)
        blocks += (_own(step, column, block, HAS_EDGE),)
        vectors += (_vector_totals(blocks[held], VECTOR),)
        # Summed anew, the smallest tile fits in 32 registers. With more, 4096 rows would not be one wave.
        terms = blocks[held] if HELD == 2 and THREADS == 64 else vectors[held]
        totals += (tl.sum(terms, 1, keep_dims=True),)
    total = totals[0]
    for held in tl.static_range(1, HELD):
        total += totals[held]

    before = carry
    if ROWS == 1:
        by_chunk, total = total, tl.sum(tl.sum(total, 0))
        if segment is not None:
            publish(segment, segment.place, total)
        before += _sum_above(by_chunk)
    starts = ()  # type: tuple[tl.tensor, ...]
    for held in tl.static_range(HELD):
        starts += (_before_vectors(vectors[held]) + before,)
        if segment is None:
            _write(step, step.columns[held], blocks[held], starts[held], HAS_EDGE, VECTOR, REVERSE)
        before += totals[held]
    if segment is not None:
        # Read again, from L1: kept in fp32, the blocks would leave registers for fewer programs.
        again = _load(step.x, step.columns, step.high, VECTOR)
        # Only now, so that the other segments' totals have been on their way during the scan.
        earlier = look_back(segment, total, THREADS)
        for held in tl.static_range(HELD):
            block = _own(step, step.columns[held], again[held], HAS_EDGE)
            _write(step, step.columns[held], block, starts[held] + earlier, HAS_EDGE, VECTOR, REVERSE)
    return carry + total


@triton.jit
def _write(
    step: _Step,
    column: tl.tensor,
    block: tl.tensor,
    starts: tl.tensor,
    HAS_EDGE: tl.constexpr,
    VECTOR: tl.constexpr,
    REVERSE: tl.constexpr,
) -> None:
    sums = _before_elements(block, starts, VECTOR, REVERSE) + block
    whole = column < step.high // VECTOR * VECTOR
    if HAS_EDGE:
        whole &= column >= tl.cdiv(step.low, VECTOR) * VECTOR
        tl.store(step.out + column, sums, (step.low <= column) & (column < step.high) & ~whole)
    tl.store(step.out + column, sums, whole)


@triton.jit
def _sum_above(column: tl.tensor) -> tl.tensor:
    """The exclusive scan of a column. Triton's own scan fails on this layout."""
    down, across = tl.arange(0, column.shape[0])[:, None], tl.arange(0, column.shape[0])[None, :]
    as_row = tl.sum(tl.where(down < across, column, 0.0), 0, keep_dims=True)
    return tl.sum(tl.where(down == across, as_row, 0.0), 1, keep_dims=True)


@triton.jit
def _vector_totals(values: tl.tensor, VECTOR: tl.constexpr) -> tl.tensor:
    """Neighbours are paired until each vector is one total."""
    if VECTOR == 1:
        totals = values
    else:
        left, right = values.reshape(values.shape[0], values.shape[1] // 2, 2).split()
        totals = _vector_totals(left + right, VECTOR // 2)
    return totals


@triton.jit
def _before_vectors(totals: tl.tensor) -> tl.tensor:
    # Scanning (exclusive, inclusive) pairs avoids a subtraction, which would lose digits and infinities.
    before, _ = tl.associative_scan((tl.zeros_like(totals), totals), 1, _concatenate)
    return before


@triton.jit
def _before_elements(
    values: tl.tensor, starts: tl.tensor, VECTOR: tl.constexpr, REVERSE: tl.constexpr
) -> tl.tensor:
    """The sum before each element, from that before each vector. The pairing is undone."""
    if VECTOR == 1:
        before = starts
    else:
        left, right = values.reshape(values.shape[0], values.shape[1] // 2, 2).split()
        pairs = _before_elements(left + right, starts, VECTOR // 2, REVERSE)
        both = tl.join(pairs + right, pairs) if REVERSE else tl.join(pairs, pairs + left)
        before = both.reshape(values.shape)
    return before


@triton.jit
def _concatenate(
    first_exclusive: tl.tensor, first_total: tl.tensor, second_exclusive: tl.tensor, second_total: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    return first_total + second_exclusive, first_total + second_total
