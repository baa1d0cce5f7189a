"""How the Gluon products are launched. Each takes the arguments of its portable counterpart."""

import torch

from .._gemm.schedule import Schedule
from .._gemm.tiles import choose_band, choose_programs
from .._gpu import Gpu
from .._hopper.operands import in_strips, in_tiles
from .._launch import Launch
from ._hopper import project, project_back
from ._tiles import GLUON_GRADIENT, GLUON_GRADIENT_BAND, GLUON_PROJECTION


def plan_projection(gpu: Gpu, device: torch.device, m: int, n: int, k: int) -> Launch:
    tile = GLUON_PROJECTION
    schedule = Schedule(gpu, m, n, k, tile)

    def wrap(
        gate: torch.Tensor,
        _: None,
        weight: torch.Tensor,
        bias: torch.Tensor | None,
        residual: torch.Tensor,
        out: torch.Tensor,
    ) -> tuple[object, ...]:
        return (
            in_tiles(gate, tile.m, tile.k),
            in_tiles(weight, tile.n, tile.k),
            bias,
            in_tiles(residual.view(m, n), tile.m, tile.k),
            in_strips(out.view(m, n), tile),
        )

    settings = (m, n, k, choose_band(k), tile.stages)
    return Launch(project, device, schedule.programs, *settings, wrap=wrap, num_warps=tile.warps)


def plan_gradient(gpu: Gpu, device: torch.device, m: int, n: int, k: int, activation: str) -> Launch:
    tile = GLUON_GRADIENT

    def wrap(d_out: torch.Tensor, weight: torch.Tensor, *others: torch.Tensor) -> tuple[object, ...]:
        return in_tiles(d_out.view(m, n), tile.m, tile.k), in_tiles(weight, tile.k, tile.n), *others

    programs = choose_programs(gpu, tile.count(m, k))
    settings = (m, k, n, GLUON_GRADIENT_BAND, tile.stages, activation)
    return Launch(project_back, device, programs, *settings, wrap=wrap, num_warps=tile.warps)
