"""Checks the results of timed calls, outside the timed span, and of enough more to catch a rare fault."""

import dataclasses
import functools
import gc
import time
import weakref
from collections import Counter
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from ...definition import Implementation
from ...records import Role
from .. import current_impl, failures, tensors
from ..binding import Binding
from ..process import ProcessState
from ..timing.harness import Call, Harness
from .answer import Wrong, seen
from .gate import Gate
from .poison import NAN, poison_outputs, poisoned_allocations

# 50 calls miss a fault that strikes one call in ten on 0.5% of rows. 100 miss one in twenty as rarely.
_FEWEST_CALLS, _MOST_CALLS = 50, {"cuda": 100, "cpu": 200}
_LONGEST_FOR_FEWEST_US = 1200
_MORE_WITHIN_S = {"cuda": 0.02, "cpu": 0.1}  # checking included


class Repeats:
    def __init__(self, gate: Gate, harness: Harness) -> None:
        self._gate, self._harness, self.process = gate, harness, ProcessState()
        self._checked: Counter[str] = Counter()

    def checked_call(self, binding: Binding) -> Call:
        return dataclasses.replace(binding.call, check=functools.partial(self._after_timed_call, binding))

    def top_up(self, binding: Binding, time_us: float) -> None:
        """More calls like the timed ones, each on poisoned memory and checked at once."""
        impl, harness = binding.impl, self._harness
        device = self._gate.workload.device_of(impl)
        fewest = _FEWEST_CALLS if time_us < _LONGEST_FOR_FEWEST_US else 0
        deadline = time.perf_counter() + _MORE_WITHIN_S[device]
        # Other timed calls found the right answer in their memory, left by an earlier call, and prove less.
        on_poison = harness.checks_each_call and not (harness.keeps_warm(binding.call) or binding.backward)
        for index in range(self._checked[impl.name] * on_poison, _MOST_CALLS[device]):
            if index >= fewest and time.perf_counter() + time_us / 1e6 > deadline:
                return
            if self._is_random(impl):
                binding.reseed()
            binding.restore()
            harness.flush()
            forward = _run(binding)
            harness.synchronise()
            self.process.refuse_changes()
            self._check(binding, None, forward)
            self._poison(binding)

    def compare(self, binding: Binding, returned: Any = None, forward: Any = None) -> None:
        """Check the binding's latest call, or the one that `returned` this."""
        accepted = self._gate.accepted[binding.impl.name]
        returned = binding.input_copy.result if returned is None else returned
        self._gate.expectation.check_again(accepted.again(binding, returned, forward), accepted)

    def _after_timed_call(self, binding: Binding, intact: bool, returned: Any) -> None:
        impl = binding.impl
        if intact:
            # After a whole batch there is no telling who changed it, and candidates are the likeliest.
            current_impl.report((impl if self._harness.checks_each_call else self._gate.passing()[0]).name)
            self.process.refuse_changes()
            current_impl.report(impl.name)
        # The sides share each copy of the inputs, which keeps only its last result.
        gone = returned is None and binding.input_copy.computed_by is not binding.timed
        if gone or impl.role == Role.YARDSTICK or self._is_random(impl):
            return
        if intact:
            self._check(binding, returned)
        elif impl.role == Role.CANDIDATE and returned is None:
            self._check_earlier(binding)
        if self._harness.checks_each_call:
            self._poison(binding)

    def _check_earlier(self, binding: Binding) -> None:
        """A result in memory that the implementation keeps, as a graph does, may have been overwritten."""
        try:
            self._check(binding, None)
            return
        except Wrong as wrong:
            reason = str(wrong)
        except RuntimeError:  # torch.compile refuses to read a graph's overwritten output.
            if failures.gpu_is_lost():
                raise
            return
        storages = [StorageWeakRef(x.untyped_storage()) for x in tensors.tensors(binding.input_copy.result)]
        binding.input_copy.result = binding.input_copy.computed_by = None
        gc.collect()  # From Python 3.12 the failure's traceback is in a cycle, and holds the result.
        if all(storage.expired() for storage in storages):
            raise Wrong(reason)

    def _is_random(self, impl: Implementation) -> bool:
        """Then its result is known only for a call right after seeding, as with dropout."""
        expectation = self._gate.expectation
        if expectation.compare and self._gate.accepted[impl.name].random:
            return True
        return bool(expectation.expected and expectation.expected.answer.random)

    def _check(self, binding: Binding, returned: Any, forward: Any = None) -> None:
        self._checked[binding.impl.name] += 1
        binding.input_copy.checked_for.append(binding.impl)
        try:
            self.compare(binding, returned, forward)
        except Wrong:
            with seen(f"after repeated calls, in check {self._checked[binding.impl.name]}"):
                self.refuse_changed_inputs(binding)
                raise

    def _poison(self, binding: Binding) -> None:
        _poison_result(binding)
        for index, blank in self._gate.accepted[binding.impl.name].buffers.items():
            if tensors.fits(blank, buffer := binding.prepared[index : index + 1]):
                tensors.overwrite(buffer, [blank])

    def refuse_changed_inputs(self, binding: Binding) -> None:
        """The sides share their timed inputs, so the fault may lie with whoever was called before."""
        impl, input_copy = binding.impl, binding.input_copy
        for position, _ in input_copy.changed_from(self._gate.workload.inputs_of(impl), binding.updated):
            callers = (*input_copy.checked_for, *self._gate.passing())
            sharing = (each for each in callers if each.role == Role.CANDIDATE and not each.updates)
            current_impl.report((impl if impl.updates else next(sharing, impl)).name)
            raise Wrong(f"it changed input {position}; if that is meant, declare updates={position}")


def _run(binding: Binding) -> Any:
    """One call. With a backward pass, it gives a copy of the forward's output, which that may write over."""
    if not binding.backward:
        binding.call.run()
        return None
    binding.forward_pass()
    output, kept = binding.output, tensors.clone(binding.output)
    in_use = tensors.addresses(binding.input_copy.run(binding.backward_pass))
    poison_outputs([x for x in binding.not_among_arguments(output) if tensors.address(x) not in in_use])
    return kept


def _poison_result(binding: Binding) -> None:
    """The next call gets this one's memory, where what it left unwritten would still be right.

    Filler takes the result's place until then. A result that outlives our reference is written over instead.
    """
    input_copy = binding.input_copy
    outputs = [
        (weakref.ref(output), output.untyped_storage().nbytes(), output.device)
        for output in binding.not_among_arguments(input_copy.result)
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
