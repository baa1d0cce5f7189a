"""The checks before timing: each implementation must be right twice, and keep to its own memory."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch

from ... import inputs_hash
from ...definition import Definition, Implementation, Params
from ...errors import NightbenchError
from ...records import Measurement, Role, Status
from .. import failures, tensors
from ..binding import Binding, applied
from ..process import ProcessState
from ..workload import TIMED_SEED, Workload
from . import input_values, layout, scratch
from .answer import Answer, StrayWrite, Wrong, answer, seen
from .expectation import Expectation, Reference, output_name
from .guards import Guards
from .poison import NAN, poisoned_allocations


class Gate:
    """Checks a row's implementations, and writes the findings into their results."""

    def __init__(
        self, definition: Definition, params: Params, mode: str, device: str, results: dict[str, Measurement]
    ) -> None:
        self.workload, self.results = Workload(definition, params, mode, device), results
        self.expectation = Expectation()
        self.accepted: dict[str, Answer] = {}  # on the timed inputs
        self.inputs_hash: str | None = None
        self._first_s: dict[str, float] = {}  # what each implementation's first call took

    def passing(self, *roles: Role) -> list[Implementation]:
        """The implementations that have not failed, candidates first."""
        impls = self.workload.definition.implementations
        passing = [impls[name] for name, result in self.results.items() if result.status == Status.OK]
        wanted = (impl for impl in passing if impl.role in (roles or Role))
        return sorted(wanted, key=lambda impl: impl.role != Role.CANDIDATE)

    def in_turn(self) -> Iterator[Implementation]:
        """Each passing implementation, unless all candidates turn out to be skipped."""
        for impl in self.passing():
            yield impl
            statuses = {result.status for result in self.results.values() if result.role == Role.CANDIDATE}
            if impl.role == Role.CANDIDATE and statuses == {Status.SKIPPED}:
                self.skip_all("no candidate can run here")
                return

    def skip_all(self, reason: str) -> None:
        for impl in self.passing():
            self.results[impl.name].status, self.results[impl.name].reason = Status.SKIPPED, reason

    @contextlib.contextmanager
    def running(self, impl: Implementation) -> Iterator[None]:
        """Whatever goes wrong inside fails `impl` alone, and so does a change to the process."""
        with failures.recorded_in(self.results[impl.name]):
            before = ProcessState()
            try:
                yield
            finally:
                before.refuse_changes()

    def check(self, fresh_seed: int) -> None:
        # The second pass refills the same tensors, which exposes a result cached from the first.
        copies: dict[str, tuple[Any, ...]] = {}
        values = []
        for seed in (fresh_seed or 1, TIMED_SEED):
            self._check_on(seed, copies)
            values.append(input_values.summarise(self.workload.inputs))
        self.inputs_hash = inputs_hash.encode(values[1], values[0])
        for impl in self.passing(Role.CANDIDATE) if values[0] == values[1] else ():
            with self.running(impl):
                self._check_that_it_reads(impl, copies[impl.name])
        copies.clear()
        for impl in self.passing(Role.CANDIDATE, Role.BASELINE):
            with self.running(impl):
                if impl.role == Role.CANDIDATE:
                    self._check_bounds(impl)
                if self.accepted[impl.name].changed_prepared:
                    scratch.check(self.workload, impl, self.expectation, self.accepted[impl.name])
                if self.workload.mode != "fwd":
                    self._check_strided_gradient(impl)
        for impl in self.passing(Role.CANDIDATE):
            with self.running(impl):
                self.results[impl.name].reason = "; ".join(filter(None, self._caveats(impl))) or None

    def recheck(self, impl: Implementation, binding: Binding) -> None:
        """After timing, the very call that was timed must still be right, on poisoned memory too."""
        with seen("after repeated calls"):
            given = self._answer(impl, binding)
            if impl.role != Role.YARDSTICK:
                self.expectation.check_again(given, self.accepted[impl.name])

    def _check_on(self, seed: int, copies: dict[str, tuple[Any, ...]]) -> None:
        workload, definition = self.workload, self.workload.definition
        self.expectation, self.accepted = Expectation(), {}
        workload.use_seed(seed)
        rtol, atol = workload.setting(definition.rtol), workload.setting(definition.atol)
        compare = functools.partial(_compare, workload) if "compare" in definition.hooks else None
        self.expectation = Expectation(workload.inputs, rtol, atol, compare, workload.masks())
        # Candidates run before the right answer exists anywhere in memory.
        for impl in self.in_turn():
            with self.running(impl):
                # The margins are not read here. They keep a stray write from the other sides' memory.
                input_copy = workload.copy_for(impl, copies.get(impl.name), Guards())
                copies[impl.name], began = input_copy.inputs, time.perf_counter()
                with (
                    poisoned_allocations(workload.device_of(impl))
                    if impl.prepare
                    else contextlib.nullcontext()
                ):
                    binding = workload.bind(impl, input_copy)
                self.accepted[impl.name] = self._answer(impl, binding)
                spent_s = time.perf_counter() - began
                beyond_s = self._first_s.setdefault(impl.name, spent_s) - spent_s
                self.results[impl.name].compile_s = max(0.0, beyond_s)
                self.results[impl.name].path = binding.path()
        if self.passing():
            self._choose_expected()
        for impl in self.passing(Role.CANDIDATE, Role.BASELINE):
            with self.running(impl):
                self.expectation.check(self.accepted[impl.name], self.results[impl.name])

    def _answer(self, impl: Implementation, binding: Binding) -> Answer:
        given = answer(binding, self.workload.device_of(impl), self.workload.inputs_of(impl))
        if impl.role != Role.YARDSTICK and not given.outputs:
            raise Wrong("it returned nothing; if it works in place, declare that with updates=")
        # The last check's figures are kept, so a first call's autotuning and workspaces stay out.
        if given.extra_bytes is not None:
            result, held = self.results[impl.name], (binding.arguments, binding.output_gradients)
            result.extra_bytes, result.peak_bytes = (
                given.extra_bytes,
                given.extra_bytes + tensors.size_bytes(held),
            )
        return given

    def _choose_expected(self) -> None:
        expectation, reference = self.expectation, self.workload.definition.hooks.get("reference")
        for impl in self.passing(Role.BASELINE):
            with self.running(impl):
                given = self.accepted[impl.name]
                if not reference and any(expectation.nans(given)):
                    self._refuse_unexplained_nan(impl, given)
                expectation.expected = expectation.baseline = Reference(
                    impl.name, given, functools.partial(_run_changed, self.workload, impl)
                )
            if expectation.baseline:
                break
        if reference:
            impl = Implementation("reference", Role.BASELINE, reference)
            given = _run_source(self.workload, impl)
            if any(expectation.nans(given)) and self._leaves_unwritten(impl, given):
                raise NightbenchError("the reference's result has unwritten elements; declare a @mask")
            expectation.expected = Reference(
                impl.name, given, functools.partial(_run_changed, self.workload, impl)
            )

    def _refuse_unexplained_nan(self, impl: Implementation, given: Answer) -> None:
        """A baseline's NaN is the right answer if the inputs have NaN, or if another side gives it too."""
        nans, others = self.expectation.nans, self.passing(Role.CANDIDATE, Role.BASELINE)
        shared = any(nans(self.accepted[other.name]) == nans(given) for other in others if other is not impl)
        if not (shared or self.expectation.inputs_have_nan) or self._leaves_unwritten(impl, given):
            raise Wrong(
                "its result has NaN or unwritten elements; if that is meant, add a @reference or a @mask"
            )

    def _leaves_unwritten(self, impl: Implementation, given: Answer) -> bool:
        """Unwritten memory reads as NaN only while it is poisoned."""
        return self.expectation.nans(_run_source(self.workload, impl, 0)) != self.expectation.nans(given)

    def _check_that_it_reads(self, impl: Implementation, copy: tuple[Any, ...]) -> None:
        """Inputs that ignore the seed cannot expose a cached result, so they are scaled."""
        ours, source = _run_changed(self.workload, impl, _shrink, copy), self.expectation.expected
        if source and ours and all(map(tensors.same_bits, ours.compared, self.accepted[impl.name].compared)):
            try:
                self.expectation.check(source.rerun(_shrink) or source.answer)
            except Wrong:
                raise Wrong(
                    f"its result stays the same when its inputs are scaled, unlike {source.name}'s"
                ) from None

    def _check_bounds(self, impl: Implementation) -> None:
        guards = Guards()
        input_copy = self.workload.copy_for(impl, guards=guards)
        try:
            with guards.around_new_tensors(self.workload.device_of(impl)):
                self.workload.bind(impl, input_copy).call.once()
        except RuntimeError as error:
            # Both are the guards' doing. What it wrote till then still counts.
            if "not resizable" not in str(error) and not isinstance(error, torch.OutOfMemoryError):
                raise
        if damage := guards.damage():
            raise StrayWrite(f"it wrote {damage}")

    def _check_strided_gradient(self, impl: Implementation) -> None:
        """The next operator decides the upstream gradient's layout: that of `y.t()` is not contiguous."""
        binding = self.workload.bind(impl)
        binding.input_copy.dense_gradients = False
        with seen("with an upstream gradient that is not contiguous"):
            try:
                given = answer(binding, self.workload.device_of(impl), self.workload.inputs_of(impl))
            except (RuntimeError, AssertionError, ValueError) as error:
                if failures.gpu_is_lost() or failures.status_for(error) == Status.OOM:
                    raise
                raise Wrong(f"it raised {failures.reason_for(error)}; call .contiguous() on it") from None
            self.expectation.check_again(given, self.accepted[impl.name])

    def _caveats(self, impl: Implementation) -> Iterator[str | None]:
        """What a reader should know of a right answer. A layout or an update may yet prove wrong here."""
        given = self.accepted[impl.name]
        yield self.expectation.proves_nothing()
        yield self.expectation.check_small_updates(given)
        yield self.expectation.unmatched_parameters(given)
        others = [self.accepted[other.name].layouts for other in self.passing(Role.BASELINE)]
        for index, ours in enumerate(given.layouts if self.workload.mode == "fwd" else ()):
            theirs = [found for each in others if len(each) == len(given.layouts) and (found := each[index])]
            if ours and theirs:
                name = output_name(index, len(given.layouts))
                if problem := layout.shortcut(ours, theirs):
                    raise Wrong(f"{name} {problem}")
                yield (problem := layout.mismatch(ours, theirs)) and f"{name} {problem}"


def _compare(workload: Workload, result: Any, expected: Any) -> object:
    params = workload.params | {"inputs": workload.inputs}
    return applied(workload.definition.hooks["compare"], (result, expected), params)()


def _run_source(workload: Workload, impl: Implementation, fill: int = NAN) -> Answer:
    device, originals = workload.device_of(impl), workload.inputs_of(impl)
    return answer(workload.bind(impl), device, originals, declared=False, fill=fill)


def _run_changed(
    workload: Workload, impl: Implementation, change: Callable[[torch.Tensor], object], reusing: Any = None
) -> Answer | None:
    """The answer once `change` has altered each floating-point input, unless it refuses such inputs."""
    input_copy = workload.copy_for(impl, reusing)
    torch.manual_seed(workload.seed)
    for tensor in (x for x in tensors.scalable(input_copy.inputs) if x.element_size() > 1):
        change(tensor)
    originals = tensors.clone(input_copy.inputs)
    try:
        return answer(workload.bind(impl, input_copy), workload.device_of(impl), originals, declared=False)
    except Exception:
        if failures.gpu_is_lost():
            raise
        return None


def _shrink(tensor: torch.Tensor) -> None:
    tensor.mul_(0.7)
