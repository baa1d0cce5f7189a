"""Whether one tensor is close enough to the expected one."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch

from ..tensors import dtype_name, is_coded, readable
from .scale import Block, Scale, blocks

_LARGEST_OVER_RMS = 4  # for values that are about normal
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


def rounding_error(dtype: torch.dtype) -> float:
    """The last place of a narrow type. A wide one loses a few more to the order of a sum."""
    return 0.0 if _is_exact(dtype) else torch.finfo(dtype).eps * (16 if torch.finfo(dtype).bits > 16 else 1)


class Expected:
    """One expected tensor. Others must meet |got - expected| <= atol + rtol |expected| where `mask` is true.

    The default atol is rtol times the size of the values around an element.
    """

    def __init__(
        self,
        tensor: torch.Tensor,
        rtol: float | None = None,
        atol: float | None = None,
        mask: torch.Tensor | None = None,
        *,
        cancels: bool = False,
    ) -> None:
        self.tensor, self._rtol, self._atol, self._cancels = readable(tensor), rtol, atol, cancels
        self._mask = None if mask is None else _matrix(mask.to(tensor.device))
        self._count = self.tensor.numel() if mask is None else int(mask.sum())
        self._noise: Scale | None = None
        self._terms = 0.0  # where all of it is rounding noise: the size of what was summed

    @functools.cached_property
    def scale(self) -> Scale:
        matrix, dtype = _matrix(self.tensor), _common_dtype(self.tensor)
        return Scale(matrix.shape, self._count, lambda block: self._piece(matrix, block, dtype))

    @property
    def excuses_no_work(self) -> bool:
        """Whether the mask leaves nothing but padding, or the tolerance is as large as the values."""
        if not self.scale.rms:
            return self._mask is not None and (not self._count or bool(self.scale.constants))
        return _LARGEST_OVER_RMS * self.scale.rms * (1 - (self._rtol or 0)) <= (self._atol or 0)

    @property
    def passes_zeros(self) -> bool:
        if self.scale.rms and not self.excuses_no_work:  # That spares most rows a comparison.
            return False
        return not self.difference(torch.zeros_like(self.tensor)).problem

    def allow_for_noise(self, nudged: torch.Tensor, terms: float) -> None:
        """`nudged` came from inputs that differ in their last place, and so shows what rounding can do."""
        dtype = _common_dtype(self.tensor)
        one, other = _matrix(self.tensor), _matrix(readable(nudged))
        self._noise = Scale(
            one.shape, self._count, lambda at: self._piece(one, at, dtype) - self._piece(other, at, dtype)
        )
        # A single large number, such as a loss, is taken for a mask constant and leaves no rms.
        size = self.scale.rms or max(map(abs, self.scale.constants), default=0)
        if self._noise.rms > 0.3 * size or (self._cancels and not size):
            self._terms = terms

    def difference(self, got: torch.Tensor) -> Difference:
        got, shape = readable(got), list(self.tensor.shape)
        if list(got.shape) != shape:
            return Difference(f"has shape {list(got.shape)}, where {shape} is expected")
        if not self._count:
            return Difference()
        rtol = 0.0 if _is_exact(got.dtype) else default_rtol(got.dtype, self.tensor.dtype)
        averaged = self._rtol is self._atol is None and rtol > 0 and not self._terms
        rtol = rtol if self._rtol is None else self._rtol
        outliers, averages = _Outliers(shape), _Averages(got.dtype)
        max_error = max_abs_error = 0.0
        for block, left, right in self._pairs(got):
            gap, size = (left - right).abs(), right.abs()
            if not self.scale.finite:
                gap = gap.masked_fill((left == right) | (left.isnan() & right.isnan()), 0)
                size = size.nan_to_num(0, 0, 0)
            around = self._around(block, got.dtype, rtol) if self._atol is None and rtol else 0.0
            atol = rtol * around if self._atol is None else self._atol
            if not (inside := gap <= rtol * size + atol).all():
                outliers.add(block, ~inside, left, right, atol)
                gap = gap.nan_to_num(0, 0, 0)
            max_abs_error = max(max_abs_error, gap.max().item())
            max_error = max(max_error, (gap / (size + (self.scale.rms or 1.0))).max().item())
            if averaged:
                averages.add(left, right, gap, size + around)
        if outliers.nans:
            return Difference(outliers.describe_nans(self._count))
        if outliers.count:
            problem: str | None = outliers.describe(self._count, got.dtype, rtol, max_abs_error)
        else:
            problem = averages.problem(self._count, rtol) if averaged else None
        cure = f"if that is meant, set {'rtol or atol' if rtol else 'atol'}"
        return Difference(problem and f"{problem}; {cure}", max_error, max_abs_error)

    def _around(self, block: Block, dtype: torch.dtype, rtol: float) -> torch.Tensor | float:
        if self._terms:
            return max(self._terms, self.scale.rms)
        rows, columns = self.scale.local(block, cancels=self._cancels)
        if self._noise:
            # Enough for the noise to pass as a typical error too.
            noisy = [16 / rtol * each for each in self._noise.by_line(block)]
            rows, columns = rows.maximum(noisy[0]), columns.maximum(noisy[1])
        # An FFT spreads its accumulator's error over all elements, and a gradient's terms may dwarf its rms.
        eps = torch.finfo(torch.float64 if dtype == torch.float64 else torch.float32).eps
        spread = (512 if self._cancels else 32) * eps * self.scale.rms / rtol
        tiny = 0.0 if _is_exact(dtype) else torch.finfo(dtype).tiny  # Steps get no finer.
        most = max(self.scale.rms, tiny * min(1, default_rtol(dtype) / rtol))
        rows, columns = (each.clamp(max(spread, tiny), most) for each in (rows, columns))
        kept = torch.float32 if _common_dtype(self.tensor) == torch.float32 else torch.float64
        around = rows.to(kept).minimum(columns.to(kept))
        return around.maximum(self.scale.in_large_lines(block).to(kept)) if self._noise else around

    def _pairs(self, got: torch.Tensor) -> Iterator[tuple[Block, torch.Tensor, torch.Tensor]]:
        dtype, left, right = _common_dtype(got, self.tensor), _matrix(got), _matrix(self.tensor)
        for block in blocks(right.shape):
            yield block, self._piece(left, block, dtype), self._piece(right, block, dtype)

    def _piece(self, matrix: torch.Tensor, block: Block, dtype: torch.dtype) -> torch.Tensor:
        piece = matrix[block].to(self.tensor.device, dtype)
        return piece if self._mask is None else piece.where(self._mask[block], 0)


class _Outliers:
    """The elements that are outside the tolerance, and where the first of them is."""

    def __init__(self, shape: list[int]) -> None:
        self._shape, self.count, self.nans = shape, 0, 0
        self._first = self._first_nan = self._atol = ""

    def add(
        self,
        block: Block,
        bad: torch.Tensor,
        got: torch.Tensor,
        want: torch.Tensor,
        atol: torch.Tensor | float,
    ) -> None:
        nan = bad & got.isnan()
        if not self.count:
            at = _first(bad)
            self._first = f"{self._index(block, at)} is {got[at].item():.6g}, not {want[at].item():.6g}"
            self._atol = f"{float(torch.as_tensor(atol).expand(bad.shape)[at]):.2g}"
        if not self.nans and nan.any():
            self._first_nan = self._index(block, _first(nan))
        self.count, self.nans = self.count + int(bad.sum()), self.nans + int(nan.sum())

    def describe_nans(self, total: int) -> str:
        cure = "if they are unspecified, declare a @mask"
        return f"has {self.nans} of {total} elements NaN or unwritten, first {self._first_nan}; {cure}"

    def describe(self, total: int, dtype: torch.dtype, rtol: float, largest: float) -> str:
        return (
            f"has {self.count} of {total} {dtype_name(dtype)} elements outside rtol={rtol:.2g}, "
            f"atol={self._atol}: {self._first}, and the largest finite difference is {largest:.3g}"
        )

    def _index(self, block: Block, at: tuple[int, int]) -> str:
        row, index = block[0].start + at[0], [block[1].start + at[1]]
        for size in reversed(self._shape[:-1]):
            row, place = divmod(row, size)
            index.insert(0, place)
        return str(index)


def _first(found: torch.Tensor) -> tuple[int, int]:
    return divmod(int(found.byte().argmax()), found.shape[1])


class _Averages:
    """The bound on each element leaves room for rare outliers, which a small error in all would hide in."""

    def __init__(self, dtype: torch.dtype) -> None:
        self._dtype, self._bits = dtype, 0 if _is_exact(dtype) else torch.finfo(dtype).bits
        self._sums = torch.zeros(4, dtype=torch.float64)

    def add(self, got: torch.Tensor, want: torch.Tensor, gap: torch.Tensor, size: torch.Tensor) -> None:
        terms = [(gap / size).square()]
        if self._bits <= 16 and not got.is_complex():
            # Rounded as `got` was, since the rounding of a constant is no bias.
            most = torch.finfo(self._dtype).max
            error = (got - want.clamp(-most, most).to(self._dtype).to(got.dtype)).where(gap > 0, 0) / size
            terms += [error, error * want / size, (want / size).square()]
        sums = [term.nan_to_num(0, 0, 0).sum(dtype=torch.float64) for term in terms]
        self._sums[: len(sums)] += torch.stack(sums).cpu()

    def problem(self, count: int, rtol: float) -> str | None:
        squares, offset, product, weight = self._sums.tolist()
        typical, chance = math.sqrt(squares / count), 1 / math.sqrt(count)
        if self._bits > 8 and count >= _FEWEST_TO_AVERAGE and typical > rtol / 8:
            return (
                f"is off throughout: its typical error is {typical:.3g}, where rounding allows {rtol / 8:.3g}"
            )
        # Rounding errs both ways, so its mean shrinks with the count. A bias does not.
        allowed = rtol * (0.125 + 1.2 * chance if self._bits == 8 else 0.3 + 0.3 * chance)
        for kind, bias in (("scaled", product / weight if weight else 0), ("shifted", offset / count)):
            if abs(bias) > allowed:
                return f"is {kind} throughout, by {bias:+.1%}, where rounding allows {allowed:.1%}"
        return None


def count_nans(tensor: torch.Tensor, mask: torch.Tensor | None = None) -> int:
    if _is_exact(tensor.dtype):
        return 0
    nan = readable(tensor).isnan()
    return int((nan if mask is None or mask.shape != nan.shape else nan & mask.to(nan.device)).sum())


def _matrix(tensor: torch.Tensor) -> torch.Tensor:
    tensor = tensor.view(torch.uint8) if is_coded(tensor.dtype) else tensor
    return tensor.reshape(-1, tensor.shape[-1]) if tensor.ndim and tensor.numel() else tensor.reshape(1, -1)


def _common_dtype(*sides: torch.Tensor) -> torch.dtype:
    if all(_is_exact(side.dtype) for side in sides):
        return torch.int64
    if any(side.is_complex() for side in sides):
        return torch.complex128
    return torch.float32 if all(side.element_size() <= 4 for side in sides) else torch.float64
