"""0.5 C + 1.2 A B: our fusion, torch's, and separate operations."""

from importlib import import_module
from random import Random
from typing import Any

import torch

from nightbench import Benchmark, Requires

from .. import _draws

_kernels = import_module("..", __package__)  # Its functions import Triton when they are first used.
_BETA, _ALPHA = 0.5, 1.2
_DTYPES = {"fp16": torch.float16, "fp32": torch.float32}

if _ON_GPU := torch.cuda.is_available():
    _DTYPE, _SIZES = "fp16", (512, 1024, 2048)
    _RTOL = 2 * torch.finfo(torch.float16).eps  # Separate operations round to fp16 three times, not once.
else:
    _DTYPE, _SIZES = "fp32", (64, 128, 256)
    _RTOL = (
        64 * torch.finfo(torch.float32).eps
    )  # The sum is no wider than the output: each of K steps rounds.

bench = Benchmark(
    "addmm",
    configs=[{"dtype": _DTYPE, "m": size, "n": size, "k": size} for size in _SIZES],
    label="{dtype}_{m}x{n}x{k}" if _ON_GPU else "cpu_{dtype}_{m}x{n}x{k}",
    suites={"smoke": lambda m: m == _SIZES[0]},
    rtol=_RTOL,
    views={"host_time": "torch-native"},
)

# Without a GPU our kernel is skipped, and the question becomes what torch's own fusion gains.
_register_native = bench.baseline if _ON_GPU else bench.candidate


@bench.draw
def draw(rng: Random) -> dict[str, Any]:
    sides = _draws.product(rng) if _ON_GPU else {side: _draws.size(rng, 1, max(_SIZES)) for side in "mnk"}
    return {"dtype": _DTYPE, **sides}


@bench.inputs
def inputs(dtype: str, m: int, n: int, k: int, device: str) -> tuple[torch.Tensor, ...]:
    return tuple(
        torch.randn(shape, dtype=_DTYPES[dtype], device=device) for shape in ((m, n), (m, k), (k, n))
    )


@bench.reference
def reference(c: torch.Tensor, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return separate(c.double(), a.double(), b.double())


@bench.flops
def flops(m: int, n: int, k: int) -> int:
    return 2 * m * n * k


@bench.bytes
def traffic(dtype: str, m: int, n: int, k: int) -> int:
    return _DTYPES[dtype].itemsize * (m * k + k * n + 2 * m * n)


@bench.candidate("triton", requires=Requires(module="triton", device="cuda", min_arch=80))
def ours(c: torch.Tensor, a: torch.Tensor, b: torch.Tensor) -> object:
    return _kernels.fused_addmm(c, a, b, beta=_BETA, alpha=_ALPHA)


@_register_native("torch-native")
def native(c: torch.Tensor, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return torch.addmm(c, a, b, beta=_BETA, alpha=_ALPHA)


@bench.baseline("torch-separate")
def separate(c: torch.Tensor, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return _BETA * c + _ALPHA * (a @ b)
