"""Runs an implementation once, and keeps what it computed for the gate."""

import contextlib
import gc
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch

from .. import tensors
from ..binding import Binding
from .poison import poison_outputs, poisoned_allocations


class Wrong(Exception):
    """An implementation ran, and did not compute what it should."""


@dataclass
class Answer:
    result: Any  # what was returned or, by a function that returns nothing, the inputs that it updated
    updated: dict[int, Any]  # by position among the inputs
    side_effects: set[int]  # the updated inputs that are no part of the result
    differentiable: list[int]  # positions among the outputs
    gradients: list[torch.Tensor | None]
    extra_bytes: int | None

    @property
    def values(self) -> list[torch.Tensor]:
        return [torch.as_tensor(leaf).detach() for leaf in tensors.leaves(self.result) if leaf is not None]


def answer(binding: Binding, device: str, originals: tuple[Any, ...], *, declared: bool = True) -> Answer:
    """A reference has not `declared` its updates, so they are found by comparing with `originals`."""
    call, input_copy = binding.call, binding.input_copy
    input_copy.result = None
    torch.manual_seed(input_copy.seed + 1)  # Dropout draws the same numbers on every side.
    with poisoned_allocations(device), _garbage_kept():
        before = _start_counting_memory(device)
        if call.setup:
            call.setup()
        output = binding.output
        call.run()
        extra_bytes = None
        if device == "cuda":
            torch.cuda.synchronize()
            extra_bytes = torch.cuda.max_memory_allocated() - before
    returned, input_copy.result = input_copy.result, None
    output, gradients = (output, list(returned)) if binding.backward else (returned, [])
    updated = dict(binding.updated)
    for position in input_copy.changed_from(originals, ignoring=updated):
        if declared:
            raise Wrong(f"it changed input {position}; if that is meant, declare updates={position}")
        updated[position] = input_copy.inputs[position]
    result = output
    if output is None:
        in_order = tuple(updated[position] for position in sorted(updated))
        result = in_order[0] if len(in_order) == 1 else in_order
    in_result, in_arguments = tensors.addresses(result), tensors.addresses(binding.arguments)
    side_effects = {
        position for position, value in updated.items() if not tensors.addresses(value) & in_result
    }
    kept = tensors.clone((result, updated, gradients))
    poison_outputs(
        [tensor for tensor in tensors.tensors(output) if tensors.address(tensor) not in in_arguments]
    )
    return Answer(kept[0], kept[1], side_effects, binding.differentiable, kept[2], extra_bytes)


@contextlib.contextmanager
def _garbage_kept() -> Iterator[None]:
    """Old tensors freed during a call would hide some of its peak, and come back to it unpoisoned."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def _start_counting_memory(device: str) -> int:
    if device != "cuda":
        return 0
    torch.cuda.synchronize()
    torch.cuda.reset_peak_memory_stats()
    return torch.cuda.memory_allocated()
