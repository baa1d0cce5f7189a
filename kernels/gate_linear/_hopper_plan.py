"""How the Gluon products are launched. Each takes the arguments of its portable counterpart."""

from collections.abc import Callable

import torch

from .._gemm.operands import tiled
from .._gemm.tiles import choose_band, choose_programs
from .._gpu import Gpu
from .._hopper.operands import swizzled
from .._launch import Launch
from ._hopper import project, project_back
from ._tiles import GLUON_GRADIENT, GLUON_GRADIENT_BAND, GLUON_PROJECTION


def plan_projection(gpu: Gpu, device: torch.device, m: int, n: int, k: int) -> Callable[..., None]:
    tile = GLUON_PROJECTION
    programs = choose_programs(gpu, tile.count(m, n))
    launch = Launch(project, device, programs, m, n, k, choose_band(k), tile.stages, num_warps=tile.warps)

    def run(
        gate: torch.Tensor,
        _: None,
        weight: torch.Tensor,
        bias: torch.Tensor | None,
        residual: torch.Tensor,
        out: torch.Tensor,
    ) -> None:
        launch(
            swizzled(tiled(gate, tile.m, tile.k)),
            swizzled(tiled(weight, tile.n, tile.k)),
            bias,
            swizzled(tiled(residual.view(m, n), tile.m, tile.k)),
            swizzled(tiled(out, tile.m // 2, tile.k)),
        )

    return run


def plan_gradient(
    gpu: Gpu, device: torch.device, m: int, n: int, k: int, activation: str
) -> Callable[..., None]:
    tile = GLUON_GRADIENT
    programs = choose_programs(gpu, tile.count(m, k))
    settings = (m, k, n, GLUON_GRADIENT_BAND, tile.stages, activation)
    launch = Launch(project_back, device, programs, *settings, num_warps=tile.warps)

    def run(d_out: torch.Tensor, weight: torch.Tensor, *inputs_and_gradients: torch.Tensor) -> None:
        left, right = tiled(d_out, tile.m, tile.k), tiled(weight, tile.k, tile.n)
        launch(swizzled(left), swizzled(right), *inputs_and_gradients)

    return run
