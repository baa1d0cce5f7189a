"""Square fp16 and bf16 products C = A B^T, against cuBLAS."""

from importlib import import_module
from random import Random
from typing import Any

import torch

from nightbench import Benchmark, Requires

from .. import _draws

_kernels = import_module("..", __package__)  # Its functions import Triton when they are first used.
_DTYPES = {"fp16": torch.float16, "bf16": torch.bfloat16}
_SIZES = (1024, 2048, 4096, 8192, 16384)

bench = Benchmark(
    "fp16_bf16_gemm",
    configs=[{"dtype": dtype, "m": size, "n": size, "k": size} for dtype in _DTYPES for size in _SIZES],
    label="{dtype}_{m}x{n}x{k}",
    suites={"smoke": lambda m: m == 1024, "core": True},
    rtol=lambda dtype: torch.finfo(_DTYPES[dtype]).eps,
)


@bench.draw
def draw(rng: Random) -> dict[str, Any]:
    return {"dtype": rng.choice(list(_DTYPES)), **_draws.product(rng)}


@bench.inputs
def inputs(dtype: str, m: int, n: int, k: int, device: str) -> tuple[torch.Tensor, ...]:
    return tuple(torch.randn(rows, k, dtype=_DTYPES[dtype], device=device) for rows in (m, n))


@bench.reference
def reference(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    # fp64 is out of reach of the TF32 switches.
    return (a.double() @ b.double().T).float()


@bench.flops
def flops(m: int, n: int, k: int) -> int:
    return 2 * m * n * k


@bench.bytes
def traffic(m: int, n: int, k: int) -> int:
    return 2 * (m * k + n * k + m * n)


@bench.candidate("triton", requires=Requires(module="triton", device="cuda", min_arch=80))
def ours(a: torch.Tensor, b: torch.Tensor) -> object:
    return _kernels.matmul_nt(a, b)


@bench.baseline("torch-cublas", requires=Requires(device="cuda"))
def cublas(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return a @ b.T
