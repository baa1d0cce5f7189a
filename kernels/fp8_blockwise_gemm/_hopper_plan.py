"""How the two Gluon kernels are launched."""

from collections.abc import Callable

import torch

from .._gemm.operands import empty_aligned, tiled
from .._gemm.tiles import Tile, choose_programs
from .._gpu import Gpu
from .._hopper.operands import swizzled
from .._launch import Launch
from . import _hopper, _hopper_small
from ._format import BLOCK

# Longer sums are limited by power, and lose nothing when the last wave is evened out over fewer programs.
_FEW_STEPS = 12


def plan_gluon(gpu: Gpu, device: torch.device, tile: Tile, *sizes: int) -> Callable[..., torch.Tensor]:
    m, n, steps, *_ = sizes
    is_small, tiles = tile.n <= BLOCK, tile.count(m, n)
    if is_small:
        kernel, programs = _hopper_small.multiply, tiles
    elif steps <= _FEW_STEPS:
        kernel, programs = _hopper.multiply, min(tiles, gpu.multiprocessors)
    else:
        kernel, programs = _hopper.multiply, choose_programs(gpu, tiles)
    launch = Launch(kernel, device, programs, *sizes, tile.stages, num_warps=tile.warps)

    def run(a: torch.Tensor, a_scales: torch.Tensor, b: torch.Tensor, b_scales: torch.Tensor) -> torch.Tensor:
        out, left = empty_aligned(a, m, n, torch.bfloat16), swizzled(tiled(a, tile.m, BLOCK))
        if is_small:
            launch(left, a_scales, swizzled(tiled(b, tile.n, BLOCK)), b_scales, out)
        else:
            first, rest = swizzled(tiled(b, BLOCK, BLOCK)), tile.n - BLOCK
            second = swizzled(tiled(first.base, rest, BLOCK))  # If `b` had to be copied, this is the copy.
            launch(left, a_scales, first, second, b_scales, swizzled(tiled(out, 64, rest)))
        return out.contiguous()

    return run
