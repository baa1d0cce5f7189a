"""Device code: a finished tile leaves by TMA in strips of columns, through a few blocks of shared memory."""

from typing import NamedTuple

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import fence_async_shared, tma

from .renamed import tma_store
from .ring import make_blocks
from .sums import sums_layout


class Output(NamedTuple):
    """One warp group's way to the result."""

    result: tma.tensor_descriptor
    staging: gl.shared_memory_descriptor


@gluon.jit
def make_output(result: tma.tensor_descriptor, BYTES: gl.constexpr = 16384) -> Output:
    """`BYTES` of shared memory hold the strips that are under way."""
    return Output(result, make_blocks(result, BYTES // result.block_type.nbytes))


@gluon.jit
def warm_up(out: Output) -> None:
    """A store past the result's edge writes nothing, but fetches the descriptor while there is time."""
    tma_store(out.result, [out.result.shape[0], 0], out.staging.index(out.staging.shape[0] - 1))


@gluon.jit
def strips_of(x: gl.tensor, WIDTH: gl.constexpr) -> tuple[gl.tensor, ...]:
    """From left to right. No data moves: a thread holds the same part of every strip."""
    if x.shape[1] > WIDTH:
        left, right = x.reshape(x.shape[0], 2, x.shape[1] // 2).permute(0, 2, 1).split()
        strips = strips_of(left, WIDTH) + strips_of(right, WIDTH)
    else:
        strips = (x,)
    return strips  # type: ignore[no-any-return]


@gluon.jit
def store_strips(
    x: gl.tensor,
    out: Output,
    stored: gl.tensor,
    row: gl.tensor,
    column: gl.tensor,
    SWAPPED: gl.constexpr = False,
) -> gl.tensor:
    """`stored` counts the strips that have gone through `out`. Return the new count.

    With `SWAPPED`, `x` and its corner are those of the result's transpose.
    The copies are still under way, so call `tma.store_wait(0)` before the program ends.
    """
    WIDTH: gl.constexpr = out.result.block_shape[0 if SWAPPED else 1]
    BLOCKS: gl.constexpr = out.staging.shape[0]
    strips = strips_of(x.to(out.result.dtype), WIDTH)
    for place in gl.static_range(len(strips)):
        stage, left = (stored + place) & (BLOCKS - 1), column + place * WIDTH
        tma.store_wait(BLOCKS - 1)
        out.staging.index(stage).store(strips[place].permute(1, 0) if SWAPPED else strips[place])
        fence_async_shared()
        tma_store(out.result, [left, row] if SWAPPED else [row, left], out.staging.index(stage))
    return stored + len(strips)


@gluon.jit
def store_pieces(
    pieces: gl.tuple,
    out: Output,
    stored: gl.tensor,
    row: gl.tensor,
    column: gl.tensor,
    SWAPPED: gl.constexpr = False,
) -> gl.tensor:
    """`store_strips` for pieces that lie side by side. The last strip moves left to end with them."""
    PIECE: gl.constexpr = pieces[0].shape[1]
    COUNT: gl.constexpr = out.result.block_shape[0 if SWAPPED else 1] // PIECE
    for first in gl.static_range(0, len(pieces), COUNT):
        strip = _joined(pieces, min(first, len(pieces) - COUNT), COUNT)
        strip = gl.convert_layout(strip, sums_layout(COUNT * PIECE, 16), assert_trivial=True)
        left = column + min(first, len(pieces) - COUNT) * PIECE
        stored = store_strips(strip, out, stored, row, left, SWAPPED)
    return stored


@gluon.jit
def _joined(pieces: gl.tuple, FIRST: gl.constexpr, COUNT: gl.constexpr) -> gl.tensor:
    """No data moves."""
    if COUNT == 1:
        strip = pieces[FIRST]
    else:
        halves = gl.join(_joined(pieces, FIRST, COUNT // 2), _joined(pieces, FIRST + COUNT // 2, COUNT // 2))
        strip = halves.permute(0, 2, 1).reshape(64, 2 * halves.shape[1])
    return strip


@gluon.jit
def store_split(
    parts: gl.tuple,
    sums: gl.tensor,
    split: gl.tensor,
    HEIGHT: gl.constexpr,
    SWAPPED: gl.constexpr,
    GROUP: gl.constexpr,
) -> None:
    """A group's rows of a tile, into matrix `split` of `sums`. A swapped one is turned back.

    All its parts but the last are equally wide.
    """
    FIRST: gl.constexpr = parts[0].shape[1]
    WIDTH: gl.constexpr = FIRST * (len(parts) - 1) + parts[len(parts) - 1].shape[1]
    for part in gl.static_range(len(parts)):
        x = parts[part]
        rows = 64 * GROUP + gl.arange(0, 64, gl.SliceLayout(1, x.type.layout))[:, None]
        columns = FIRST * part + gl.arange(0, x.shape[1], gl.SliceLayout(0, x.type.layout))[None, :]
        places = rows + columns * HEIGHT if SWAPPED else rows * WIDTH + columns
        gl.store(sums + split * (HEIGHT * WIDTH) + places, x)
