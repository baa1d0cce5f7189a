"""Blockwise FP8 products C = A B^T in the shapes of DeepSeek-V3, against cuBLAS and DeepGEMM."""

from importlib import import_module
from math import ceil
from random import Random
from typing import Any

import torch

from nightbench import Benchmark, Requires, Skip

from .. import _draws
from ._format import BLOCK, quantise, spread

_kernels = import_module("..", __package__)  # Its functions import Triton when they are first used.
_LAYERS = ((2112, 7168), (576, 7168), (24576, 1536), (32768, 512), (7168, 16384), (4096, 7168), (7168, 2048))

bench = Benchmark(
    "fp8_blockwise_gemm",
    configs=[
        {"group": "smoke", "m": 1024, "n": 1024, "k": 1024},
        *({"group": "deepgemm", "m": 4096, "n": n, "k": k} for n, k in _LAYERS),
        {"group": "stress", "m": 8192, "n": 7168, "k": 4096},
    ],
    label=lambda group, m, n, k: f"smoke_{m}x{n}x{k}" if group == "smoke" else f"{group}_m{m}_n{n}_k{k}",
    suites={"smoke": lambda group: group == "smoke", "core": True},
    # One unit in the last place: half for the final rounding, and half for Hopper's FP8 tensor cores, which
    # keep about 14 bits while they sum a block.
    rtol=torch.finfo(torch.bfloat16).eps,
)


def _operand(rows: int, k: int, height: int, device: str) -> tuple[torch.Tensor, torch.Tensor]:
    # Among blocks of one magnitude, a scale from the wrong block would be nearly right.
    magnitudes = torch.empty(ceil(rows / height), ceil(k / BLOCK), device=device).uniform_(-1, 1).exp2()
    return quantise(torch.randn(rows, k, device=device) * spread(magnitudes, height, (rows, k)), height)


@bench.draw
def draw(rng: Random) -> dict[str, Any]:
    # cuBLAS takes blockwise scales only for these multiples.
    return {"group": "drawn", **_draws.product(rng, multiples=(4, 16, 512))}


@bench.inputs
def inputs(m: int, n: int, k: int, device: str) -> tuple[torch.Tensor, ...]:
    return *_operand(m, k, 1, device), *_operand(n, k, BLOCK, device)


@bench.reference
def reference(
    a: torch.Tensor, a_scales: torch.Tensor, b: torch.Tensor, b_scales: torch.Tensor
) -> torch.Tensor:
    # fp64 is out of reach of the TF32 switches.
    left, right = a.double() * spread(a_scales, 1, a.shape), b.double() * spread(b_scales, BLOCK, b.shape)
    return (left @ right.T).float()


@bench.flops
def flops(m: int, n: int, k: int) -> int:
    return 2 * m * n * k


@bench.bytes
def traffic(m: int, n: int, k: int) -> int:
    return (m + n) * k + 4 * (m + ceil(n / BLOCK)) * ceil(k / BLOCK) + 2 * m * n


def _with_column_major_a_scales(
    a: torch.Tensor, a_scales: torch.Tensor, b: torch.Tensor, b_scales: torch.Tensor
) -> tuple[torch.Tensor, ...]:
    return a, a_scales.T.contiguous().T, b, b_scales


@bench.candidate(
    "triton",
    requires=Requires(module="triton", device="cuda", min_arch=89),
    prepare=_with_column_major_a_scales,
    path=lambda a, *_: import_module("._kernel", __package__).code_path(a),
    note="A's scales are made column-major before timing, as for the baselines",
)
def ours(*operands: torch.Tensor) -> object:
    return _kernels.matmul_fp8_blockwise(*operands)


# torch offers blockwise scaling on Hopper alone.
@bench.baseline(
    "torch-cublas",
    requires=Requires(device="cuda", min_arch=90, max_arch=90),
    prepare=_with_column_major_a_scales,
)
def cublas(a: torch.Tensor, a_scales: torch.Tensor, b: torch.Tensor, b_scales: torch.Tensor) -> torch.Tensor:
    try:
        return torch._scaled_mm(a, b.T, a_scales, b_scales.T, out_dtype=torch.bfloat16)
    except RuntimeError as error:
        if "DeepSeek" in str(error):  # torch's name for these scales, which need cuBLAS 12.9
            raise Skip("this cuBLAS has no blockwise scaling") from None
        raise


def _for_deepgemm(
    a: torch.Tensor, a_scales: torch.Tensor, b: torch.Tensor, b_scales: torch.Tensor
) -> tuple[torch.Tensor, ...]:
    return a, import_module("deep_gemm").get_mn_major_tma_aligned_tensor(a_scales), b, b_scales


# On Blackwell it keeps only the exponent of each scale, which is another computation.
@bench.baseline(
    "deepgemm",
    requires=Requires(module="deep_gemm", device="cuda", min_arch=90, max_arch=90),
    prepare=_for_deepgemm,
    note="fp8_gemm_nt with its defaults; get_mn_major_tma_aligned_tensor lays out A's scales before timing",
)
def deepgemm(
    a: torch.Tensor, a_scales: torch.Tensor, b: torch.Tensor, b_scales: torch.Tensor
) -> torch.Tensor:
    out = a.new_empty((len(a), len(b)), dtype=torch.bfloat16)
    import_module("deep_gemm").fp8_gemm_nt((a, a_scales), (b, b_scales), out)
    return out
