"""Whether an answer agrees with the expected one, part by part."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ...errors import NightbenchError
from ...records import Outcome
from .. import tensors
from .answer import Answer, Wrong
from .tolerance import default_rtol, difference, has_nan

_Pair = tuple[str, torch.Tensor, torch.Tensor]


@dataclass
class Expectation:
    """The expected answer of a row, and how others are compared with it."""

    rtol: float | None
    atol: float | None
    compare: Callable[[Any, Any], object] | None
    masks: Sequence[torch.Tensor | None] = ()  # for each output, where it is specified
    source: str | None = None  # "reference", a baseline's name, or None if neither gave an answer
    expected: Answer | None = None
    baseline: Answer | None = None

    def has_nan(self, given: Answer) -> bool:
        # A custom comparison may ignore parts of the result, which are then free to hold anything.
        values = [*(() if self.compare else self._specified(given)), *given.gradients]
        return any(value is not None and has_nan(value.detach()) for value in values)

    def refuse_nan(self, given: Answer) -> None:
        if self.has_nan(given):
            raise Wrong("its result has NaN or unwritten elements")

    def check(self, given: Answer, outcome: Outcome) -> None:
        """Raise Wrong unless `given` agrees, and store its error in `outcome`."""
        outcome.checked_against = self.source
        if self.expected is None:
            self.refuse_nan(given)
            return
        for what, got, expected in (
            *self._results(given, self.expected),
            *self._updates(given, self.expected),
            *self._gradients(given, self.expected),
        ):
            found = difference(got.detach(), expected.detach(), self.rtol, self.atol)
            if found.max_error is not None and found.max_abs_error is not None:
                outcome.max_error = max(outcome.max_error or 0, found.max_error)
                outcome.max_abs_error = max(outcome.max_abs_error or 0, found.max_abs_error)
            if found.problem:
                unset = self.rtol is self.atol is None and found.max_error is not None
                hint = ", at the default tolerance" if unset else ""
                raise Wrong(f"{what} {found.problem} (against {self.source}{hint})")

    def _specified(self, given: Answer) -> list[torch.Tensor]:
        values = given.values
        for index, (value, mask) in enumerate(zip(values, self.masks, strict=False)):
            if mask is None:
                continue
            if value.shape == mask.shape:
                values[index] = value[mask.to(value.device)]
            elif given is self.expected:
                raise NightbenchError(
                    f"@mask has shape {list(mask.shape)}, and the output {list(value.shape)}"
                )
            else:
                raise Wrong(f"the output has shape {list(value.shape)}, where {list(mask.shape)} is expected")
        return values

    def _results(self, given: Answer, expected: Answer) -> Iterator[_Pair]:
        if self.compare:
            try:
                accepted = self.compare(given.result, expected.result)
            except AssertionError as error:
                raise Wrong(f"the benchmark's comparison failed: {error}") from None
            if accepted is None and _accepts_garbage(self.compare, expected.result):
                raise NightbenchError("@compare accepts garbage too; it must assert, or return a bool")
            if accepted is not None and not torch.as_tensor(accepted).all():
                raise Wrong("the benchmark's comparison returned False")
            return
        got, wanted = self._specified(given), self._specified(expected)
        if len(got) != len(wanted):
            raise Wrong(f"it gives {len(got)} outputs, where {self.source} gives {len(wanted)}")
        if self.rtol is None and self.baseline:
            _refuse_narrower(got, self.baseline.values)
        for index, pair in enumerate(zip(got, wanted, strict=True)):
            yield ("the output" if len(got) == 1 else f"output {index}"), *pair

    def _updates(self, given: Answer, expected: Answer) -> Iterator[_Pair]:
        """What the baseline or the reference leaves in an input, beside its result, is part of the work."""
        owed = {
            p: side.updated[p]
            for side in (self.baseline, expected)
            if side
            for p in side.side_effects
            if p >= 0
        }
        for position, value in owed.items():
            if position not in given.updated:
                raise Wrong(f"it does not update input {position}, as the baseline or the reference does")
            for pair in zip(tensors.tensors(given.updated[position]), tensors.tensors(value), strict=True):
                yield f"updated input {position}", *pair

    def _gradients(self, given: Answer, expected: Answer) -> Iterator[_Pair]:
        if given.differentiable != expected.differentiable:
            raise Wrong(
                f"its outputs {given.differentiable} are differentiable, and {self.source}'s "
                f"{expected.differentiable}; detach on every side those that need no gradient"
            )
        for index, (got, wanted) in enumerate(zip(given.gradients, expected.gradients, strict=True)):
            if got is not None:
                yield f"gradient {index}", got, torch.zeros_like(got) if wanted is None else wanted
            elif wanted is not None and wanted.any():
                raise Wrong(
                    f"gradient {index} is missing; set requires_grad on just the inputs that need one"
                )


def _accepts_garbage(compare: Callable[[Any, Any], object], expected: Any) -> bool:
    """A comparison that forgot its `return` would pass every kernel."""
    garbage = tensors.clone(expected)
    floats = [
        x for x in tensors.tensors(garbage) if x.is_floating_point() and x.element_size() > 1 and x.numel()
    ]
    for tensor in floats:
        tensor.data.fill_(-12345.0)
    try:
        return bool(floats) and compare(garbage, expected) is None
    except Exception:
        return False


def _refuse_narrower(values: list[torch.Tensor], baseline_values: list[torch.Tensor]) -> None:
    """The default tolerance follows the dtype, so a narrower output would buy itself a looser one."""
    for value, theirs in zip(values, baseline_values, strict=False):
        if default_rtol(value.dtype) > default_rtol(theirs.dtype):
            got, wanted = tensors.dtype_name(value.dtype), tensors.dtype_name(theirs.dtype)
            raise Wrong(f"it returns {got} where the baseline returns {wanted}; set rtol to allow that")
