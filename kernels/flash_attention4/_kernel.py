"""`flash_attention`: what it takes."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Literal

import torch

from .._checks import HALVES, check_operands
from .._gpu import describe
from ._choose import choose_schedule
from ._plan import ALIGNMENT, plan_schedule
from ._schedule import Problem
from ._tiles import has_tma

_WIDEST_HEAD = 128
_LONGEST_AXIS = 2**30  # positions are 32-bit, and are rounded up to whole tiles
_LOG2_E = math.log2(math.e)
_Causal = bool | Literal["top_left", "bottom_right"]


def flash_attention(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, *, causal: _Causal = False, scale: float | None = None
) -> torch.Tensor:
    """`softmax(scale * q k^T) v` for each head, in fp16 or bf16. The result has the shape of `q`.

    `q` is [B, S, H, D], and `k` and `v` are [B, T, G, D]. Query head h reads KV head h // (H / G).
    With `causal=True`, S must equal T, and query i sees keys 0 to i. With fewer queries than keys, name the
    alignment: query i sees keys 0 to i with "top_left", and 0 to i + T - S with "bottom_right", as it does
    over a cache. `scale` defaults to 1 / sqrt(D).
    """
    check_operands("flash_attention", HALVES, q=q, k=k, v=v)
    for name, x in (("q", q), ("k", k), ("v", v)):
        if x.ndim != 4:
            raise ValueError(f"flash_attention: {name} must be [B, S, H, D], but has shape {tuple(x.shape)}")
        if x.stride(3) != 1 and x.numel():
            raise ValueError(
                f"flash_attention: the last axis of {name} must be contiguous, but has strides {x.stride()}"
            )
    if scale is not None and not 0 < scale < math.inf:
        raise ValueError(f"flash_attention: scale must be positive and finite, not {scale}")
    run = _plan(
        q.device, q.dtype, q.shape, k.shape, v.shape, causal if isinstance(causal, str) else bool(causal)
    )
    return run(q, k, v, _LOG2_E * (q.shape[3] ** -0.5 if scale is None else float(scale)))


def code_path(q: torch.Tensor, k: torch.Tensor, causal: _Causal) -> str:
    """Which kernel runs, and whether it splits the keys."""
    gpu = describe("flash_attention", q.device)
    schedule = choose_schedule(gpu, _problem(q.shape, k.shape, causal))
    portable = "packed" if schedule.tile.packed else "tma" if has_tma(gpu) else "cp.async"
    return ("gluon" if schedule.tile.in_gluon else portable) + ("+split" if schedule.splits > 1 else "")


def _check_shapes(q: torch.Size, k: torch.Size, v: torch.Size, causal: _Causal) -> None:
    (batch, queries, heads, head_dim), (_, keys, kv_heads, _) = q, k
    if causal not in (False, True, "top_left", "bottom_right"):
        raise ValueError(f"flash_attention: causal is a bool, 'top_left' or 'bottom_right', not {causal!r}")
    if not k == v == (batch, keys, kv_heads, head_dim):
        problem = f"k and v must both be [{batch}, T, G, {head_dim}]"
    elif heads % kv_heads if kv_heads else heads:
        problem = "the query heads must be a multiple of the KV heads"
    elif head_dim % ALIGNMENT or not 0 < head_dim <= _WIDEST_HEAD:
        problem = f"the head dimension must be a multiple of {ALIGNMENT}, up to {_WIDEST_HEAD}"
    elif causal and queries > keys:
        problem = "causal attention needs at least as many keys as queries"
    elif causal is True and queries != keys:
        problem = "causal=True needs as many keys as queries; with more, say 'top_left' or 'bottom_right'"
    elif max(batch * heads, queries, keys) > _LONGEST_AXIS:
        problem = "neither a length nor B * H may exceed 2**30"
    else:
        return
    raise ValueError(f"flash_attention: {problem}, but q, k and v are {list(q)}, {list(k)} and {list(v)}")


def _problem(q: torch.Size, k: torch.Size, causal: _Causal) -> Problem:
    (batch, queries, heads, head_dim), (_, keys, kv_heads, _) = q, k
    seen = queries if causal == "top_left" else keys
    return Problem(batch, queries, seen, kv_heads, heads // kv_heads, head_dim, bool(causal) and queries > 1)


@lru_cache(maxsize=1024)
def _plan(
    device: torch.device,
    dtype: torch.dtype,
    q_shape: torch.Size,
    k_shape: torch.Size,
    v_shape: torch.Size,
    causal: _Causal,
) -> Callable[..., torch.Tensor]:
    _check_shapes(q_shape, k_shape, v_shape, causal)
    gpu = describe("flash_attention", device)
    if 0 in q_shape or 0 in k_shape:
        return lambda q, k, v, scale: q.new_zeros(q_shape)
    problem = _problem(q_shape, k_shape, causal)
    run = plan_schedule(gpu, device, dtype, problem, choose_schedule(gpu, problem))
    if (seen := problem.keys) < k_shape[1]:
        return lambda q, k, v, scale: run(q, k[:, :seen], v[:, :seen], scale)
    return run
