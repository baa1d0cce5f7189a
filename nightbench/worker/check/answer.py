"""Runs an implementation once, and keeps what it computed for the gate."""

import contextlib
import functools
import gc
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from .. import tensors
from ..binding import Binding
from .layout import Layout, layouts_of
from .poison import NAN, poison_outputs, poisoned_allocations


class Wrong(Exception):
    """An implementation ran, and did not compute what it should."""


class StrayWrite(Wrong):
    """It wrote to memory that is not its own, so nothing in this process can be trusted."""


@contextlib.contextmanager
def seen(when: str) -> Iterator[None]:
    """Says in a failure's reason when it happened."""
    try:
        yield
    except Wrong as wrong:
        raise type(wrong)(f"{when}, {wrong}") from None


@dataclass
class Answer:
    result: Any  # what was returned or, by a function that returns nothing, the inputs that it updated
    updated: dict[int, Any]  # by position among the inputs
    side_effects: set[int]  # the inputs that it changed, and that are no part of the result
    layouts: list[Layout | None]  # of the outputs
    differentiable: list[int] = field(default_factory=list)  # positions among the outputs
    gradients: list[torch.Tensor | None] = field(default_factory=list)  # of the inputs, then of `parameters`
    parameters: list[torch.Tensor] = field(default_factory=list)  # that need a gradient, and are no inputs
    buffers: dict[int, torch.Tensor] = field(default_factory=dict)  # prepared and returned, as they began
    changed_prepared: bool = False
    random: bool = False  # it drew from torch's generators
    extra_bytes: int | None = None

    @property
    def outputs(self) -> list[Any]:
        return [leaf for leaf in tensors.leaves(self.result) if leaf is not None]

    @property
    def values(self) -> list[torch.Tensor]:
        return list(map(torch.as_tensor, self.outputs))

    @functools.cached_property
    def compared(self) -> list[Any]:
        """Every leaf that the gate looks at."""
        updates = (self.updated[position] for position in sorted(self.side_effects))
        return [*self.outputs, *(x for value in updates for x in tensors.tensors(value)), *self.gradients]

    def again(self, binding: Binding, returned: Any, forward: Any = None) -> "Answer":
        """The answer of a later call, with nothing copied. A backward call returns only gradients."""
        if binding.backward:
            return replace(self, result=self.result if forward is None else forward, gradients=list(returned))
        return replace(self, result=_result(returned, binding.updated), updated=binding.updated)


def answer(
    binding: Binding, device: str, originals: tuple[Any, ...], *, declared: bool = True, fill: int = NAN
) -> Answer:
    """A reference has not `declared` its updates, so they are found by comparing with `originals`."""
    input_copy = binding.input_copy
    input_copy.result = None
    binding.reseed()
    generators, blanks = _generator_states(device), tensors.clone(binding.prepared)
    with poisoned_allocations(device, fill), _garbage_kept():
        peak = _Peak(device)
        binding.restore()
        binding.forward_pass() if binding.backward else binding.call.run()
        with peak.paused():  # Copied now, since a backward pass may write over what the forward pass gave.
            output = binding.output if binding.backward else input_copy.result
            given = _forward_answer(binding, output, originals, declared)
        if binding.backward:
            input_copy.run(binding.backward_pass)
        given.extra_bytes = peak.read()
    returned, input_copy.result = input_copy.result, None
    if binding.backward:
        _updated(binding, originals, declared)
        given.differentiable, given.gradients = binding.differentiable, _kept(list(returned), binding)
        given.parameters = tensors.clone([parameter.detach() for parameter in binding.parameters])
    given.random = not all(map(torch.equal, generators, _generator_states(device)))
    given.changed_prepared = not all(map(tensors.identical, binding.prepared, blanks))
    whole = {(tensors.address(x), x.nbytes) for x in tensors.tensors(output) if not binding.backward}
    for index, (buffer, blank) in enumerate(zip(binding.prepared, blanks, strict=True)):
        if (tensors.address(buffer), blank.untyped_storage().nbytes()) in whole:
            given.buffers[index] = blank
    poison_outputs(binding.not_among_arguments(output))
    return given


def _forward_answer(binding: Binding, output: Any, originals: tuple[Any, ...], declared: bool) -> Answer:
    updated = _updated(binding, originals, declared)
    result = _result(output, updated)
    in_result, written = tensors.tensors(result), tensors.addresses(updated)
    changed = binding.input_copy.changed_from(originals, ignoring=()) if updated else []
    side_effects = {
        p for p, x in changed if p in updated and not any(tensors.overlap(x, y) for y in in_result)
    }
    read_only = {p: x for p, x in enumerate(binding.input_copy.inputs) if not tensors.addresses(x) & written}
    kept_result, kept_updates = _kept((result, updated), binding)
    return Answer(kept_result, kept_updates, side_effects, layouts_of(result, read_only))


def _updated(binding: Binding, originals: tuple[Any, ...], declared: bool) -> dict[int, Any]:
    updated = dict(binding.updated)
    for position, _ in binding.input_copy.changed_from(originals, ignoring=updated):
        if declared:
            raise Wrong(f"it changed input {position}; if that is meant, declare updates={position}")
        updated[position] = binding.input_copy.inputs[position]
    return updated


def _result(output: Any, updated: dict[int, Any]) -> Any:
    if output is not None:
        return output
    in_order = tuple(updated[position] for position in sorted(updated))
    return in_order[0] if len(in_order) == 1 else in_order


def _kept(tree: Any, binding: Binding) -> Any:
    """A copy. A tensor subclass could put its work off until it is read, so the inputs are gone by then."""
    tree = tensors.clone(tree)
    if not (special := [x for x in tensors.of_any_kind(tree) if not tensors.is_ordinary(x)]):
        return tree
    written = tensors.addresses(binding.updated)
    inputs = [x for x in tensors.tensors(binding.input_copy.inputs) if tensors.address(x) not in written]
    with tensors.zeroed(inputs if any(x.layout == torch.strided for x in special) else []), torch.no_grad():
        return tensors.rebuilt(tree, special, [x.clone() for x in special])


def _generator_states(device: str) -> list[torch.Tensor]:
    return [torch.get_rng_state(), *([torch.cuda.get_rng_state()] if device == "cuda" else [])]


@contextlib.contextmanager
def _garbage_kept() -> Iterator[None]:
    """Old tensors freed during a call would hide some of its peak, and come back to it unpoisoned."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


class _Peak:
    """The most that a call holds in torch's GPU allocator, above what was there before. None on a CPU."""

    def __init__(self, device: str) -> None:
        self._on_gpu, self._peak, self._others = device == "cuda", 0, 0
        if self._on_gpu:
            torch.cuda.synchronize()
            torch.cuda.reset_peak_memory_stats()
            self._others = _allocated("current")

    def read(self) -> int | None:
        if not self._on_gpu:
            return None
        torch.cuda.synchronize()
        self._peak = max(self._peak, _allocated("peak") - self._others)
        return self._peak

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """What is allocated inside does not count."""
        before = self.read() is not None and _allocated("current")
        yield
        if self._on_gpu:
            self._others += _allocated("current") - before
            torch.cuda.reset_peak_memory_stats()


def _allocated(when: str) -> int:
    """What was asked for, since the block that serves a request may be up to 1 MiB larger."""
    kind = "requested_bytes" if torch.cuda.get_allocator_backend() == "native" else "allocated_bytes"
    return int(torch.cuda.memory_stats_as_nested_dict()[kind]["all"][when])
