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


def plan_gluon(gpu: Gpu, device: torch.device, tile: Tile, *sizes: int) -> Callable[..., torch.Tensor]:
    m, n, *_ = sizes
    if tile.n > BLOCK:
        kernel, programs, parts = (
            _hopper.multiply,
            choose_programs(gpu, tile.count(m, n)),
            [BLOCK, tile.n - BLOCK],
        )
    else:
        kernel, programs, parts = _hopper_small.multiply, tile.count(m, n), [tile.n]
    launch = Launch(kernel, device, programs, *sizes, tile.stages, num_warps=tile.warps)

    def run(a: torch.Tensor, a_scales: torch.Tensor, b: torch.Tensor, b_scales: torch.Tensor) -> torch.Tensor:
        out = empty_aligned(a, m, n, torch.bfloat16)
        b = tiled(b, BLOCK, BLOCK).base  # If it must be copied, then once.
        rights = [swizzled(tiled(b, part, BLOCK)) for part in parts]
        left = swizzled(tiled(a, tile.m, BLOCK))
        launch(left, a_scales, *rights, b_scales, swizzled(tiled(out, 64, parts[-1])))
        return out.contiguous()

    return run
