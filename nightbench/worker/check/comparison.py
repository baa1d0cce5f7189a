"""A benchmark's own `@compare`, and the slips in one that would pass a wrong kernel."""

import operator
import traceback
from collections.abc import Callable
from typing import Any

import torch

from ...errors import NightbenchError
from .. import tensors
from .answer import Wrong
from .tolerance import count_nans

Compare = Callable[[Any, Any], object]

_GARBAGE = -12345.0


def ask(compare: Compare, result: Any, expected: Any) -> None:
    try:
        said = compare(result, expected)
    except AssertionError as error:
        why = str(error) or traceback.extract_tb(error.__traceback__)[-1].line
        raise Wrong(f"the benchmark's comparison failed: {why}") from None
    if not _accepts(said):
        raise Wrong("the benchmark's comparison returned False")
    ours, theirs = tensors.tensors(result), tensors.tensors(expected)
    # It may have forgotten its `return`, or take a maximum that the expected NaN makes NaN.
    if _only_asserted(said) or any(map(count_nans, theirs)):
        garbage = list(map(_garbage_like, theirs))
        differs = any(map(operator.is_not, garbage, theirs))
        if differs and _passes(compare, tensors.rebuilt(expected, theirs, garbage), expected):
            raise NightbenchError("@compare accepts garbage too; it must assert, or return a bool")
    # A NaN is never above a bound. It may stay only where the comparison would take any number.
    if any(map(count_nans, ours)):
        alike = [x.shape for x in ours] == [x.shape for x in theirs]
        garbage = list(map(_without_nan, ours, theirs if alike else [None] * len(ours)))
        is_known = alike or not any(map(count_nans, theirs))
        if is_known and not _passes(compare, tensors.rebuilt(result, ours, garbage), expected):
            raise Wrong("it gives NaN, or leaves output unwritten, where the benchmark's comparison looks")


def _only_asserted(said: object) -> bool:
    return all(each is None for each in (said if isinstance(said, list | tuple) else [said]))


def _accepts(said: object) -> bool:
    """An error or a similarity is no answer: any but 0 would count as true."""
    if _only_asserted(said):
        return True
    try:
        answers = torch.as_tensor(said)
    except (TypeError, ValueError, RuntimeError):
        answers = None
    if answers is None or answers.dtype != torch.bool:
        kind = f"a tensor of {said.dtype}" if isinstance(said, torch.Tensor) else f"a {type(said).__name__}"
        raise NightbenchError(f"@compare returned {kind}; it must assert, or return a bool")
    if not answers.numel():
        raise NightbenchError("@compare returned an empty tensor, so nothing would be checked")
    return bool(answers.all())


def _passes(compare: Compare, result: Any, expected: Any) -> bool:
    try:
        return _accepts(compare(result, expected))
    except Exception:
        return False


def _garbage_like(tensor: torch.Tensor) -> torch.Tensor:
    """Integers all take the first one's value, since an index out of range could cost the CUDA context."""
    if not (tensors.is_ordinary(tensor) and tensor.numel()) or tensors.is_coded(tensor.dtype):
        return tensor
    if tensor.is_floating_point() or tensor.is_complex():
        return torch.full_like(tensor, max(_GARBAGE, torch.finfo(tensor.dtype).min))
    constant = tensor.flatten()[0].expand(tensor.shape).clone()
    return tensor if torch.equal(constant, tensor) else constant


def _without_nan(tensor: torch.Tensor, expected: torch.Tensor | None) -> torch.Tensor:
    """With garbage in the place of each NaN that is not expected."""
    if not (tensors.is_ordinary(tensor) and count_nans(tensor)):
        return tensor
    unexpected = tensor.isnan() if expected is None else tensor.isnan() & ~expected.isnan().to(tensor.device)
    return torch.where(unexpected, _garbage_like(tensor), tensor)
