"""Running sums along rows, at one cost in both directions.

Each thread owns vectors of 16 bytes. It scans them in its registers, and only their totals are scanned
across threads. In reverse, the vectors are dealt to the threads from the right, so nothing is ever flipped.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, cast

import torch
import triton
import triton.language as tl

from .._checks import FLOATS, WITH_BACKWARD, check_contiguous, check_operands
from .._gpu import describe
from .._launch import Launch
from ._tiles import SHORT_ROWS, choose_tile, has_short_rows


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
    if has_short_rows(rows, columns, dtype.itemsize, reverse):
        return _plan_short_rows(device, rows, columns)
    tile = choose_tile(gpu, rows, columns, dtype.itemsize)
    programs = triton.cdiv(rows, tile.rows) * tile.segments
    steps = triton.cdiv(columns, tile.block * tile.held * tile.segments)
    vector = 16 // dtype.itemsize
    walk = (columns, steps, math.gcd(columns, vector), tile.block, tile.segments, tile.stages)
    sum_segments = Launch(_sum_segments, device, programs, *walk, num_warps=tile.warps)
    scan = Launch(
        _scan, device, programs, rows, *walk, tile.held, tile.rows, vector, reverse, num_warps=tile.warps
    )

    def run(x: torch.Tensor) -> torch.Tensor:
        out, sums = torch.empty_like(x), None
        if tile.segments > 1:
            sums = x.new_empty((rows, tile.segments), dtype=torch.float32)
            sum_segments(x, sums)
        scan(x, sums, out)
        return out

    return run


def _plan_short_rows(device: torch.device, rows: int, columns: int) -> Callable[[torch.Tensor], torch.Tensor]:
    tile = SHORT_ROWS
    scan = Launch(
        _scan_short_rows, device, rows // tile.rows, tile.rows, columns, tile.block, num_warps=tile.warps
    )

    def run(x: torch.Tensor) -> torch.Tensor:
        out = torch.empty_like(x)
        scan(x, out)
        return out

    return run


@triton.jit
def _scan_short_rows(
    x: tl.tensor, out: tl.tensor, ROWS: tl.constexpr, COLUMNS: tl.constexpr, BLOCK: tl.constexpr
) -> None:
    """A block is one warp wide, so warps never wait for each other, and every load is in flight at once."""
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    first = row * COLUMNS + tl.arange(0, BLOCK)[None, :]
    blocks = (tl.load(x + first, eviction_policy="evict_first"),)
    for step in tl.static_range(1, COLUMNS // BLOCK):
        blocks += (tl.load(x + first + step * BLOCK, eviction_policy="evict_first"),)  # type: ignore[assignment]
    carry = tl.zeros((ROWS, 1), tl.float32)
    for step in tl.static_range(COLUMNS // BLOCK):
        values = blocks[step].to(tl.float32)
        tl.store(out + first + step * BLOCK, tl.cumsum(values, 1) + carry)
        carry += tl.sum(values, 1, keep_dims=True)


@triton.jit
def _scan(
    x: tl.tensor,
    sums: tl.tensor,
    out: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    steps: tl.tensor,
    COLUMNS_DIVISOR: tl.constexpr,
    BLOCK: tl.constexpr,
    SEGMENTS: tl.constexpr,
    STAGES: tl.constexpr,
    HELD: tl.constexpr,
    ROWS: tl.constexpr,
    VECTOR: tl.constexpr,
    REVERSE: tl.constexpr,
) -> None:
    columns = columns // COLUMNS_DIVISOR * COLUMNS_DIVISOR  # Shows the compiler how rows are aligned.
    program = tl.program_id(0).to(tl.int64)
    row = program // SEGMENTS * ROWS + tl.arange(0, ROWS)[:, None]
    segment = program % SEGMENTS
    place = tl.arange(0, BLOCK)[None, :]
    if REVERSE:
        place = (BLOCK // VECTOR - 1 - place // VECTOR) * VECTOR + place % VECTOR

    carry = tl.zeros((ROWS, 1), tl.float32)
    if SEGMENTS > 1:
        others = tl.arange(0, SEGMENTS)[None, :]
        earlier = others > segment if REVERSE else others < segment
        carry = tl.sum(tl.load(sums + row * SEGMENTS + others, earlier, other=0.0), 1, keep_dims=True)

    for step in tl.range(steps, num_stages=STAGES):
        first = (segment * steps + (steps - 1 - step if REVERSE else step)) * HELD * BLOCK + place
        blocks = ()  # type: tuple[tl.tensor, ...]
        for held in tl.static_range(HELD):
            column = first + (HELD - 1 - held if REVERSE else held) * BLOCK
            inside = (row < rows) & (column < columns)
            blocks += (tl.load(x + row * columns + column, inside, other=0.0),)
        for held in tl.static_range(HELD):
            column = first + (HELD - 1 - held if REVERSE else held) * BLOCK
            values = blocks[held].to(tl.float32)
            scanned = _sum_before(values, carry, VECTOR, REVERSE) + values
            tl.store(out + row * columns + column, scanned, (row < rows) & (column < columns))
            carry += tl.sum(values, 1, keep_dims=True)


@triton.jit
def _sum_before(
    values: tl.tensor, carry: tl.tensor, VECTOR: tl.constexpr, REVERSE: tl.constexpr
) -> tl.tensor:
    """The exclusive scan, starting from `carry`. Neighbours are paired until each vector is one total."""
    if VECTOR == 1:
        # Scanning (exclusive, inclusive) pairs avoids a subtraction, which would lose digits and infinities.
        before, _ = tl.associative_scan((tl.zeros_like(values), values), 1, _concatenate)
        before += carry
    else:
        left, right = values.reshape(values.shape[0], values.shape[1] // 2, 2).split()
        pairs = _sum_before(left + right, carry, VECTOR // 2, REVERSE)
        both = tl.join(pairs + right, pairs) if REVERSE else tl.join(pairs, pairs + left)
        before = both.reshape(values.shape)
    return before


@triton.jit
def _concatenate(
    first_exclusive: tl.tensor, first_total: tl.tensor, second_exclusive: tl.tensor, second_total: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    return first_total + second_exclusive, first_total + second_total


@triton.jit
def _sum_segments(
    x: tl.tensor,
    sums: tl.tensor,
    columns: tl.tensor,
    steps: tl.tensor,
    COLUMNS_DIVISOR: tl.constexpr,
    BLOCK: tl.constexpr,
    SEGMENTS: tl.constexpr,
    STAGES: tl.constexpr,
) -> None:
    """The first pass when rows are too few to fill the card: each segment's total, for the others' carry."""
    columns = columns // COLUMNS_DIVISOR * COLUMNS_DIVISOR
    program = tl.program_id(0).to(tl.int64)
    row, segment = program // SEGMENTS, program % SEGMENTS
    total = tl.zeros((BLOCK,), tl.float32)
    for step in tl.range(steps, num_stages=STAGES):
        column = (segment * steps + step) * BLOCK + tl.arange(0, BLOCK)
        total += tl.load(x + row * columns + column, column < columns, other=0.0)
    tl.store(sums + program, tl.sum(total))
