"""The correctness gate: nothing is timed until it has given the right answer twice."""

from __future__ import annotations

import random
import sys
from typing import Any, cast

import torch

from ...benchmark import Benchmark, Requires, _evaluate, _Implementation
from ...errors import NightbenchError
from ...records import Measurement, Role, Status
from .. import tensors
from ..binding import Binding, Placement, applied, as_arguments
from ..failures import charged_to
from .agreement import Standard
from .answer import Answer, Wrong, answer
from .poison import poisoned_allocations

# The timed inputs are the same every night, so that time which depends on the data stays put.
TIMED_SEED = 0


class Gate:
    """Checks a row's implementations, and writes the findings into their measurements."""

    def __init__(
        self, bench: Benchmark, params: dict[str, Any], mode: str, device: str, lines: dict[str, Measurement]
    ) -> None:
        self._bench, self._params, self._mode, self._device, self._lines = bench, params, mode, device, lines
        self.inputs: tuple[Any, ...] = ()
        self._buffers: dict[str, tuple[Any, ...]] = {}
        self._standard = Standard(None, None, None)

    def standing(self) -> list[_Implementation]:
        """The implementations that have not failed, candidates first."""
        impls = [
            impl
            for impl in self._bench._implementations.values()
            if self._lines[impl.name].status == Status.OK
        ]
        return sorted(impls, key=lambda impl: impl.role != Role.CANDIDATE)

    def inputs_of(self, impl: _Implementation) -> tuple[Any, ...]:
        return cast("tuple[Any, ...]", tensors.on_cpu(self.inputs)) if impl.on_cpu else self.inputs

    def device_of(self, impl: _Implementation) -> str:
        return "cpu" if impl.on_cpu else self._device

    def place(self, impl: _Implementation, seed: int, reusing: Any = None) -> Placement:
        """A copy of the inputs for `impl`, in the tensors of `reusing` where they fit."""
        inputs = tensors.refilled(reusing, self.inputs_of(impl))
        return Placement(inputs, seed, self._device if impl.on_cpu else None)

    def bind(self, impl: _Implementation, placement: Placement) -> Binding:
        return Binding(impl, placement, self._params, self._mode)

    def check(self, fresh_seed: int) -> None:
        # The second pass refills the same tensors, which exposes a result cached from the first.
        for seed in (fresh_seed, TIMED_SEED):
            self._check_on(seed)
        self._buffers.clear()

    def recheck(self, impl: _Implementation, binding: Binding) -> None:
        """After timing, the very call that was timed must still be right."""
        try:
            self._judge(impl, self._answer(impl, binding))
        except Wrong as wrong:
            raise Wrong(f"after repeated calls, {wrong}") from None

    def _check_on(self, seed: int) -> None:
        bench, params = self._bench, self._params | {"mode": self._mode}
        compare = self._compare if "compare" in bench._hooks else None
        self._standard = Standard(_evaluate(bench._rtol, params), _evaluate(bench._atol, params), compare)
        self.make_inputs(seed)
        self._standard.masks = self._masks()
        answers: dict[str, Answer] = {}
        # Candidates run before the right answer exists anywhere in memory.
        for impl in self.standing():
            with charged_to(self._lines[impl.name]):
                placement = self.place(impl, seed, self._buffers.get(impl.name))
                self._buffers[impl.name] = placement.inputs
                with poisoned_allocations(self.device_of(impl)):
                    binding = self.bind(impl, placement)
                answers[impl.name] = self._answer(impl, binding)
                self._lines[impl.name].path = binding.path()
        self._choose_expected(answers, seed)
        for impl in self.standing():
            with charged_to(self._lines[impl.name]):
                self._judge(impl, answers.pop(impl.name))

    def make_inputs(self, seed: int) -> None:
        random.seed(seed)
        torch.manual_seed(seed)
        if numpy := sys.modules.get("numpy"):
            numpy.random.seed(seed)
        self.inputs = ()
        named = {"device": self._device, "mode": self._mode} | self._params
        with poisoned_allocations(self._device):  # An `out` buffer is among the inputs.
            self.inputs = as_arguments(_evaluate(self._bench._hooks["inputs"], named))
        if len(self.inputs) == 1 and self.inputs[0] is None:
            raise NightbenchError("@inputs returned nothing; it must return a tuple of arguments")
        loose = tensors.tensors([value for value in self.inputs if not isinstance(value, torch.nn.Module)])
        if self._mode == "bwd" and not any(tensor.requires_grad for tensor in loose):
            for tensor in loose:
                tensor.requires_grad_(tensor.is_floating_point())

    def _masks(self) -> tuple[torch.Tensor | None, ...]:
        if "mask" not in self._bench._hooks:
            return ()
        masks = as_arguments(applied(self._bench._hooks["mask"], self.inputs, self._params)())
        if not all(mask is None or getattr(mask, "dtype", None) is torch.bool for mask in masks):
            raise NightbenchError("@mask must return a bool tensor, or one or None for each output")
        if not any(mask is None or mask.any() for mask in masks):
            raise NightbenchError("@mask is false everywhere, so nothing would be checked")
        return masks

    def _answer(self, impl: _Implementation, binding: Binding) -> Answer:
        given = answer(binding, self.device_of(impl), self.inputs_of(impl))
        if impl.role != Role.YARDSTICK and all(leaf is None for leaf in tensors.leaves(given.result)):
            raise Wrong("it returned nothing; if it works in place, declare that with updates=")
        # The last check's figures stand, so a first call's autotuning and workspaces stay out.
        if given.extra_bytes is not None:
            line = self._lines[impl.name]
            line.extra_bytes = given.extra_bytes
            line.peak_bytes = given.extra_bytes + tensors.size_bytes(
                (binding.arguments, binding.output_gradients)
            )
        return given

    def _choose_expected(self, answers: dict[str, Answer], seed: int) -> None:
        standard, reference = self._standard, self._bench._hooks.get("reference")
        for impl in (impl for impl in self.standing() if impl.role == Role.BASELINE):
            with charged_to(self._lines[impl.name]):
                standard.refuse_nan(answers[impl.name])
                standard.source = impl.name
                standard.expected = standard.baseline = answers[impl.name]
            if standard.source:
                break
        if reference:
            impl = _Implementation("reference", Role.BASELINE, reference, None, Requires(), (), None)
            binding = self.bind(impl, self.place(impl, seed))
            standard.source = "reference"
            standard.expected = answer(binding, self._device, self.inputs, declared=False)
            if standard.has_nan(standard.expected):
                raise NightbenchError("the reference's result has NaN or unwritten elements")

    def _judge(self, impl: _Implementation, given: Answer) -> None:
        if impl.role != Role.YARDSTICK:
            self._standard.hold(given, self._lines[impl.name])

    def _compare(self, result: Any, expected: Any) -> object:
        return applied(
            self._bench._hooks["compare"], (result, expected), self._params | {"inputs": self.inputs}
        )()
