"""A benchmark's own `@compare`, and the slips in one that would pass a wrong kernel."""

import operator
import traceback
from collections.abc import Callable, Sequence
from itertools import starmap, zip_longest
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
    # It may have forgotten its `return`, or take a maximum that the expected NaN makes NaN.
    if (_only_asserted(said) or _has_nan(expected)) and _accepts_garbage(compare, expected):
        raise NightbenchError("@compare accepts garbage too; it must assert, or return a bool")
    if _has_nan(result) and _looks_at_nan(compare, result, expected):
        raise Wrong("it gives NaN, or leaves output unwritten, where the benchmark's comparison looks")


def _has_nan(value: Any) -> bool:
    return any(map(count_nans, tensors.tensors(value)))


def _accepts_garbage(compare: Compare, expected: Any) -> bool:
    right = tensors.tensors(expected)
    garbage = list(map(_garbage_like, right))
    differs = any(map(operator.is_not, garbage, right))
    return differs and _passes(compare, tensors.rebuilt(expected, right, garbage), expected)


def _looks_at_nan(compare: Compare, result: Any, expected: Any) -> bool:
    """NaN is never above a bound. So ask again, with a wild number in the place of each unexpected one."""
    ours, theirs = tensors.tensors(result), tensors.tensors(expected)
    if [x.shape for x in ours] == [x.shape for x in theirs]:
        return not _passes(compare, _nan_to_garbage(result, theirs), expected)
    # With other shapes, the expected NaN cannot be found in the result, so every NaN is replaced. A right
    # result then passes against the expected answer if the comparison skips its NaN, or else against its copy
    # with the same garbage.
    probe = _nan_to_garbage(result)
    return not (_passes(compare, probe, expected) or _passes(compare, probe, _nan_to_garbage(expected)))


def _nan_to_garbage(value: Any, expected: Sequence[torch.Tensor] = ()) -> Any:
    own = tensors.tensors(value)
    return tensors.rebuilt(value, own, list(starmap(_without_nan, zip_longest(own, expected))))


def _only_asserted(said: object) -> bool:
    return all(each is None for each in (said if isinstance(said, list | tuple) else [said]))


def _accepts(said: object) -> bool:
    """A number, such as an error, is refused, since any but 0 would count as true."""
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
