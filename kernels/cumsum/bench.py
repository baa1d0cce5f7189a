"""Inclusive scans of bf16 rows in both directions and their gradients, against eager and compiled torch."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from random import Random
from typing import Any

import torch

from nightbench import Benchmark, Requires, grid

from .. import _draws

_kernels = import_module("..", __package__)  # Its functions import Triton when they are first used.

bench = Benchmark(
    "cumsum",
    configs=grid(rows=[4096], n=[1024, 2048, 4096, 8192, 16384, 32768], reverse=[False, True]),
    label=lambda rows, n, reverse: f"{rows}x{n}{'_reverse' if reverse else ''}",
    modes=("fwd", "bwd"),
    suites={"smoke": lambda n, reverse: n == 1024 and not reverse},
    rtol=torch.finfo(torch.bfloat16).eps,
    # The default grows with the sums, and would let a lost element pass. This covers fp32 rounding alone.
    atol=0.01,
    views={"sweep": "n"},
)


@bench.draw
def draw(rng: Random) -> dict[str, Any]:
    """Sampling over a vocabulary, or any cut of 2 to 256 MiB into rows."""
    if rng.random() < 0.25:
        rows, n = _draws.size(rng, 1, 1024), rng.choice(_draws.VOCABULARIES)
    else:
        n = _draws.size(rng, 64, 2**24)
        rows = max(1, _draws.size(rng, 2**20, 2**27) // n)
    return {"rows": rows, "n": n, "reverse": rng.random() < 0.5}


@bench.inputs
def inputs(rows: int, n: int, device: str, dtype: torch.dtype = torch.bfloat16) -> tuple[torch.Tensor]:
    return (torch.randn(rows, n, dtype=dtype, device=device),)


def _scan(x: torch.Tensor, reverse: bool) -> torch.Tensor:
    return x.flip(-1).cumsum(-1).flip(-1) if reverse else x.cumsum(-1)


@bench.reference
def reference(x: torch.Tensor, *, reverse: bool) -> torch.Tensor:
    return _scan(x.double(), reverse).float()


@bench.bytes
def traffic(rows: int, n: int) -> int:
    return 2 * 2 * rows * n


@bench.candidate("triton", requires=Requires(module="triton", device="cuda", min_arch=80))
def ours(x: torch.Tensor, *, reverse: bool) -> object:
    return _kernels.row_cumsum(x, reverse=reverse)


@bench.baseline("torch-eager")
def eager(x: torch.Tensor, *, reverse: bool) -> torch.Tensor:
    return _scan(x.float(), reverse).to(x.dtype)


@cache
def _compiled() -> Callable[..., torch.Tensor]:
    # On first use: importing the compiler takes seconds, and every run loads this file.
    return torch.compile(eager, dynamic=False)


@bench.baseline("torch-compile", requires=Requires(module="triton", device="cuda"))
def compiled(x: torch.Tensor, *, reverse: bool) -> torch.Tensor:
    return _compiled()(x, reverse=reverse)


@bench.yardstick("elementwise", note="negates the same tensor: one read and one write")
def elementwise(x: torch.Tensor) -> torch.Tensor:
    return -x
