"""Attention with grouped KV heads, full and causal, against torch's back ends and FlashAttention-4."""

import math
from importlib import import_module
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from nightbench import Benchmark, Requires, grid

_kernels = import_module("..", __package__)  # Its functions import Triton when they are first used.
_DTYPES = {"fp16": torch.float16, "bf16": torch.bfloat16}
_TENSOR_CORES = Requires(device="cuda", min_arch=80)


def _eps(dtype: str) -> float:
    return torch.finfo(_DTYPES[dtype]).eps


def _weight_rounding(dtype: str, s: int, causal: bool) -> float:
    """Every kernel rounds its weights to 16 bits, so errors follow the size of a row, not of an element.

    Over s keys an output is about sqrt(e / s), and the worst of millions is off by about 1 eps of that.
    The first causal rows have few keys, and are off by a third of an eps of 1. Both bounds are tripled,
    since weights have a long tail and every night draws new inputs.
    """
    return _eps(dtype) * (1 if causal else 3 * math.sqrt(math.e / s))


bench = Benchmark(
    "flash_attention4",
    configs=grid(
        dtype=["fp16"],
        batch=[1],
        s=[1024, 2048, 4096, 8192],
        heads=[32],
        kv_heads=[4, 8, 16, 32],
        head_dim=[128],
        causal=[False, True],
    ),
    label=lambda s, heads, kv_heads, causal: f"s{s}_h{heads}kv{kv_heads}{'_causal' if causal else ''}",
    suites={"smoke": lambda s, kv_heads, causal: (s, kv_heads, causal) == (1024, 8, True), "core": True},
    # The output is rounded, and so is a weight that dominates its row.
    rtol=lambda dtype: 2 * _eps(dtype),
    atol=_weight_rounding,
)


@bench.inputs
def inputs(
    dtype: str, batch: int, s: int, heads: int, kv_heads: int, head_dim: int, device: str
) -> tuple[torch.Tensor, ...]:
    return tuple(
        torch.randn(batch, s, count, head_dim, dtype=_DTYPES[dtype], device=device)
        for count in (heads, kv_heads, kv_heads)
    )


def _sdpa(backend: SDPBackend, *operands: torch.Tensor, causal: bool) -> torch.Tensor:
    q, k, v = (x.transpose(1, 2) for x in operands)
    with sdpa_kernel(backend):
        out = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=True)
    return out.transpose(1, 2)


@bench.reference
def reference(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, *, causal: bool) -> torch.Tensor:
    # This back end is no baseline, stores no scores, and keeps fp32 accuracy whatever the TF32 switches say.
    backend = SDPBackend.EFFICIENT_ATTENTION if q.is_cuda else SDPBackend.MATH
    k, v = (x.repeat_interleave(q.shape[2] // x.shape[2], dim=2) for x in (k, v))
    return _sdpa(backend, q.float(), k.float(), v.float(), causal=causal)


@bench.flops
def flops(batch: int, s: int, heads: int, head_dim: int, causal: bool) -> int:
    return (2 if causal else 4) * batch * heads * s * s * head_dim


@bench.bytes
def traffic(batch: int, s: int, heads: int, kv_heads: int, head_dim: int) -> int:
    return 2 * 2 * batch * (heads + kv_heads) * s * head_dim


@bench.candidate(
    "triton",
    requires=Requires(module="triton", device="cuda", min_arch=80),
    path=lambda q, k, v, *, causal: import_module("._kernel", __package__).code_path(q, causal),
)
def ours(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, *, causal: bool) -> object:
    return _kernels.flash_attention(q, k, v, causal=causal)


@bench.baseline("torch-cudnn", requires=_TENSOR_CORES)
def cudnn(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, *, causal: bool) -> torch.Tensor:
    return _sdpa(SDPBackend.CUDNN_ATTENTION, q, k, v, causal=causal)


@bench.baseline("torch-flash", requires=_TENSOR_CORES)
def flash(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, *, causal: bool) -> torch.Tensor:
    return _sdpa(SDPBackend.FLASH_ATTENTION, q, k, v, causal=causal)


@bench.baseline(
    "flashattn",
    requires=Requires(module="flash_attn.cute", device="cuda", min_arch=80),
    note="FlashAttention-4: flash_attn.cute.flash_attn_func with its default options",
)
def flashattn(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, *, causal: bool) -> Any:
    out, _ = import_module("flash_attn.cute").flash_attn_func(q, k, v, causal=causal)
    return out
