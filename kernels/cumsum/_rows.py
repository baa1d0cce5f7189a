"""Where rows start in a tile. Places count in the order of the scan, so in reverse from the right.

A remainder is taken by multiplying: the fraction of `place / length`, in fixed point, times the length. A
division would be dozens of instructions, and the compiler puts them after the wait for the data.
"""

from typing import NamedTuple

import triton
import triton.language as tl


class Rows(NamedTuple):
    """A row starts wherever a tile's place plus `offset` is a multiple of `period`."""

    offset: tl.tensor
    period: tl.tensor  # a row's length, or for a longer row just more than a tile's
    inverse: tl.tensor


def row_settings(columns: int, tile_size: int, first_place: int) -> tuple[int, ...]:
    """The arguments of `locate` that follow the tile's number. The first tile is at `first_place`."""
    period = min(columns, tile_size + 2)
    stride, phase = (_fraction(place, columns, 64) for place in (tile_size, first_place))
    return columns, stride, phase, period, _fraction(1, period, 32)


def _fraction(numerator: int, denominator: int, bits: int) -> int:
    """Rounded up, and as a signed integer. Its error stays below one place wherever it is used."""
    half = 1 << bits - 1
    return (-(-(numerator << bits) // denominator) + half) % (2 * half) - half


@triton.jit
def locate(
    tile: tl.tensor,
    columns: tl.tensor,
    stride: tl.tensor,
    phase: tl.tensor,
    period: tl.tensor,
    inverse: tl.tensor,
    TILE: tl.constexpr,
) -> tuple[tl.tensor, Rows]:
    """The column of a tile's first element, and the tile's rows."""
    fraction = (tile.to(tl.int64) * stride + phase).to(tl.uint64)
    column = tl.umulhi(fraction, columns.to(tl.uint64)).to(columns.dtype)
    first_start = tl.minimum(tl.where(column > 0, columns - column, 0), TILE + 1).to(tl.int32)
    return column, Rows(period - first_start, period, inverse)


@triton.jit
def behind(rows: Rows, place: tl.tensor, PERIOD: tl.constexpr, SPAN: tl.constexpr) -> tl.tensor:
    """How many of its row come before a place from -1 to `SPAN`, or more than `place` if not all are there.

    `PERIOD` is 0, or a power of two that is known to be the period, with no offset. Beyond `SPAN`, it says
    that no row starts.
    """
    if PERIOD > SPAN:
        count = place + 1
    elif PERIOD > 0:
        count = place & PERIOD - 1
    else:
        fraction = ((rows.offset + place) * rows.inverse).to(tl.uint32)
        count = tl.umulhi(fraction, rows.period.to(tl.uint32)).to(tl.int32)
    return count
