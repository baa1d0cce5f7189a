"""How the three Gluon kernels are launched."""

import torch

from .._gemm.schedule import Schedule
from .._hopper.operands import in_parts, in_strips, in_tiles
from .._launch import Launch
from . import _hopper, _hopper_narrow, _hopper_small
from ._format import BLOCK


def plan_gluon(device: torch.device, schedule: Schedule, *sizes: int) -> Launch:
    tile = schedule.tile
    is_wide = tile.n > BLOCK

    def wrap(out: torch.Tensor, sums: object, *operands: torch.Tensor) -> tuple[object, ...]:
        a, a_scales, b, b_scales = operands
        parts = in_parts(b, tile) if is_wide else (in_tiles(b, tile.n, BLOCK),)
        results = (in_strips(out, tile, BLOCK if is_wide else 64), sums) if tile.specialised else (out,)
        return in_tiles(a, tile.m, BLOCK), a_scales, *parts, b_scales, *results

    if not tile.specialised:
        return Launch(_hopper_small.multiply, device, schedule.tiles, *sizes, tile.stages, wrap=wrap)
    _, _, blocks, *strides = sizes
    settings = (*strides, *schedule.jobs, tile.stages)
    if is_wide:
        return Launch(_hopper.multiply, device, schedule.programs, *settings, wrap=wrap)
    return Launch(
        _hopper_narrow.multiply,
        device,
        schedule.programs,
        blocks,
        *settings,
        tile.k // BLOCK,
        tile.swapped,
        wrap=wrap,
    )
