"""The baselines' decoding, in one pass. `torch.compile` would take seconds to start in every process."""

from functools import lru_cache

import torch
import triton
import triton.language as tl

from .._launch import Launch
from .._widen import from_e2m1
from ._decode import extremes, power_of_two
from ._format import DEPTH

_ROWS = 16  # in one program
_HEADROOM = tl.constexpr(6)  # e4m3 holds the largest code times 2**6.


def to_e4m3(
    codes: torch.Tensor, scales: torch.Tensor, weights: torch.Tensor | None = None
) -> tuple[torch.Tensor, torch.Tensor]:
    """The rows, and the power of two taken out of each, times its weight. Exact while exponents span 14."""
    values = codes.new_empty((*scales.shape, DEPTH), dtype=torch.float8_e4m3fn)
    factors = torch.empty_like(scales, dtype=torch.float32)
    _plan(codes.device, scales.numel(), weights is None)(codes, scales, weights, values, factors)
    return values, factors


@lru_cache(maxsize=1024)
def _plan(device: torch.device, rows: int, unweighted: bool) -> Launch:
    """A launch keeps its binary, so there is one with weights and one without."""
    return Launch(_to_e4m3, device, triton.cdiv(rows, _ROWS), rows, _ROWS, num_warps=4)


@triton.jit(do_not_specialize=["rows"])
def _to_e4m3(
    codes: tl.tensor,
    scales: tl.tensor,
    weights: "tl.tensor | None",
    values: tl.tensor,
    factors: tl.tensor,
    rows: tl.tensor,
    ROWS: tl.constexpr,
) -> None:
    # A row is eight vectors, and a vector is one thread's 16-byte store.
    vector = tl.program_id(0).to(tl.int64) * (8 * ROWS) + tl.arange(0, 8 * ROWS)[:, None]
    row, inside = vector // 8, vector < 8 * rows.to(tl.int64)
    pairs = tl.load(codes + 8 * vector + tl.arange(0, 8), inside)
    exponents = tl.load(scales + row, inside)
    weight = 1.0 if weights is None else tl.load(weights + row, inside)
    _, most = extremes(exponents)
    left = (exponents >> (vector % 8 // 2 * 8).to(tl.int32) & 0xFF) - most + _HEADROOM
    gain = (tl.maximum(left + 15, 0) << 10).to(tl.int16).to(tl.float16, bitcast=True)
    tl.store(values + 16 * vector + tl.arange(0, 16), from_e2m1(pairs) * gain, inside)
    factor = power_of_two(most) * (weight / 2**_HEADROOM)
    tl.store(factors + row, factor, inside & (vector % 8 == 0))
