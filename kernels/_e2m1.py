"""The 4-bit float e2m1, in plain torch: a sign, and the codes 0 to 7 for 0, 0.5, 1, 1.5, 2, 3, 4 and 6.

Elements are packed along the last axis: element 2j is the low nibble of byte j.
"""

from typing import Literal

import torch

LARGEST = 6.0
_MIDPOINTS = (0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5.0)
_FP16_FIELDS = 0x8E00 - 2**16  # as an int16: the sign, the two lowest exponent bits and the top fraction bit


def encode(x: torch.Tensor, ties: Literal["even", "zero"]) -> torch.Tensor:
    """Floats [..., 2n] as uint8 [..., n]: the nearest codes, saturating at 6."""
    if ties not in ("even", "zero"):
        raise ValueError(f"ties go to 'even' or 'zero', not {ties!r}")
    if x.shape[-1] % 2:
        raise ValueError(f"two elements share a byte, so the last axis must be even, not {x.shape[-1]}")
    # A value on a bound takes the code below it.
    bounds = torch.tensor(_MIDPOINTS, dtype=x.dtype)
    if ties == "even":
        bounds[1::2] = bounds[1::2].nextafter(bounds.new_zeros(()))
    codes = torch.bucketize(x.abs().contiguous(), bounds.to(x.device), out_int32=True).to(torch.uint8)
    codes.add_(x.signbit(), alpha=8)
    return codes[..., 0::2].add(codes[..., 1::2], alpha=16)


def decode(packed: torch.Tensor) -> torch.Tensor:
    """uint8 [..., n] as fp32 [..., 2n]. It needs no table, so `torch.compile` and CUDA graphs take it."""
    pairs = packed.to(torch.int16)
    bits = torch.stack((pairs << 12, pairs << 8), dim=-1).flatten(-2)  # each code in the top four bits
    # In these fields of an fp16, a code reads as its value times 2**-14, the subnormal 0.5 too.
    return ((bits >> 3) & _FP16_FIELDS).view(torch.float16).float() * 2.0**14
