"""Attention with grouped KV heads, full and causal, against torch's back ends and FlashAttention.

A config has `s` queries and `t` keys, by default as many. A causal mask is aligned to the last key.
"""

import math
from importlib import import_module
from random import Random
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from nightbench import Benchmark, Requires, grid

from .. import _draws

_kernels = import_module("..", __package__)  # Its functions import Triton when they are first used.
_DTYPES = {"fp16": torch.float16, "bf16": torch.bfloat16}
_TENSOR_CORES = Requires(device="cuda", min_arch=80)
_Mask = torch.Tensor | None


def _eps(dtype: str) -> float:
    return torch.finfo(_DTYPES[dtype]).eps


def _weight_rounding(dtype: str, s: int, causal: bool, t: int | None = None) -> float:
    """Every kernel rounds its weights to 16 bits, so errors follow the size of a row, not of an element.

    Over t keys an output is about sqrt(e / t), and the worst of millions is off by about 1 eps of that.
    The first causal rows have few keys, and are off by a third of an eps of 1. Both bounds are tripled,
    since weights have a long tail and every night draws new inputs.
    """
    fewest_keys = (t or s) - (s - 1 if causal else 0)
    return _eps(dtype) * min(1, 3 * math.sqrt(math.e / fewest_keys))


def _label(
    dtype: str,
    batch: int,
    s: int,
    heads: int,
    kv_heads: int,
    head_dim: int,
    causal: bool,
    t: int | None = None,
) -> str:
    if t is None and (dtype, batch, head_dim) == ("fp16", 1, 128):
        name = f"s{s}_h{heads}kv{kv_heads}"
    else:
        name = f"{dtype}_b{batch}_s{s}_t{t or s}_h{heads}kv{kv_heads}_d{head_dim}"
    return f"{name}_causal" if causal else name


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
    label=_label,
    suites={"smoke": lambda s, kv_heads, causal: (s, kv_heads, causal) == (1024, 8, True), "core": True},
    # The output is rounded, and so is a weight that dominates its row.
    rtol=lambda dtype: 2 * _eps(dtype),
    atol=_weight_rounding,
)


