"""Whether one tensor is close enough to the expected one."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch

from .tensors import dtype_name

_CHUNK = 1 << 25  # bounds the memory that a comparison takes


@dataclass
class Difference:
    problem: str | None = None
    max_error: float | None = None
    max_abs_error: float | None = None


def default_rtol(dtype: torch.dtype) -> float:
    if not (dtype.is_floating_point or dtype.is_complex):
        return 0.0
    eps = torch.finfo(dtype).eps
    # Wide types lose many last places to the order of a sum. Narrow ones are summed wide and rounded once.
    return {64: 1e-9, 32: 1e-4, 16: 4 * eps}.get(torch.finfo(dtype).bits, eps)


def difference(got: torch.Tensor, expected: torch.Tensor, rtol: float, atol: float | None) -> Difference:
    """Requires |got - expected| <= atol + rtol |expected|, where atol defaults to rtol rms(expected)."""
    if got.shape != expected.shape:
        return Difference(f"has shape {list(got.shape)}, where {list(expected.shape)} is expected")
    if not got.numel():
        return Difference()
    squares = finite = 0.0
    for _, right in _chunks(got, expected):
        usable = right.isfinite()
        squares += torch.linalg.vector_norm(right.where(usable, 0), dtype=_widest(right)).item() ** 2
        finite += usable.sum().item()
    rms = math.sqrt(squares / max(finite, 1))
    allowed = rtol * rms if atol is None else atol
    nans = outside = 0
    max_error = max_abs_error = 0.0
    for left, right in _chunks(got, expected):
        gap = (left - right).abs().where(left != right, 0)  # equal infinities agree
        size = right.abs().where(right.isfinite(), 0)
        nans += int(left.isnan().sum())
        outside += int((~(gap <= allowed + rtol * size)).sum())
        gap = gap.where(gap.isfinite(), 0)
        max_abs_error = max(max_abs_error, gap.max().item())
        max_error = max(max_error, (gap / (size + (rms or 1))).max().item())
    if nans:
        return Difference(f"has {nans} of {got.numel()} elements NaN or unwritten")
    problem = (
        f"has {outside} of {got.numel()} {dtype_name(got.dtype)} elements outside rtol={rtol:.2g}, "
        f"atol={allowed:.2g}; the largest finite difference is {max_abs_error:.3g}"
    )
    return Difference(problem if outside else None, max_error, max_abs_error)


def has_nan(tensor: torch.Tensor) -> bool:
    return any(bool(chunk.isnan().any()) for chunk, _ in _chunks(tensor, tensor))


def _widest(tensor: torch.Tensor) -> torch.dtype:
    return torch.complex128 if tensor.is_complex() else torch.float64


def _chunks(got: torch.Tensor, expected: torch.Tensor) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    narrow = all(t.is_floating_point() and t.element_size() <= 4 for t in (got, expected))
    dtype = torch.float32 if narrow else _widest(got if got.is_complex() else expected)
    for left, right in zip(got.reshape(-1).split(_CHUNK), expected.reshape(-1).split(_CHUNK), strict=True):
        yield left.to(dtype), right.to(left.device, dtype)
