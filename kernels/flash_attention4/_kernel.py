"""`flash_attention`: what it takes, and how it is launched."""

import math
from collections.abc import Callable
from functools import lru_cache

import torch
import triton
from triton.tools.tensor_descriptor import TensorDescriptor

from .._checks import HALVES, check_operands
from .._gemm.operands import Descriptor
from .._gemm.tiles import choose_programs
from .._gpu import Gpu, describe
from .._launch import Launch
from ._device import attend
from ._tiles import GLUON, choose_section, choose_tile, count_lots, has_tma

_ALIGNMENT = 8  # 16 bytes of 16-bit elements
_WIDEST_HEAD = 128
_LONGEST_AXIS = 2**30  # positions are 32-bit, and are rounded up to whole tiles
_LOG2_E = math.log2(math.e)


def flash_attention(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, *, causal: bool = False, scale: float | None = None
) -> torch.Tensor:
    """`softmax(scale * q k^T) v` for each head, in fp16 or bf16. The result has the shape of `q`.

    `q` is [B, S, H, D], and `k` and `v` are [B, T, G, D]. Query head h reads KV head h // (H / G).
    With `causal`, S must equal T, and query i sees keys 0 to i. `scale` defaults to 1 / sqrt(D).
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
    run = _plan(q.device, q.dtype, q.shape, k.shape, v.shape, bool(causal))
    return run(q, k, v, q.shape[3] ** -0.5 if scale is None else float(scale))


def code_path(q: torch.Tensor, causal: bool) -> str:
    """The Gluon kernel, or how the portable one brings its tiles to shared memory."""
    gpu, (batch, queries, heads, _) = describe("flash_attention", q.device), q.shape
    if choose_tile(gpu, batch * heads, queries, causal) is GLUON:
        return "gluon"
    return "tma" if has_tma(gpu) else "cp.async"


def _check_shapes(q: torch.Size, k: torch.Size, v: torch.Size, causal: bool) -> None:
    (batch, queries, heads, head_dim), (_, keys, kv_heads, _) = q, k
    if not k == v == (batch, keys, kv_heads, head_dim):
        problem = f"k and v must both be [{batch}, T, G, {head_dim}]"
    elif heads % kv_heads if kv_heads else heads:
        problem = "the query heads must be a multiple of the KV heads"
    elif head_dim % _ALIGNMENT or not 0 < head_dim <= _WIDEST_HEAD:
        problem = f"the head dimension must be a multiple of {_ALIGNMENT}, up to {_WIDEST_HEAD}"
    elif causal and queries != keys:
        problem = "causal attention needs as many keys as queries"
    elif max(batch * heads, queries, keys) > _LONGEST_AXIS:
        problem = "neither a length nor B * H may exceed 2**30"
    else:
        return
    raise ValueError(f"flash_attention: {problem}, but q, k and v are {list(q)}, {list(k)} and {list(v)}")


@lru_cache(maxsize=1024)
def _plan(
    device: torch.device,
    dtype: torch.dtype,
    q_shape: torch.Size,
    k_shape: torch.Size,
    v_shape: torch.Size,
    causal: bool,
) -> Callable[..., torch.Tensor]:
    _check_shapes(q_shape, k_shape, v_shape, causal)
    gpu = describe("flash_attention", device)
    if 0 in q_shape or 0 in k_shape:
        return lambda q, k, v, scale: q.new_zeros(q_shape)
    (batch, queries, heads, head_dim), (_, keys, kv_heads, _) = q_shape, k_shape
    tile, group, tma = choose_tile(gpu, batch * heads, queries, causal), heads // kv_heads, has_tma(gpu)
    width = 64 if head_dim <= 64 else _WIDEST_HEAD
    if tile is GLUON:
        return _plan_gluon(gpu, device, (batch, queries, keys, heads, group), width, causal)
    section = min(choose_section(keys, head_dim, group), batch * heads)
    launch = Launch(
        attend,
        device,
        batch * heads * triton.cdiv(queries, tile.queries),
        *(batch, queries, keys, heads, group, section),
        *(head_dim, tile.queries, tile.keys, width, causal, tma),
        num_warps=tile.warps,
        num_stages=tile.stages,
    )

    def operand(x: torch.Tensor, rows: int) -> TensorDescriptor | torch.Tensor:
        return _by_head(x, rows, width) if tma else x.contiguous()

    def run(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, scale: float) -> torch.Tensor:
        out = q.new_empty(q_shape)
        launch(
            operand(q, tile.queries),
            operand(k, tile.keys),
            operand(v, tile.keys),
            operand(out, tile.queries),
            scale * _LOG2_E,
        )
        return out

    return run


def _plan_gluon(
    gpu: Gpu, device: torch.device, sizes: tuple[int, ...], width: int, causal: bool
) -> Callable[..., torch.Tensor]:
    from .._hopper.operands import swizzled
    from . import _hopper

    batch, queries, _, heads, _ = sizes
    programs = choose_programs(gpu, count_lots(batch * heads, queries, causal))
    launch = Launch(_hopper.attend, device, programs, *sizes, causal, GLUON.stages, num_warps=GLUON.warps)

    def run(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, scale: float) -> torch.Tensor:
        out = q.new_empty(q.shape)
        blocks = ((q, GLUON.queries), (k, GLUON.keys), (v, GLUON.keys), (out, GLUON.queries // 2))
        launch(*[swizzled(_by_head(x, rows, width)) for x, rows in blocks], scale * _LOG2_E)
        return out

    return run


def _by_head(x: torch.Tensor, rows: int, width: int) -> TensorDescriptor:
    """A descriptor of `x` as [B, H, S, D], or of a copy where TMA cannot follow its strides."""
    if x.data_ptr() % 16 or any(stride % _ALIGNMENT or not stride for stride in x.stride()[:3]):
        x = x.clone(memory_format=torch.contiguous_format)
    (batch, length, heads, head_dim), (per_batch, per_row, per_head, _) = x.shape, x.stride()
    return Descriptor(
        x, [batch, heads, length, head_dim], [per_batch, per_head, per_row, 1], [1, 1, rows, width]
    )
