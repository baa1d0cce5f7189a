"""Whether an answer agrees with the expected one, part by part."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from ...errors import NightbenchError
from ...records import Outcome
from .. import tensors
from . import comparison, layout
from .answer import Answer, Wrong
from .tolerance import Difference, Expected, count_nans, default_rtol, rounding_error


@dataclass
class Reference:
    """An implementation whose answer others are compared with."""

    name: str
    answer: Answer
    rerun: Callable[[Callable[[torch.Tensor], object]], Answer | None]  # with each input changed in place
    ready: dict[str, Expected] = field(default_factory=dict)

    @functools.cached_property
    def nudged(self) -> Answer | None:
        return self.rerun(_nudge)


def _nudge(tensor: torch.Tensor) -> None:
    """Move each value up or down in its last place."""
    up_or_down = torch.empty_like(tensor).bernoulli_().mul_(2).sub_(1)
    tensor.addcmul_(tensor.nan_to_num(0, 0, 0), up_or_down, value=torch.finfo(tensor.dtype).eps)


class _Part(NamedTuple):
    name: str
    got: torch.Tensor
    source: Reference
    pick: Callable[[Answer], torch.Tensor | None]  # the same part of the source's answer; None is zeros
    mask: torch.Tensor | None = None
    is_gradient: bool = False


@dataclass
class Expectation:
    """The expected answer of a row, and how others are compared with it."""

    inputs: tuple[Any, ...] = ()
    rtol: float | None = None
    atol: float | None = None
    compare: Callable[[Any, Any], object] | None = None
    masks: Sequence[torch.Tensor | None] = ()  # for each output, where it is specified
    expected: Reference | None = None  # the reference or else the baseline; None if neither gave an answer
    baseline: Reference | None = None

    def check(self, given: Answer, outcome: Outcome | None = None) -> None:
        """Raise Wrong unless `given` agrees. Its error is stored in `outcome`."""
        if outcome:
            outcome.checked_against = self.expected.name if self.expected else None
            outcome.timed_error = None  # The timed inputs are checked last.
        if self.expected is None:
            if any(self.nans(given)) and not self.inputs_have_nan:
                raise Wrong("its result has NaN or unwritten elements; if that is meant, add a @reference")
            return
        for part in (
            *self._results(given, self.expected),
            *self._updates(given, self.expected),
            *self._gradients(given, self.expected),
            *self._parameter_gradients(given),
        ):
            found = self._difference(part)
            if outcome and found.max_error is not None and found.max_abs_error is not None:
                outcome.max_error = max(outcome.max_error or 0, found.max_error)
                outcome.max_abs_error = max(outcome.max_abs_error or 0, found.max_abs_error)
                outcome.timed_error = max(outcome.timed_error or 0, found.max_error)
                outcome.rounding_error = max(outcome.rounding_error or 0, rounding_error(part.got.dtype))
            if found.problem:
                raise Wrong(f"{part.name} {found.problem} (against {part.source.name})")

    def check_again(self, given: Answer, accepted: Answer) -> None:
        """As `check`, but quick where it repeats an accepted answer bit for bit."""
        ours, theirs = given.compared, accepted.compared
        if len(ours) != len(theirs) or not all(map(tensors.same_bits, ours, theirs, self._masks(len(ours)))):
            self.check(given)

    def nans(self, given: Answer) -> list[int]:
        """How many there are in each part. A custom comparison may ignore those of the outputs."""
        values = [] if self.compare else given.values
        in_gradients = (0 if gradient is None else count_nans(gradient) for gradient in given.gradients)
        return [*map(count_nans, values, self._masks(len(values))), *in_gradients]

    @functools.cached_property
    def inputs_have_nan(self) -> bool:
        """Other than in a buffer that was never written."""
        return any(0 < count_nans(tensor) < tensor.numel() for tensor in tensors.tensors(self.inputs))

    def proves_nothing(self) -> str | None:
        """A remark if a kernel that does no work would pass. A tolerance that checks nothing is an error."""
        if self.expected is None or self.compare:
            return None
        expected = {name: each for name, each in self.expected.ready.items() if each.tensor.numel()}
        gradients = [each for name, each in expected.items() if "gradient" in name]
        what, parts = ("gradients are", gradients) if gradients else ("output is", list(expected.values()))
        if parts and not any(each.scale.rms or each.scale.constants for each in parts):
            filling = (
                "all zeros" if all(each.scale.finite for each in parts) else "without a finite value but 0"
            )
            return f"the expected {what} {filling}, so the check proves nothing"
        if parts and all(each.passes_zeros for each in expected.values()):
            raise NightbenchError(
                "under this rtol and atol, a result of all zeros would pass; lower them, "
                "or give a @compare if the answer is meant to be about zero"
            )
        excused = (name for name, each in expected.items() if each.excuses_no_work and each not in gradients)
        name = next(excused, None)
        return name and f"under this mask and tolerance, a kernel that does no work would pass for {name}"

    def check_small_updates(self, given: Answer) -> str | None:
        """An optimiser's step may be smaller than the tolerance. Hold it to its own size, and say so."""
        if self.expected is None:
            return None
        ready, outputs, remark = self.expected.ready, given.outputs, None
        parts = {id(x): ready.get(output_name(index, len(outputs))) for index, x in enumerate(outputs)}
        parts |= {id(part.got): part.source.ready[part.name] for part in self._updates(given, self.expected)}
        for position, value in enumerate(self.inputs):
            updated = tensors.tensors(given.updated.get(position))
            for before, after in zip(tensors.tensors(value), updated, strict=False):
                if expected := parts.get(id(after)):
                    remark = _check_small_update(f"input {position}", expected, before, after) or remark
        return remark

    def unmatched_parameters(self, given: Answer) -> str | None:
        if self.baseline and (count := len(given.parameters) - len(_matched(given, self.baseline.answer))):
            return f"{count} of its parameters equal none of the baseline's, so their gradients go unchecked"
        return None

    def _masks(self, count: int) -> list[torch.Tensor | None]:
        return [*self.masks, *[None] * count][:count]

    def _difference(self, part: _Part) -> Difference:
        source = part.source
        if part.name not in source.ready:
            tensor = part.pick(source.answer)
            tensor = torch.zeros_like(tensors.readable(part.got)) if tensor is None else tensor
            if part.mask is not None and part.mask.shape != tensor.shape:
                shapes = f"{list(part.mask.shape)}, and the output {list(tensor.shape)}"
                raise NightbenchError(f"@mask has shape {shapes}")
            # Beside floats, wide integers are indices or counts, and `rtol` was not set for them.
            is_index = tensor.dtype in (torch.int32, torch.int64) and any(
                x.is_floating_point() for x in tensors.tensors(source.answer.result)
            )
            rtol = None if is_index else self.rtol
            source.ready[part.name] = Expected(tensor, rtol, self.atol, part.mask, cancels=part.is_gradient)
        expected = source.ready[part.name]
        found = expected.difference(part.got)
        # It may be rounding noise on both sides. Asking costs another run, so only a mismatch does.
        if found.problem and found.max_error and self.atol is None and source.nudged:
            nudged = part.pick(source.nudged)
            if nudged is None or nudged.shape == expected.tensor.shape:
                expected.allow_for_noise(expected.tensor if nudged is None else nudged, self._terms(part))
                return expected.difference(part.got)
        return found

    def _terms(self, part: _Part) -> float:
        """How large the part would be if the values that it may be summed from did not cancel."""
        answer, sizes = part.source.answer, []
        if part.is_gradient:  # The upstream gradient's values are about 1.
            sizes = [(1.0, output.numel()) for output in tensors.tensors(answer.result)]
        for tensor in tensors.tensors(answer.gradients if part.is_gradient else self.inputs):
            if tensor.is_floating_point():
                sizes.append((Expected(tensor).scale.rms, tensor.numel()))
        return max((rms * math.sqrt(max(1, count / part.got.numel())) for rms, count in sizes), default=0)

    def _results(self, given: Answer, source: Reference) -> Iterator[_Part]:
        if self.compare:
            comparison.ask(self.compare, given.result, source.answer.result)
            return
        got, count = given.values, len(source.answer.outputs)
        if len(got) != count:
            raise Wrong(f"it gives {len(got)} outputs, where {source.name} gives {count}")
        ours, theirs = layout.structure(given.result), layout.structure(source.answer.result)
        if ours != theirs:
            raise Wrong(
                f"it returns {ours}, where {source.name} returns {theirs}; if that is meant, add a @compare"
            )
        if self.rtol is None and self.baseline:
            _refuse_narrower(got, self.baseline.answer.values)
        for index, (value, mask) in enumerate(zip(got, self._masks(count), strict=True)):
            if _ragged_shapes(value) != _ragged_shapes(source.answer.values[index]):
                raise Wrong(
                    f"{output_name(index, count)} is not split into the same parts as {source.name}'s"
                )
            yield _Part(output_name(index, count), value, source, functools.partial(_output, index), mask)

    def _updates(self, given: Answer, expected: Reference) -> Iterator[_Part]:
        """What the baseline or the reference leaves in an input, beside its result, is part of the work."""
        owed = {p: side for side in (self.baseline, expected) if side for p in side.answer.side_effects}
        for position, source in owed.items():
            if position not in given.updated:
                raise Wrong(f"it does not update input {position}, as the baseline or the reference does")
            for index, got in enumerate(tensors.tensors(given.updated[position])):
                name = f"updated input {position}" + (f", tensor {index}," if index else "")
                yield _Part(name, got, source, functools.partial(_update, position, index))

    def _gradients(self, given: Answer, source: Reference) -> Iterator[_Part]:
        if given.differentiable != source.answer.differentiable:
            raise Wrong(
                f"its outputs {given.differentiable} are differentiable, and {source.name}'s "
                f"{source.answer.differentiable}; detach on every side those that need no gradient"
            )
        for index in range(len(given.gradients) - len(given.parameters)):
            got, wanted = given.gradients[index], source.answer.gradients[index]
            if got is not None:
                yield _Part(f"gradient {index}", got, source, functools.partial(_gradient, index), None, True)
            elif wanted is not None and tensors.readable(wanted).any():
                raise Wrong(
                    f"gradient {index} is missing; set requires_grad on just the inputs that need one"
                )

    def _parameter_gradients(self, given: Answer) -> Iterator[_Part]:
        """Those of modules that each side makes for itself. A reference has no `prepare`, and so none."""
        if not (source := self.baseline):
            return
        theirs = source.answer
        ours, wanted = (sum(x.numel() for x in each.parameters) for each in (given, theirs))
        if ours < wanted:
            raise Wrong(
                f"gradients of parameters are missing: it has them for {ours} elements, and {source.name} "
                f"for {wanted}; if that is meant, freeze those parameters on every side"
            )
        for own, other in _matched(given, theirs):
            name = f"the gradient of parameter {other % len(theirs.parameters)}"
            name += f" ({tensors.describe(theirs.parameters[other])})"
            got = given.gradients[own]
            got = torch.zeros_like(given.parameters[own]) if got is None else got
            yield _Part(name, got, source, functools.partial(_gradient, other), None, True)


