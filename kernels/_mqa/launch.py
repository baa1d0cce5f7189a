"""The grid and the trailing arguments that both formats' kernels take."""

from math import ceil
from typing import Any

from .._gpu import Gpu
from .._launch import Launch
from .problem import Problem
from .tiles import Tile, choose_parts


def logits_launch(kernel: Any, gpu: Gpu, tile: Tile, problem: Problem, *last: int, **options: Any) -> Launch:
    parts = choose_parts(gpu, tile, problem)
    programs = ceil(problem.queries / tile.queries) * parts
    sizes = (problem.queries, problem.keys, problem.width, int(problem.compressed), parts)
    shape = (problem.heads, tile.keys, tile.queries, tile.heads, tile.run)
    options |= {"num_warps": tile.warps, "num_stages": tile.stages}
    return Launch(kernel, problem.device, programs, *sizes, *shape, *last, **options)
