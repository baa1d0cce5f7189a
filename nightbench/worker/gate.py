"""The correctness gate: nothing is timed until it has given the right answer twice."""

from __future__ import annotations

import random
import sys
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ..benchmark import Benchmark, Requires, _evaluate, _Implementation, _named
from ..errors import NightbenchError
from ..records import Measurement
from . import tensors
from .answer import Answer, Wrong, answer, changed_inputs
from .binding import Binding, Placement, applied, as_arguments
from .failures import charged_to
from .tolerance import default_rtol, difference, has_nan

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
        self._expected: Answer | None = None
        self._expected_from: str | None = None
        self._baseline_dtypes: list[torch.dtype] | None = None

    def standing(self) -> list[_Implementation]:
        """The implementations that have not failed, candidates first."""
        impls = [
            impl for impl in self._bench._implementations.values() if self._lines[impl.name].status == "ok"
        ]
        return sorted(impls, key=lambda impl: impl.role != "candidate")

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
        self._expected = None
        self.inputs = self._make_inputs(seed)
        answers: dict[str, Answer] = {}
        # Candidates run before the right answer exists anywhere in memory.
        for impl in self.standing():
            with charged_to(self._lines[impl.name]):
                inputs = tensors.refilled(self._buffers.get(impl.name), self.inputs)
                self._buffers[impl.name] = inputs
                binding = Binding(impl, Placement(inputs, seed), self._params, self._mode)
                answers[impl.name] = self._answer(impl, binding)
                self._note_memory(impl, binding, answers[impl.name])
        self._choose_expected(answers, seed)
        for impl in self.standing():
            with charged_to(self._lines[impl.name]):
                self._judge(impl, answers.pop(impl.name))

    def _make_inputs(self, seed: int) -> tuple[Any, ...]:
        random.seed(seed)
        torch.manual_seed(seed)
        if numpy := sys.modules.get("numpy"):
            numpy.random.seed(seed)
        inputs = as_arguments(
            _evaluate(self._bench._hooks["inputs"], {"device": self._device} | self._params)
        )
        given = tensors.tensors(inputs)
        if self._mode == "bwd" and not any(tensor.requires_grad for tensor in given):
            for tensor in given:
                tensor.requires_grad_(tensor.is_floating_point())
        return inputs

    def _answer(self, impl: _Implementation, binding: Binding) -> Answer:
        given = answer(binding, self._device, backward=self._mode == "bwd")
        if changed := changed_inputs(binding, self.inputs):
            raise Wrong(f"it changed input {changed[0]}; if that is meant, declare updates={changed[0]}")
        if not binding.placement.output_gradients_intact():
            raise Wrong("it changed the output's gradient")
        if impl.role != "yardstick" and not _values(given):
            raise Wrong("it returned nothing; if it works in place, declare that with updates=")
        return given

    def _note_memory(self, impl: _Implementation, binding: Binding, given: Answer) -> None:
        if given.extra_bytes is not None:
            line = self._lines[impl.name]
            line.extra_bytes = given.extra_bytes
            line.peak_bytes = given.extra_bytes + tensors.size_bytes(binding.arguments)

    def _choose_expected(self, answers: dict[str, Answer], seed: int) -> None:
        reference = self._bench._hooks.get("reference")
        self._expected_from = self._baseline_dtypes = None
        for impl in (impl for impl in self.standing() if impl.role == "baseline"):
            with charged_to(self._lines[impl.name]):
                if not reference and self._unusable(answers[impl.name]):
                    raise Wrong("its result has NaN or unwritten elements")
                self._expected, self._expected_from = answers[impl.name], impl.name
                self._baseline_dtypes = [value.dtype for value in _values(self._expected)]
            if self._expected_from:
                break
        if reference:
            self._expected, self._expected_from = self._run_reference(reference, seed), "reference"

    def _run_reference(self, function: Any, seed: int) -> Answer:
        impl = _Implementation("reference", "reference", function, None, Requires(), (), None)
        binding = Binding(impl, Placement(tensors.clone(self.inputs), seed), self._params, self._mode)
        expected = answer(binding, self._device, backward=self._mode == "bwd")
        expected.updated = {index: binding.arguments[index] for index in changed_inputs(binding, self.inputs)}
        if self._unusable(expected):
            raise NightbenchError("the reference's result has NaN or unwritten elements")
        return expected

    def _unusable(self, given: Answer) -> bool:
        # A custom comparison may ignore parts of the output, which are then free to hold anything.
        free = "compare" in self._bench._hooks
        return any(has_nan(value) for value in ([] if free else _values(given)) + given.gradients)

    def _judge(self, impl: _Implementation, given: Answer) -> None:
        if impl.role == "yardstick":
            return
        line = self._lines[impl.name]
        line.checked_against = self._expected_from
        if self._expected is None:
            if self._unusable(given):
                raise Wrong("its result has NaN or unwritten elements")
            return
        params = self._params | {"mode": self._mode}
        rtol, atol = _evaluate(self._bench._rtol, params), _evaluate(self._bench._atol, params)
        if "compare" in self._bench._hooks:
            self._compare(given, self._expected)
        elif rtol is None:
            self._require_baseline_dtypes(given)
        for what, got, expected in self._pairs(given, self._expected):
            found = difference(got, expected, default_rtol(got.dtype) if rtol is None else rtol, atol)
            if found.max_error is not None and found.max_abs_error is not None:
                line.max_error = max(line.max_error or 0, found.max_error)
                line.max_abs_error = max(line.max_abs_error or 0, found.max_abs_error)
            if found.problem:
                raise Wrong(f"{what} {found.problem} (against {self._expected_from})")

    def _require_baseline_dtypes(self, given: Answer) -> None:
        """The default tolerance follows the dtype, so a narrower output would buy itself a looser one."""
        for value, dtype in zip(_values(given), self._baseline_dtypes or (), strict=False):
            if default_rtol(value.dtype) > default_rtol(dtype):
                got, wanted = tensors.dtype_name(value.dtype), tensors.dtype_name(dtype)
                raise Wrong(f"it returns {got} where the baseline returns {wanted}; set rtol to allow that")

    def _compare(self, given: Answer, expected: Answer) -> None:
        compare = self._bench._hooks["compare"]
        params = self._params | _named(compare, {"inputs": self.inputs}, 2)
        try:
            accepted = applied(compare, (_result(given), _result(expected)), params)()
        except AssertionError as error:
            raise Wrong(f"the benchmark's comparison failed: {error}") from None
        if accepted is not None and not accepted:
            raise Wrong("the benchmark's comparison returned False")

    def _pairs(self, given: Answer, expected: Answer) -> Iterator[tuple[str, torch.Tensor, torch.Tensor]]:
        if "compare" not in self._bench._hooks:
            got, wanted = _values(given), _values(expected)
            if len(got) != len(wanted):
                raise Wrong(f"it gives {len(got)} outputs, where {self._expected_from} gives {len(wanted)}")
            for index, pair in enumerate(zip(got, wanted, strict=True)):
                yield ("the output" if len(got) == 1 else f"output {index}"), *pair
            for index in given.updated.keys() & expected.updated.keys():
                for pair in zip(*(tensors.tensors(a.updated[index]) for a in (given, expected)), strict=True):
                    yield f"updated input {index}", *pair
        for index, pair in enumerate(zip(given.gradients, expected.gradients, strict=True)):
            yield f"gradient {index}", *pair


def _result(given: Answer) -> Any:
    """What was returned or, from a function that returns nothing, the inputs that it updated."""
    if given.output is not None:
        return given.output
    updated = tuple(given.updated.values())
    return updated[0] if len(updated) == 1 else updated


def _values(given: Answer) -> list[torch.Tensor]:
    return [torch.as_tensor(leaf) for leaf in pytree.tree_leaves(_result(given)) if leaf is not None]
