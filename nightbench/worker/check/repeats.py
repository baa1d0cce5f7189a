"""Checks the result of every timed call, outside the timed span, and makes more calls where those are few."""

import dataclasses
import functools
import time
import weakref
from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch

from ...definition import Implementation
from ...records import Role
from .. import current_impl, tensors
from ..binding import Binding
from ..process import ProcessState
from ..timing.harness import Call, Harness
from .answer import Wrong, seen
from .gate import Gate
from .poison import NAN, poison_outputs, poisoned_allocations

# 50 calls miss a fault that strikes one call in ten on 0.5% of rows. 100 miss one in twenty as rarely.
_FEWEST_CALLS, _MOST_CALLS = 50, {"cuda": 100, "cpu": 200}
_FEWEST_WITHIN_US = 50_000
_MORE_WITHIN_S = {"cuda": 0.02, "cpu": 0.1}  # checking included
_OTHERS_EVERY = 8  # copies of the inputs


class Repeats:
    def __init__(self, gate: Gate) -> None:
        self._gate, self.process = gate, ProcessState()
        self._checked: Counter[str] = Counter()

    def calls(self, bindings: Sequence[Binding]) -> list[Call]:
        """The calls to be timed. On a GPU a check costs as much as a sample, so others' are checked less."""
        impl = bindings[0].impl
        every = 1 if impl.role == Role.CANDIDATE or self._gate.workload.device == "cpu" else _OTHERS_EVERY
        return [
            dataclasses.replace(each.call, check=functools.partial(self._after_timed_call, each))
            if index % every == 0
            else each.call
            for index, each in enumerate(bindings)
        ]

    def top_up(self, bindings: Sequence[Binding], time_us: float, harness: Harness) -> None:
        impl = bindings[0].impl
        fewest = min(_FEWEST_CALLS, _FEWEST_WITHIN_US // time_us)
        device = self._gate.workload.device_of(impl)
        deadline = time.perf_counter() + _MORE_WITHIN_S[device]
        # A timed call that follows an untimed one finds the right answer in its memory, and so proves less.
        done = 0 if harness.leads(bindings[0].call) else self._checked[impl.name]
        for index in range(done, _MOST_CALLS[device]):
            if index >= fewest and time.perf_counter() + time_us / 1e6 > deadline:
                return
            binding = bindings[index % len(bindings)]
            if self._is_random(impl):
                binding.reseed()
            binding.call.once()
            harness.synchronise()
            self.process.refuse_changes()
            self._count(binding, None)

    def compare(self, binding: Binding, returned: Any = None) -> None:
        """Check the binding's latest call, or the one that `returned` this."""
        accepted = self._gate.accepted[binding.impl.name]
        given = accepted.again(binding, binding.input_copy.result if returned is None else returned)
        self._gate.expectation.check_again(given, accepted)

    def _after_timed_call(self, binding: Binding, returned: Any) -> None:
        self.process.refuse_changes()
        if binding.impl.role != Role.YARDSTICK and not self._is_random(binding.impl):
            self._count(binding, returned)

    def _is_random(self, impl: Implementation) -> bool:
        """Then its result is known only for a call right after seeding, as with dropout."""
        expectation = self._gate.expectation
        if expectation.compare and self._gate.accepted[impl.name].random:
            return True
        return bool(expectation.expected and expectation.expected.answer.random)

    def _count(self, binding: Binding, returned: Any) -> None:
        self._checked[binding.impl.name] += 1
        binding.input_copy.callers.append(binding.impl)
        try:
            self.compare(binding, returned)
        except Wrong:
            with seen(f"after repeated calls, on call {self._checked[binding.impl.name]}"):
                self._refuse_changed_inputs(binding)
                raise
        _poison_result(binding, returned)
        for index, blank in self._gate.accepted[binding.impl.name].buffers.items():
            if tensors.fits(blank, buffer := binding.prepared[index : index + 1]):
                tensors.overwrite(buffer, [blank])

    def _refuse_changed_inputs(self, binding: Binding) -> None:
        """The sides share their timed inputs, so the fault may lie with whoever was called before."""
        impl, input_copy = binding.impl, binding.input_copy
        for position in input_copy.changed_from(self._gate.workload.inputs_of(impl), binding.updated):
            before = input_copy.callers[0]
            current_impl.report(min(before, impl, key=lambda each: each.role != Role.CANDIDATE).name)
            raise Wrong(f"it changed input {position}; if that is meant, declare updates={position}")


def _poison_result(binding: Binding, returned: Any) -> None:
    """The next call gets this one's memory, where what it left unwritten would still be right.

    Filler takes the result's place until then. A result that outlives our reference is written over instead.
    """
    input_copy = binding.input_copy
    outputs = [
        (weakref.ref(output), output.untyped_storage().nbytes(), output.device)
        for output in binding.not_among_arguments(input_copy.result if returned is None else returned)
    ]
    if not all(device.type == "cuda" for *_, device in outputs):
        with poisoned_allocations("cpu", 0):  # glibc fills what is freed with the complement.
            input_copy.result = None
    input_copy.result = None
    input_copy.result = [
        torch.full((size,), NAN, dtype=torch.uint8, device=device)
        for ref, size, device in outputs
        if ref() is None
    ]
    if kept := [output for ref, *_ in outputs if (output := ref()) is not None]:
        poison_outputs(kept)
