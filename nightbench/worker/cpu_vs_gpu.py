"""Rows in which an implementation has `on_cpu=True`: where each side runs, how it is timed, and its leaks."""

import gc
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from ..definition import Definition, Implementation
from ..method import Method
from ..records import LEAK_CYCLES
from . import tensors


def applies_to(definition: Definition) -> bool:
    return any(impl.on_cpu for impl in definition.implementations.values())


def device_of(impl: Implementation, row_device: str) -> str:
    return "cpu" if impl.on_cpu else row_device


def inputs_of(impl: Implementation, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(tensors.on_cpu(inputs)) if impl.on_cpu else inputs


def shared_method(method: Method) -> Method:
    """Wall time is the one clock that both devices share, and only warm caches can be given to both."""
    return replace(method, timer="wall", cache="warm")


def leaked_bytes(allocate_and_run: Callable[[], object], device: str) -> int:
    """How much allocated memory grows over many cycles."""

    def held_after(cycles: int) -> int:
        for _ in range(cycles):
            allocate_and_run()
        gc.collect()
        if device == "cuda":
            return torch.cuda.memory_allocated()
        # torch keeps no count for the CPU, and the process's size moves with every Python object.
        return tensors.size_bytes([x for x in gc.get_objects() if type(x) is torch.Tensor and x.is_cpu])

    before = held_after(1)
    return held_after(LEAK_CYCLES) - before
