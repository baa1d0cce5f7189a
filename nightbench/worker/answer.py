"""Runs an implementation once, and keeps what it computed for the gate."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch
from torch.utils import _pytree as pytree

from . import tensors
from .binding import Binding
from .poison import poisoned_allocations, spoil


class Wrong(Exception):
    """An implementation ran, and did not compute what it should."""


@dataclass
class Answer:
    output: Any
    updated: dict[int, Any]
    gradients: list[torch.Tensor]
    extra_bytes: int | None


def _copied(tree: Any) -> Any:
    return pytree.tree_map_only(torch.Tensor, lambda tensor: tensor.detach().clone(), tree)


def answer(binding: Binding, device: str, *, backward: bool) -> Answer:
    call, placement = binding.call, binding.placement
    placement.result = None
    with poisoned_allocations(device):
        before = _start_counting_memory(device)
        if call.setup:
            call.setup()
        output = binding.output
        call.run()
        extra_bytes = None
        if device == "cuda":
            torch.cuda.synchronize()
            extra_bytes = torch.cuda.max_memory_allocated() - before
    result, placement.result = placement.result, None
    gradients = []
    if backward:
        leaves = [tensor for tensor in tensors.tensors(placement.inputs) if tensor.requires_grad]
        gradients = [torch.zeros_like(x) if g is None else g for x, g in zip(leaves, result, strict=True)]
    else:
        output = result
    kept = Answer(_copied(output), _copied(binding.updated), _copied(gradients), extra_bytes)
    given = {tensors.address(tensor) for tensor in tensors.tensors(placement.inputs)}
    # A gradient may be the output's gradient itself, so only outputs are spoiled.
    spoil([tensor for tensor in tensors.tensors(output) if tensors.address(tensor) not in given])
    return kept


def changed_inputs(binding: Binding, pristine: tuple[Any, ...]) -> list[int]:
    """Positions of the inputs that differ from `pristine` without being declared in `updates`."""
    declared = {tensors.address(tensor) for tensor in tensors.tensors(binding.updated)}
    return [
        position
        for position, (used, original) in enumerate(zip(binding.placement.inputs, pristine, strict=True))
        for after, before in zip(tensors.tensors(used), tensors.tensors(original), strict=True)
        if tensors.address(after) not in declared and not tensors.identical(after, before)
    ]


def _start_counting_memory(device: str) -> int:
    if device != "cuda":
        return 0
    torch.cuda.synchronize()
    torch.cuda.reset_peak_memory_stats()
    return torch.cuda.memory_allocated()
