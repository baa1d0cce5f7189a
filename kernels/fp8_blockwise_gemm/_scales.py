"""Gluon device code: scales come to shared memory by `cp.async`, which follows any strides."""

from typing import NamedTuple

from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from .._hopper.sums import pinned

ONE_WARP = gl.constexpr(gl.BlockedLayout([1], [32], [1], [0]))
_PLAIN = gl.constexpr(gl.SwizzledSharedLayout(1, 1, 1, [0]))


class Scales(NamedTuple):
    pointer: gl.tensor
    rows: gl.tensor  # of the matrix that they scale
    down: gl.tensor
    along: gl.tensor


@gluon.jit
def make_scales(STAGES: gl.constexpr, COUNT: gl.constexpr) -> gl.shared_memory_descriptor:
    return gl.allocate_shared_memory(gl.float32, [STAGES, COUNT], _PLAIN)


@gluon.jit
def first_scales(scales: Scales, rows: gl.tensor, HEIGHT: gl.constexpr, block: gl.tensor) -> gl.tensor:
    """Pointers to the scales of `rows` in one block along K. The last row stands in for later ones."""
    down = (gl.minimum(rows, scales.rows - 1) // HEIGHT).to(gl.int64) * scales.down
    return scales.pointer + down + block.to(gl.int64) * scales.along


@gluon.jit
def first_a_scales(
    scales: Scales, top: gl.tensor, COUNT: gl.constexpr, block: gl.tensor, RUN: gl.constexpr
) -> tuple[gl.tensor, gl.tensor]:
    """`first_scales` for `COUNT` rows of A, and the step from block to block.

    A thread copies a `RUN` of neighbours at once. Each copy gets in the way of the groups that multiply.
    """
    rows = gl.arange(0, COUNT, gl.BlockedLayout([RUN], [32], [1], [0]))
    if RUN == 1:
        at, along = first_scales(scales, top + rows, 1, block), scales.along
    else:
        rows = gl.minimum(top + rows - rows % RUN, scales.rows - RUN) + rows % RUN
        along = scales.along // RUN * RUN
        at = scales.pointer + block.to(gl.int64) * along + gl.max_contiguous(gl.multiple_of(rows, RUN), RUN)
    return at, along


@gluon.jit
def add_scaled(totals: gl.tuple | None, product: gl.tuple, factors: gl.tuple) -> tuple[gl.tensor, ...]:
    """Piece by piece. Without `totals`, the sums start anew."""
    sums = ()  # type: tuple[gl.tensor, ...]
    for place in gl.static_range(len(product)):
        scaled = product[place] * factors[place]
        sums += (pinned(scaled if totals is None else totals[place] + scaled),)
    return sums
