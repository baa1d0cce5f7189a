"""A benchmark's own `@compare`, and the slips in one that would pass a wrong kernel."""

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
    if said is None and _floats(expected):  # It may have forgotten its `return`.
        garbage = _changed(expected, lambda tensor: tensor.fill_(_GARBAGE))
        if _passes(compare, garbage, expected):
            raise NightbenchError("@compare accepts garbage too; it must assert, or return a bool")
    # A NaN is never above a bound. It may stay only where the comparison would take any number.
    if _has_nan(result) and not _has_nan(expected):
        garbage = _changed(result, lambda tensor: tensor.masked_fill_(tensor.isnan(), _GARBAGE))
        if not _passes(compare, garbage, expected):
            raise Wrong("it gives NaN, or leaves output unwritten, where the benchmark's comparison looks")


def _accepts(said: object) -> bool:
    """An error or a similarity is no answer: any but 0 would count as true."""
    if said is None:
        return True
    try:
        answers = torch.as_tensor(said)
    except (TypeError, ValueError, RuntimeError):
        answers = None
    if answers is None or answers.dtype != torch.bool:
        kind = f"a tensor of {said.dtype}" if isinstance(said, torch.Tensor) else f"a {type(said).__name__}"
        raise NightbenchError(f"@compare returned {kind}; it must assert, or return a bool")
    return bool(answers.all())


def _passes(compare: Compare, result: Any, expected: Any) -> bool:
    try:
        return _accepts(compare(result, expected))
    except Exception:
        return False


def _floats(value: Any) -> list[torch.Tensor]:
    return [x for x in tensors.tensors(value) if x.is_floating_point() and x.element_size() > 1 and x.numel()]


def _has_nan(value: Any) -> bool:
    return any(map(count_nans, _floats(value)))


def _changed(value: Any, change: Callable[[torch.Tensor], object]) -> Any:
    copy = tensors.clone(value)
    for tensor in _floats(copy):
        change(tensor.data)
    return copy
