"""The baseline's decoding, in one pass. `torch.compile` would take seconds to start in every process."""

from functools import lru_cache

import torch
import triton
import triton.language as tl

from .._launch import Launch
from .._widen import from_e2m1, from_e4m3

_VECTORS = 256  # of 8 values, in one program


def to_bf16(packed: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    """The exact values of a contiguous operand whose rows are whole blocks."""
    out = packed.new_empty((len(packed), 2 * packed.shape[1]), dtype=torch.bfloat16)
    _plan(packed.device, out.numel() // 8)(packed, scales.view(torch.uint8), out)
    return out


@lru_cache(maxsize=1024)
def _plan(device: torch.device, vectors: int) -> Launch:
    return Launch(_to_bf16, device, triton.cdiv(vectors, _VECTORS), vectors, _VECTORS, num_warps=4)


@triton.jit(do_not_specialize=["vectors"])
def _to_bf16(
    packed: tl.tensor, scales: tl.tensor, out: tl.tensor, vectors: tl.tensor, VECTORS: tl.constexpr
) -> None:
    vector = tl.program_id(0).to(tl.int64) * VECTORS + tl.arange(0, VECTORS)[:, None]
    inside = vector < vectors
    codes = tl.load(packed + 4 * vector + tl.arange(0, 4), inside)
    values = from_e2m1(codes) * from_e4m3(tl.load(scales + vector // 2, inside))
    tl.store(out + 8 * vector + tl.arange(0, 8), values.to(tl.float32), inside)
