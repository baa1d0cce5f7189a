"""Whether one tensor is close enough to the expected one."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch

from ..tensors import dtype_name, is_coded

_CHUNK = 1 << 25  # bounds the memory that a comparison takes
_MASK_BELOW = -9000.0  # -1e4, -1e9 and finfo.min all stand for minus infinity
_FEWEST_TO_AVERAGE = 256


@dataclass
class Difference:
    problem: str | None = None
    max_error: float | None = None
    max_abs_error: float | None = None


def _is_exact(dtype: torch.dtype) -> bool:
    return not (dtype.is_floating_point or dtype.is_complex) or is_coded(dtype)


def default_rtol(*dtypes: torch.dtype) -> float:
    """For the narrowest of the dtypes that a result passed through."""
    inexact = [torch.finfo(dtype) for dtype in dtypes if not _is_exact(dtype)]
    if not inexact:
        return 0.0
    narrowest = max(inexact, key=lambda info: info.eps)
    # Wide types lose many last places to the order of a sum. Narrow ones are summed wide and rounded, once
    # for each side that is narrow.
    sides = sum(info.bits == 16 for info in inexact)
    return {64: 1e-9, 32: 1e-4, 16: 4 * sides * narrowest.eps}.get(narrowest.bits, narrowest.eps)


def difference(
    got: torch.Tensor, expected: torch.Tensor, rtol: float | None, atol: float | None
) -> Difference:
    """Requires |got - expected| <= atol + rtol |expected|, where atol defaults to rtol rms(expected)."""
    if got.shape != expected.shape:
        return Difference(f"has shape {list(got.shape)}, where {list(expected.shape)} is expected")
    if not got.numel():
        return Difference()
    averaged = rtol is atol is None and got.numel() >= _FEWEST_TO_AVERAGE and got.element_size() > 1
    if rtol is None:
        rtol = 0.0 if _is_exact(got.dtype) else default_rtol(got.dtype, expected.dtype)
    rms = _rms(expected)
    allowed = rtol * rms if atol is None else atol
    nans = outside = 0
    max_error = max_abs_error = squares = 0.0
    for left, right in _chunks(got, expected):
        gap = (left - right).abs().where(left != right, 0)  # equal infinities agree
        size = right.abs().where(right.isfinite(), 0)
        nans += int(left.isnan().sum())
        outside += int((~(gap <= allowed + rtol * size)).sum())
        gap = gap.where(gap.isfinite(), 0)
        error = gap / (size + (rms or 1.0))
        max_abs_error, max_error = max(max_abs_error, gap.max().item()), max(max_error, error.max().item())
        squares += _sum_of_squares(error)
    if nans:
        return Difference(f"has {nans} of {got.numel()} elements NaN or unwritten")
    problem, typical = None, math.sqrt(squares / got.numel())
    if outside:
        problem = (
            f"has {outside} of {got.numel()} {dtype_name(got.dtype)} elements outside rtol={rtol:.2g}, "
            f"atol={allowed:.2g}; the largest finite difference is {max_abs_error:.3g}"
        )
    elif averaged and typical > rtol / 8:
        # The bound on each element leaves room for rare outliers, which a small bias in all would hide in.
        problem = (
            f"is off throughout: its typical error is {typical:.2g}, where rounding allows {rtol / 8:.2g}"
        )
    return Difference(problem, max_error, max_abs_error)


def has_nan(tensor: torch.Tensor) -> bool:
    return any(bool(chunk.isnan().any()) for (chunk,) in _chunks(tensor))


def _sum_of_squares(values: torch.Tensor) -> float:
    floats = values if values.is_floating_point() else values.double()
    return float(torch.linalg.vector_norm(floats, dtype=torch.float64)) ** 2


def _rms(expected: torch.Tensor) -> float:
    """Of the finite values, less any huge constant that masks others out and would excuse every error."""
    chunks = (chunk for (chunk,) in _chunks(expected) if not chunk.is_complex())
    lowest = min((chunk.where(chunk.isfinite(), 0).min().item() for chunk in chunks), default=0)
    squares = count = 0.0
    for (chunk,) in _chunks(expected):
        usable = chunk.isfinite() & (chunk != lowest) if lowest < _MASK_BELOW else chunk.isfinite()
        squares += _sum_of_squares(chunk.abs().where(usable, 0))
        count += int(usable.sum())
    return math.sqrt(squares / count) if count else 0.0


def _chunks(*tensors: torch.Tensor) -> Iterator[list[torch.Tensor]]:
    """Like pieces of each, in one dtype that holds them all, on the device of the first."""
    sides = [t.view(torch.uint8) if is_coded(t.dtype) else t.to_dense() for t in tensors]
    if all(_is_exact(side.dtype) for side in sides):
        dtype = torch.int64
    elif any(side.is_complex() for side in sides):
        dtype = torch.complex128
    else:
        dtype = torch.float32 if all(side.element_size() <= 4 for side in sides) else torch.float64
    for pieces in zip(*(side.reshape(-1).split(_CHUNK) for side in sides), strict=True):
        yield [piece.to(sides[0].device, dtype) for piece in pieces]