@bench.draw
def draw(rng: Random) -> dict[str, Any]:
    """Prefill, a chunk of it over a cache, or decoding: one query, or a few that are speculated."""
    (heads, kv_heads), stage = (
        _draws.heads(rng),
        rng.choice(("prefill", "prefill", "chunk", "decode", "decode")),
    )
    if stage == "prefill":
        s = t = _draws.size(rng, 256, 16384)
        batch, causal = _draws.size(rng, 1, max(1, 32768 // s)), rng.random() < 0.75
    elif stage == "chunk":
        s = _draws.size(rng, 64, 2048)
        t, batch, causal = s + _draws.size(rng, 512, 32768), _draws.size(rng, 1, 4), True
    else:
        s, t = rng.choice((1, 1, 1, 4)), _draws.size(rng, 512, 65536)
        batch, causal = _draws.size(rng, 1, min(256, 2**18 // t)), s > 1
    sizes = {"batch": batch, "s": s, "t": t, "heads": heads, "kv_heads": kv_heads}
    return {
        "dtype": rng.choice(list(_DTYPES)),
        **sizes,
        "head_dim": rng.choice((64, 128, 128, 128)),
        "causal": causal,
    }


@bench.inputs
def inputs(
    dtype: str,
    batch: int,
    s: int,
    heads: int,
    kv_heads: int,
    head_dim: int,
    device: str,
    t: int | None = None,
) -> tuple[torch.Tensor, ...]:
    return tuple(
        torch.randn(batch, length, count, head_dim, dtype=_DTYPES[dtype], device=device)
        for length, count in ((s, heads), (t or s, kv_heads), (t or s, kv_heads))
    )


def _with_mask(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, *, causal: bool) -> tuple[_Mask, ...]:
    """SDPA's own causal mask is aligned to the first key, so with fewer queries it needs one in memory."""
    s, t = q.shape[1], k.shape[1]
    if not causal or s == t:
        return q, k, v, None
    return q, k, v, q.new_full((s, t + -t % 16), -math.inf).triu_(t - s + 1)[:, :t]


def _sdpa(backend: SDPBackend, *operands: Any, causal: bool) -> torch.Tensor:
    *tensors, mask = operands
    q, k, v = (x.transpose(1, 2) for x in tensors)
    with sdpa_kernel(backend):
        out = scaled_dot_product_attention(q, k, v, mask, is_causal=causal and mask is None, enable_gqa=True)
    return out.transpose(1, 2)


@bench.reference
def reference(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, *, causal: bool) -> torch.Tensor:
    # This back end is no baseline, stores no scores, and keeps fp32 accuracy whatever the TF32 switches say.
    backend = SDPBackend.EFFICIENT_ATTENTION if q.is_cuda else SDPBackend.MATH
    groups = q.float().unflatten(2, (k.shape[2], -1))
    _, *others = _with_mask(groups, k.float(), v.float(), causal=causal)
    # It takes no groups. One head of each at a time needs no copies of the keys.
    results = [_sdpa(backend, heads, *others, causal=causal) for heads in groups.unbind(3)]
    return torch.stack(results, 3).flatten(2, 3)


@bench.flops
def flops(batch: int, s: int, heads: int, head_dim: int, causal: bool, t: int | None = None) -> int:
    return batch * heads * head_dim * s * (4 * (t or s) - (2 * s if causal else 0))


@bench.bytes
def traffic(batch: int, s: int, heads: int, kv_heads: int, head_dim: int, t: int | None = None) -> int:
    return 2 * 2 * batch * (heads * s + kv_heads * (t or s)) * head_dim


@bench.candidate(
    "triton",
    requires=Requires(module="triton", device="cuda", min_arch=80),
    path=lambda q, k, v, *, causal: import_module("._kernel", __package__).code_path(q, k, causal),
)
def ours(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, *, causal: bool) -> object:
    return _kernels.flash_attention(q, k, v, causal=causal and "bottom_right")


@bench.baseline("torch-cudnn", requires=_TENSOR_CORES, prepare=_with_mask)
def cudnn(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, mask: _Mask, *, causal: bool) -> torch.Tensor:
    return _sdpa(SDPBackend.CUDNN_ATTENTION, q, k, v, mask, causal=causal)


@bench.baseline("torch-flash", requires=_TENSOR_CORES)
def flash(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, *, causal: bool) -> torch.Tensor:
    if not causal or q.shape[1] == k.shape[1]:
        return _sdpa(SDPBackend.FLASH_ATTENTION, q, k, v, None, causal=causal)
    # The operator behind SDPA, which aligns its mask to the last key. SDPA refuses it such a mask.
    heads_first = (x.transpose(1, 2) for x in (q, k, v))
    out: torch.Tensor = torch.ops.aten._scaled_dot_product_flash_attention(*heads_first, is_causal=causal)[0]
    return out.transpose(1, 2)


@bench.baseline(
    "flashattn3",
    requires=Requires(module="flash_attn_interface", device="cuda", min_arch=80, max_arch=90),
    note="FlashAttention-3: flash_attn_func with num_splits=0, which lets it choose how to split the keys",
)
def flashattn3(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, *, causal: bool) -> object:
    return import_module("flash_attn_interface").flash_attn_func(q, k, v, causal=causal, num_splits=0)


@bench.baseline(
    "flashattn",
    requires=Requires(module="flash_attn.cute", device="cuda", min_arch=80),
    note="FlashAttention-4: flash_attn.cute.flash_attn_func with its default options",
)
def flashattn(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, *, causal: bool) -> Any:
    out, _ = import_module("flash_attn.cute").flash_attn_func(q, k, v, causal=causal)
    return out