def output_name(index: int, count: int) -> str:
    return "the output" if count == 1 else f"output {index}"


def _ragged_shapes(tensor: torch.Tensor) -> list[torch.Size] | None:
    return [part.shape for part in tensor.detach().unbind()] if tensor.is_nested else None


def _output(index: int, answer: Answer) -> torch.Tensor:
    return answer.values[index]


def _update(position: int, index: int, answer: Answer) -> torch.Tensor:
    return tensors.tensors(answer.updated[position])[index]


def _gradient(index: int, answer: Answer) -> torch.Tensor | None:
    return answer.gradients[index]


def _matched(given: Answer, theirs: Answer) -> list[tuple[int, int]]:
    """Pairs of parameters with equal values, counted from the end. The nearest gradient breaks ties."""

    def distance(own: int, other: int) -> float:
        one, two = given.gradients[own], theirs.gradients[other]
        return (
            math.inf if one is None or two is None else Expected(two, atol=0).difference(one).max_error or 0
        )

    pairs, free = [], list(range(-len(theirs.parameters), 0))
    for own in range(-len(given.parameters), 0):
        if equal := [p for p in free if tensors.same_values(given.parameters[own], theirs.parameters[p])]:
            other = equal[0] if len(equal) == 1 else min(equal, key=functools.partial(distance, own))
            free.remove(other)
            pairs.append((own, other))
    return pairs


def _refuse_narrower(values: list[torch.Tensor], baseline_values: list[torch.Tensor]) -> None:
    """The default tolerance follows the dtype, so a narrower output would buy itself a looser one."""
    for value, theirs in zip(values, baseline_values, strict=False):
        if default_rtol(value.dtype) > default_rtol(theirs.dtype):
            got, wanted = tensors.dtype_name(value.dtype), tensors.dtype_name(theirs.dtype)
            raise Wrong(f"it returns {got} where the baseline returns {wanted}; set rtol to allow that")


def _check_small_update(
    name: str, expected: Expected, before: torch.Tensor, after: torch.Tensor
) -> str | None:
    without_update, rounding = expected.difference(before), 2 * rounding_error(after.dtype)
    if without_update.problem or not (step := without_update.max_error):
        return None
    if (error := expected.difference(after).max_error or 0) > max(step / 2, rounding):
        raise Wrong(
            f"its update of {name} is off by {error / step:.0%} of the step, which is smaller than the "
            "tolerance; if that is rounding, take a larger step"
        )
    if step <= rounding:
        return f"{name} would pass without its update, so the check proves nothing"
    return f"{name} moves by less than the tolerance, so its update is checked only to half its size"
