"""The correctness gate: nothing is timed until it has given the right answer twice."""

import random
import sys
from collections.abc import Iterator
from typing import Any

import torch

from ... import inputs_hash
from ...definition import Definition, Implementation, Params, evaluate
from ...errors import NightbenchError
from ...records import Measurement, Role, Status
from .. import input_values, tensors
from ..binding import Binding, InputCopy, applied, as_arguments
from ..cpu_vs_gpu import device_of, inputs_of
from ..failures import recorded_in
from .answer import Answer, Wrong, answer
from .expectation import Expectation
from .poison import poisoned_allocations

# The timed inputs are the same every night, so that time which depends on the data stays put.
TIMED_SEED = 0

Results = dict[str, Measurement]  # by implementation


class Gate:
    """Checks a row's implementations, and writes the findings into their measurements."""

    def __init__(
        self, definition: Definition, params: Params, mode: str, device: str, results: Results
    ) -> None:
        self._definition, self._params, self._mode, self._device = definition, params, mode, device
        self.results = results
        self.inputs: tuple[Any, ...] = ()
        self.inputs_hash: str | None = None
        self._buffers: dict[str, tuple[Any, ...]] = {}
        self._expectation = Expectation(None, None, None)

    def passing(self) -> list[Implementation]:
        """The implementations that have not failed, candidates first."""
        impls = self._definition.implementations
        passing = [impls[name] for name, result in self.results.items() if result.status == Status.OK]
        return sorted(passing, key=lambda impl: impl.role != Role.CANDIDATE)

    def in_turn(self) -> Iterator[Implementation]:
        """Each passing implementation, unless all candidates turn out to be skipped."""
        for impl in self.passing():
            if all(r.status == Status.SKIPPED for r in self.results.values() if r.role == Role.CANDIDATE):
                self.skip_all("no candidate can run here")
                return
            yield impl

    def skip_all(self, reason: str) -> None:
        for impl in self.passing():
            self.results[impl.name].status, self.results[impl.name].reason = Status.SKIPPED, reason

    def copy_inputs(self, impl: Implementation, seed: int, reusing: Any = None) -> InputCopy:
        """A copy of the inputs for `impl`, in the tensors of `reusing` where they fit."""
        inputs = tensors.refilled(reusing, inputs_of(impl, self.inputs))
        return InputCopy(inputs, seed, self._device if impl.on_cpu else None)

    def bind(self, impl: Implementation, input_copy: InputCopy) -> Binding:
        return Binding(impl, input_copy, self._params, self._mode)

    def check(self, fresh_seed: int) -> None:
        # The second pass refills the same tensors, which exposes a result cached from the first.
        values = []
        for seed in (fresh_seed, TIMED_SEED):
            self._check_on(seed)
            values.append(input_values.summarise(self.inputs))
        self.inputs_hash = inputs_hash.encode(values[1], values[0])
        self._buffers.clear()

    def recheck(self, impl: Implementation, binding: Binding) -> None:
        """After timing, the very call that was timed must still be right."""
        try:
            self._judge(impl, self._answer(impl, binding))
        except Wrong as wrong:
            raise Wrong(f"after repeated calls, {wrong}") from None

    def _check_on(self, seed: int) -> None:
        definition, params = self._definition, self._params | {"mode": self._mode}
        compare = self._compare if "compare" in definition.hooks else None
        self._expectation = Expectation(
            evaluate(definition.rtol, params), evaluate(definition.atol, params), compare
        )
        self.make_inputs(seed)
        self._expectation.masks = self._masks()
        answers: dict[str, Answer] = {}
        # Candidates run before the right answer exists anywhere in memory.
        for impl in self.in_turn():
            with recorded_in(self.results[impl.name]):
                input_copy = self.copy_inputs(impl, seed, self._buffers.get(impl.name))
                self._buffers[impl.name] = input_copy.inputs
                with poisoned_allocations(device_of(impl, self._device)):
                    binding = self.bind(impl, input_copy)
                answers[impl.name] = self._answer(impl, binding)
                self.results[impl.name].path = binding.path()
        if self.passing():
            self._choose_expected(answers, seed)
        for impl in self.passing():
            with recorded_in(self.results[impl.name]):
                self._judge(impl, answers.pop(impl.name))

    def make_inputs(self, seed: int) -> None:
        random.seed(seed)
        torch.manual_seed(seed)
        if numpy := sys.modules.get("numpy"):
            numpy.random.seed(seed)
        self.inputs = ()
        named = {"device": self._device, "mode": self._mode} | self._params
        with poisoned_allocations(self._device):  # An `out` buffer is among the inputs.
            self.inputs = as_arguments(evaluate(self._definition.hooks["inputs"], named))
        if len(self.inputs) == 1 and self.inputs[0] is None:
            raise NightbenchError("@inputs returned nothing; it must return a tuple of arguments")
        loose = tensors.tensors([value for value in self.inputs if not isinstance(value, torch.nn.Module)])
        if self._mode == "bwd" and not any(tensor.requires_grad for tensor in loose):
            for tensor in loose:
                tensor.requires_grad_(tensor.is_floating_point())

    def _masks(self) -> tuple[torch.Tensor | None, ...]:
        if "mask" not in self._definition.hooks:
            return ()
        masks = as_arguments(applied(self._definition.hooks["mask"], self.inputs, self._params)())
        if not all(mask is None or getattr(mask, "dtype", None) is torch.bool for mask in masks):
            raise NightbenchError("@mask must return a bool tensor, or one or None for each output")
        if not any(mask is None or mask.any() for mask in masks):
            raise NightbenchError("@mask is false everywhere, so nothing would be checked")
        return masks

    def _answer(self, impl: Implementation, binding: Binding) -> Answer:
        given = answer(binding, device_of(impl, self._device), inputs_of(impl, self.inputs))
        if impl.role != Role.YARDSTICK and all(leaf is None for leaf in tensors.leaves(given.result)):
            raise Wrong("it returned nothing; if it works in place, declare that with updates=")
        # The last check's figures are kept, so a first call's autotuning and workspaces stay out.
        if given.extra_bytes is not None:
            result = self.results[impl.name]
            result.extra_bytes = given.extra_bytes
            result.peak_bytes = given.extra_bytes + tensors.size_bytes(
                (binding.arguments, binding.output_gradients)
            )
        return given

    def _choose_expected(self, answers: dict[str, Answer], seed: int) -> None:
        expectation, reference = self._expectation, self._definition.hooks.get("reference")
        for impl in (impl for impl in self.passing() if impl.role == Role.BASELINE):
            with recorded_in(self.results[impl.name]):
                expectation.refuse_nan(answers[impl.name])
                expectation.source = impl.name
                expectation.expected = expectation.baseline = answers[impl.name]
            if expectation.source:
                break
        if reference:
            impl = Implementation("reference", Role.BASELINE, reference)
            binding = self.bind(impl, self.copy_inputs(impl, seed))
            expectation.source = "reference"
            expectation.expected = answer(binding, self._device, self.inputs, declared=False)
            if expectation.has_nan(expectation.expected):
                raise NightbenchError("the reference's result has NaN or unwritten elements")

    def _judge(self, impl: Implementation, given: Answer) -> None:
        if impl.role != Role.YARDSTICK:
            self._expectation.check(given, self.results[impl.name])

    def _compare(self, result: Any, expected: Any) -> object:
        params = self._params | {"inputs": self.inputs}
        return applied(self._definition.hooks["compare"], (result, expected), params)()
