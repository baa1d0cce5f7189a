"""Whether memory grows over many cycles of allocating the inputs, running, and letting both go."""

from __future__ import annotations

import gc

import torch

from ...benchmark import _Implementation
from ...records import LEAK_CYCLES
from .. import tensors
from .gate import TIMED_SEED, Gate


def leaked_bytes(gate: Gate, impl: _Implementation) -> int:
    def held_after(cycles: int) -> int:
        for _ in range(cycles):
            gate.bind(impl, gate.place(impl, TIMED_SEED)).call.once()
        gc.collect()
        if gate.device_of(impl) == "cuda":
            return torch.cuda.memory_allocated()
        # torch keeps no count for the CPU, and the process's size moves with every Python object.
        return tensors.size_bytes([x for x in gc.get_objects() if type(x) is torch.Tensor and x.is_cpu])

    before = held_after(1)
    return held_after(LEAK_CYCLES) - before
