"""Square NVFP4 products C = A B^T, against decoding for cuBLAS, and against FlashInfer on Blackwell."""

from importlib import import_module
from random import Random
from typing import Any

import torch

from nightbench import Benchmark, Requires

from .. import _draws, _e2m1
from ._format import BLOCK, in_128x4_layout, quantise

_kernels = import_module("..", __package__)  # Its functions import Triton when they are first used.

bench = Benchmark(
    "nvfp4_gemm",
    configs=[{"m": size, "n": size, "k": size} for size in (1024, 2048, 4096, 8192, 16384)],
    label="{m}x{n}x{k}",
    suites={"smoke": lambda m: m == 1024, "core": True},
    # Every product is exact, so this is one unit in the last place: half for the final rounding, and half for
    # the second one that cuBLAS makes where it splits K.
    rtol=torch.finfo(torch.bfloat16).eps,
)


@bench.draw
def draw(rng: Random) -> dict[str, Any]:
    return _draws.product(rng, multiples=(1, 16, 64))


@bench.inputs
def inputs(m: int, n: int, k: int, device: str) -> tuple[torch.Tensor, ...]:
    a, a_scales, a_gain = quantise(torch.randn(m, k, device=device))
    b, b_scales, b_gain = quantise(torch.randn(n, k, device=device))
    return a, a_scales, b, b_scales, 1 / (a_gain * b_gain)


def _dequantised(packed: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    blocks: torch.Tensor = _e2m1.decode(packed).unflatten(1, (-1, BLOCK))
    return (blocks * scales.float()[..., None]).flatten(1)


@bench.reference
def reference(
    a: torch.Tensor, a_scales: torch.Tensor, b: torch.Tensor, b_scales: torch.Tensor, alpha: torch.Tensor
) -> torch.Tensor:
    # fp64 is out of reach of the TF32 switches.
    return (_dequantised(a, a_scales).double() @ _dequantised(b, b_scales).double().T).mul_(alpha).float()


@bench.flops
def flops(m: int, n: int, k: int) -> int:
    return 2 * m * n * k


@bench.bytes
def traffic(m: int, n: int, k: int) -> int:
    return (m + n) * (k // 2 + k // BLOCK) + 2 * m * n


def _our_path(a: torch.Tensor, a_scales: torch.Tensor, b: torch.Tensor, *_: torch.Tensor) -> str:
    from ._kernel import code_path

    return code_path(a, b)


@bench.candidate("triton", requires=Requires(module="triton", device="cuda", min_arch=80), path=_our_path)
def ours(*operands: torch.Tensor) -> object:
    return _kernels.matmul_nvfp4(*operands)


def _with_alpha_on_the_host(*operands: torch.Tensor) -> tuple[object, ...]:
    """cuBLAS then applies it for nothing, as the other kernels do."""
    return *operands[:4], operands[4].item()


@bench.baseline(
    "torch-cublas",
    requires=Requires(module="triton", device="cuda", min_arch=80),
    prepare=_with_alpha_on_the_host,
    path="emulated: decode, then a bf16 product",
)
def cublas(
    a: torch.Tensor, a_scales: torch.Tensor, b: torch.Tensor, b_scales: torch.Tensor, alpha: float
) -> torch.Tensor:
    from ._baseline import to_bf16

    left, right = to_bf16(a, a_scales), to_bf16(b, b_scales)
    return left.new_empty(len(a), len(b)).addmm_(left, right.T, beta=0, alpha=alpha)


def _tuned_for_flashinfer(
    a: torch.Tensor, a_scales: torch.Tensor, b: torch.Tensor, b_scales: torch.Tensor, alpha: torch.Tensor
) -> tuple[torch.Tensor, ...]:
    arguments = a, b.T, in_128x4_layout(a_scales), in_128x4_layout(b_scales).T, alpha
    with import_module("flashinfer").autotune(True):  # It searches once for each shape.
        flashinfer(*arguments)
    return arguments


@bench.baseline(
    "flashinfer",
    requires=Requires(module="flashinfer", device="cuda", min_arch=100),
    prepare=_tuned_for_flashinfer,
    path="native",
    note="mm_fp4 with backend='cutlass', autotuned; scales are put in the 128x4 layout before timing",
)
def flashinfer(*arguments: torch.Tensor) -> object:
    return import_module("flashinfer").mm_fp4(*arguments, out_dtype=torch.bfloat16, backend="cutlass")
