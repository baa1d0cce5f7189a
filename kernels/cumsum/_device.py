"""Device code: the scan of one tile. The tensor is one long run, whose sums begin anew with each row.

A thread has a few vectors, a warp a chunk of consecutive blocks, and a program a tile of consecutive chunks.
At each level, the total of a piece is that of its tail: its elements in the last row that it touches. The sum
before an element is then that of the totals as far back as its row reaches.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from ._look_back import Link, look_back, open_link, publish
from ._rows import Rows, behind, locate
from ._threads import from_lane, to_every_thread
from ._vectors import WORDS, first_block, load_blocks, running_sums, tail_total, unpack


class _Tile(NamedTuple):
    x: tl.tensor
    out: tl.tensor
    vectors: tl.tensor  # that exist
    blocks: tuple[tl.tensor, ...]
    rows: Rows
    earlier: tl.tensor  # elements of its first row that lie in other tiles


@triton.jit(
    do_not_specialize=["tiles", "last_vectors", "columns", "stride", "phase", "period", "inverse", "pause"]
)
def scan(
    x: tl.tensor,
    slots: tl.tensor | None,
    out: tl.tensor,
    tiles: tl.tensor,
    last_vectors: tl.tensor,
    columns: tl.tensor,
    stride: tl.int64,
    phase: tl.int64,
    period: tl.tensor,
    inverse: tl.tensor,
    pause: tl.tensor,
    WARPS: tl.constexpr,
    HELD: tl.constexpr,
    HALO: tl.constexpr,
    GROUPED: tl.constexpr,
    PERIOD: tl.constexpr,
    SPACING: tl.constexpr,
    REVERSE: tl.constexpr,
) -> None:
    """A row that began in an earlier tile is summed anew from `HALO` more blocks, or looked up in `slots`."""
    VECTOR: tl.constexpr = 128 // x.dtype.element_ty.primitive_bitwidth
    TILE: tl.constexpr = WARPS * HELD * 32 * VECTOR
    number = tl.program_id(0)
    link = None if slots is None else open_link(slots, number, tiles, pause)
    place = tiles - 1 - number if REVERSE else number
    origin, vectors = place.to(tl.int64) * TILE, tl.where(place == tiles - 1, last_vectors, TILE // VECTOR)
    blocks = load_blocks(x + origin, vectors, WARPS, HELD, REVERSE)
    column, rows = locate(number, columns, stride, phase, period, inverse, TILE)
    tile = _Tile(x + origin, out + origin, vectors, blocks, rows, tl.where(number > 0, column, 0))
    # Most tiles of a long row hold no start, and need none of the tests for one.
    if (slots is not None and PERIOD == 0) and columns - column >= TILE:
        _scan_tile(tile, link, HALO, GROUPED, 2 * TILE, 0, REVERSE)
    else:
        _scan_tile(tile, link, HALO, GROUPED, PERIOD, SPACING, REVERSE)


@triton.jit
def _scan_tile(
    tile: _Tile,
    link: Link | None,
    HALO: tl.constexpr,
    GROUPED: tl.constexpr,
    PERIOD: tl.constexpr,
    SPACING: tl.constexpr,
    REVERSE: tl.constexpr,
) -> None:
    DTYPE: tl.constexpr = tile.x.dtype.element_ty
    WARPS: tl.constexpr = tile.blocks[0].shape[0]
    HELD: tl.constexpr = len(tile.blocks)
    VECTOR: tl.constexpr = 128 // DTYPE.primitive_bitwidth
    BLOCK: tl.constexpr = 32 * VECTOR
    CHUNK: tl.constexpr = HELD * BLOCK
    TILE: tl.constexpr = WARPS * CHUNK
    UNBROKEN: tl.constexpr = PERIOD >= CHUNK  # No row starts within a chunk.
    warp, lane = tl.arange(0, WARPS)[:, None], tl.arange(0, 32)[None, :]
    blocks, rows = tile.blocks, tile.rows
    if HALO > 0:
        halo = _halo_totals(tile, HALO, SPACING, REVERSE)

    # For each vector: how far back the sum before it reaches, how far on the next row starts, and its total.
    reaches, untils, totals = (), (), ()  # type: tuple[tl.tensor, ...], tuple[tl.tensor, ...], tuple[tl.tensor, ...]
    tail, chunk_total = CHUNK - behind(rows, (warp + 1) * CHUNK, PERIOD, TILE), -0.0
    for held in tl.static_range(HELD):
        place = held * BLOCK + lane * VECTOR
        reach = place + 1 if UNBROKEN else behind(rows, warp * CHUNK + place - 1, PERIOD, TILE) + 1
        until = VECTOR if UNBROKEN else (rows.period if PERIOD == 0 else PERIOD) - reach
        total = tail_total(unpack(blocks[held], DTYPE, REVERSE), until, SPACING)
        if link is not None and held == 0:
            # It is never negative. Unless it is needed here, ptxas loads it only once the data is in.
            total = tl.where(link.launches < 0, 0.0, total)
        chunk_total += total if UNBROKEN else tl.where(place + VECTOR > tail, total, 0.0)
        reaches, untils, totals = reaches + (reach,), untils + (until,), totals + (total,)  # noqa: RUF005

    # The sum before each chunk.
    chunk, reach = tl.arange(0, WARPS)[:, None, None], behind(rows, warp * CHUNK, PERIOD, TILE)
    carry = tl.zeros((WARPS, 32), tl.float32)
    if HALO > 0:
        both = to_every_thread(tl.join(tl.sum(chunk_total, 1), halo).reshape(2 * WARPS), WARPS)
        which = tl.arange(0, 2 * WARPS)[:, None, None]
        chunk = tl.where(which % 2 == 0, which // 2, -1)  # The halo is the chunk before the first.
        carry = _sum_back(both, warp[None] - 1 - chunk, reach[None], CHUNK)
    elif PERIOD == 0 or PERIOD > CHUNK:
        chunk_totals = to_every_thread(tl.sum(chunk_total, 1), WARPS)
        if link is not None:
            tile_reach = behind(rows, TILE, PERIOD, TILE)
            tile_total = _sum_back(chunk_totals, WARPS - 1 - chunk, tile_reach, CHUNK)
            publish(link, link.number, tile_total)
        carry = _sum_back(chunk_totals, warp[None] - 1 - chunk, reach[None], CHUNK)

    befores = _sums_before(totals, reaches, untils, VECTOR, UNBROKEN)
    if link is not None:
        # The sign is always 0, but makes ptxas unpack the blocks anew. Kept in fp32, they would leave
        # registers for fewer programs.
        blocks = [block ^ link.launches >> 31 for block in blocks]  # type: ignore[assignment]
        # Only now, so that the other tiles' totals have been on their way during the scan.
        first = ((link.number.to(tl.int64) * TILE - tile.earlier) // TILE).to(tl.int32)
        others = look_back(link, first, tile_total, tile_reach > TILE, GROUPED)
        carry = tl.where(reach > warp * CHUNK, carry + others, carry)

    places = first_block(WARPS, HELD, VECTOR, REVERSE)
    for held in tl.static_range(HELD):
        before = tl.where(reaches[held] > held * BLOCK + lane * VECTOR, befores[held] + carry, befores[held])
        sums = running_sums(unpack(blocks[held], DTYPE, REVERSE), before, untils[held], SPACING, REVERSE)
        shift = (-held if REVERSE else held) * BLOCK
        tl.store(tile.out + places + shift, sums, places < tile.vectors * VECTOR - shift)


@triton.jit
def _sum_back(totals: tl.tensor, between: tl.tensor, reach: tl.tensor, CHUNK: tl.constexpr) -> tl.tensor:
    """The sum of those chunks' totals that end within `reach`, with `between` whole chunks after them."""
    return tl.sum(tl.where((between >= 0) & (reach > between * CHUNK), totals, 0.0), 0)


