"""How the three Gluon kernels are launched."""

import torch

from .._gemm.schedule import Schedule, inverse_of
from .._hopper.any_width import copying, in_pieces
from .._hopper.operands import in_strips, in_tiles
from .._launch import Launch
from . import _hopper, _hopper_narrow, _hopper_small
from ._format import BLOCK

_RUN = 4  # scales in 16 bytes


def plan_gluon(device: torch.device, schedule: Schedule, *sizes: int) -> Launch:
    tile = schedule.tile
    _, _, blocks, *strides = sizes

    def wrap_small(out: torch.Tensor, _: None, *operands: torch.Tensor) -> tuple[object, ...]:
        a, a_scales, b, b_scales = operands
        return in_tiles(a, tile.m, BLOCK), a_scales, in_tiles(b, tile.n, BLOCK), b_scales, out

    def wrap(out: torch.Tensor, sums: object, *operands: torch.Tensor) -> tuple[object, ...]:
        a, a_scales, b, b_scales = operands
        left, right = (b, a) if tile.swapped else (a, b)
        strips = in_strips(out, tile, BLOCK if len(tile.parts) > 1 else 64)
        return in_pieces(left), *[in_pieces(right)] * len(tile.parts), a_scales, b_scales, strips, sums

    if not tile.specialised:
        return Launch(_hopper_small.multiply, device, schedule.grid, *sizes, tile.stages, wrap=wrap_small)
    # Without splits, no second kernel has to know the order, and any one wave can go straight down.
    is_one_wave = schedule.splits == 1 and schedule.tiles <= schedule.programs
    inverse = inverse_of(schedule.grid[0]) if is_one_wave else schedule.inverse
    run = _choose_run(schedule, *strides[:2])
    if len(tile.parts) > 1:
        kernel, settings = (
            _hopper.multiply,
            (*strides, *schedule.jobs, inverse, run, tile.parts[1], tile.stages),
        )
    else:
        shape = (tile.height, tile.width, tile.k // BLOCK, tile.stages, tile.swapped)
        kernel, settings = (
            _hopper_narrow.multiply,
            (blocks, *strides, *schedule.jobs, inverse, run, *shape),
        )
    return Launch(
        kernel, device, schedule.programs, *settings, wrap=wrap, amend=copying(tile.height, *tile.parts)
    )


def _choose_run(schedule: Schedule, down: int, along: int) -> int:
    """How many of A's scales a thread copies at once. Tiles of 144 to 192 columns are slower with more."""
    if schedule.tile.swapped or BLOCK < schedule.tile.width < 2 * BLOCK:
        return 1
    return _RUN if down == 1 and along % _RUN == schedule.m % _RUN == 0 else 1