@triton.jit
def _sums_before(
    totals: tl.tuple, reaches: tl.tuple, untils: tl.tuple, VECTOR: tl.constexpr, UNBROKEN: tl.constexpr
) -> tuple[tl.tensor, ...]:
    """The sum before each vector, within its chunk. Nothing is subtracted, which would lose infinities."""
    HELD: tl.constexpr = len(totals)
    lane = tl.arange(0, 32)[None, :]
    sums = ()  # type: tuple[tl.tensor, ...]
    for held in tl.static_range(HELD):
        sums += (tl.where(lane > 0, from_lane(totals[held], lane - 1), 0.0),)
    for level in tl.static_range(5):  # All blocks take each step together, which hides the shuffles' latency.
        longer = ()  # type: tuple[tl.tensor, ...]
        for held in tl.static_range(HELD):
            reach = lane * VECTOR if UNBROKEN else tl.minimum(reaches[held], lane * VECTOR)
            more = sums[held] + from_lane(sums[held], lane - (1 << level))
            longer += (tl.where(reach > VECTOR << level, more, sums[held]),)
        sums = longer
    befores = (sums[0],)  # type: tuple[tl.tensor, ...]
    for held in tl.static_range(1, HELD):
        last = tl.where(untils[held - 1] >= VECTOR, befores[held - 1] + totals[held - 1], totals[held - 1])
        more = sums[held] + from_lane(last, lane | 31)
        befores += (tl.where(reaches[held] > lane * VECTOR, more, sums[held]),)
    return befores


@triton.jit
def _halo_totals(tile: _Tile, HALO: tl.constexpr, SPACING: tl.constexpr, REVERSE: tl.constexpr) -> tl.tensor:
    """Each warp's share of the sum before a tile. Another program reads the same elements, so L2 has them."""
    DTYPE: tl.constexpr = tile.x.dtype.element_ty
    WARPS: tl.constexpr = tile.blocks[0].shape[0]
    VECTOR: tl.constexpr = 128 // DTYPE.primitive_bitwidth
    warp, lane = tl.arange(0, WARPS)[:, None], tl.arange(0, 32)[None, :]
    words, word = tile.x.to(tl.pointer_type(tl.int32)), tl.arange(0, 32 * WORDS)[None, :]
    wanted, total = tl.cdiv(tile.earlier, VECTOR) * WORDS, -0.0
    for step in tl.static_range(HALO):
        nearer = (step * WARPS + warp) * 32  # vectors between this block and the tile
        if REVERSE:
            places = nearer * WORDS + word
            block = tl.load(words + WARPS * len(tile.blocks) * 32 * WORDS + places, places < wanted, other=0)
        else:
            places = word - (nearer + 32) * WORDS
            block = tl.load(words + places, places >= -wanted, other=0)
        until = (nearer + (lane + 1 if REVERSE else 32 - lane)) * VECTOR - tile.earlier
        total += tail_total(unpack(block, DTYPE, REVERSE), until, VECTOR if SPACING > 0 else 0)
    return tl.sum(total, 1)
