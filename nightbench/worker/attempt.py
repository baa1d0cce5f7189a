"""One attempt at a row: requirements, the gate, checked timing, and the checks that need a timer."""

import copy
import gc
import importlib
import math
import secrets
import statistics
import sys
import time

import torch

from ..definition import Definition, Implementation
from ..errors import NightbenchError, Skip
from ..method import Method
from ..protocol import Measured, RowRequest
from ..records import Conditions, Role, Status, part
from . import cpu_vs_gpu, current_impl, failures, tensors
from .binding import Binding, InputCopy, copies_for
from .calibration.ceilings import dtype_family
from .check import new_data, streams
from .check.answer import seen
from .check.gate import Gate
from .check.repeats import Repeats
from .process import ProcessState
from .timing.harness import Harness, harness_for
from .timing.host_time import host_time
from .timing.interleaved import SampleSet, interleaved
from .timing.sampler import ImplCalls
from .timing.timers import cupti, timer_for
from .timing.timers.base import Untimeable
from .workload import TIMED_SEED, Workload

_MODULES_WORTH_FREEZING = 100
_frozen_modules = 0


def measure(definition: Definition, request: RowRequest, method: Method, device: str) -> list[Measured]:
    """Check and time one row. Disturbed attempts come first."""
    began = time.perf_counter()
    gate = ready_gate(definition, request, device)
    row = Measured(measurements=list(gate.results.values()))
    if not gate.passing():
        return [row]
    row.seed = 1 + secrets.randbelow(2**31) if method.seed is None else method.seed
    try:
        gate.check(row.seed)
    except Skip as skip:  # from the inputs or the reference
        gate.skip_all(failures.reason_for(skip))
    if all(result.status == Status.SKIPPED for result in row.measurements):
        return [row]
    row.inputs_hash = gate.inputs_hash
    _describe_work(row, gate.workload)
    if cpu_vs_gpu.applies_to(definition):
        method = cpu_vs_gpu.shared_method(method)
        for impl in gate.passing():
            _look_for_leaks(gate, impl)
    row.check_s = time.perf_counter() - began
    harness = harness_for(device, method)
    sets: list[SampleSet] = []
    # One that fails while it is timed may have damaged the shared inputs, so the rest start over.
    while gate.passing() and not sets:
        sets = _time(gate, harness)
    row.timing_s = time.perf_counter() - began - row.check_s
    return [_filled(row, sampled, harness, replaced=sampled is not sets[-1]) for sampled in sets] or [row]


def ready_gate(definition: Definition, request: RowRequest, device: str) -> Gate:
    """The row's gate, with the last row forgotten and what cannot run here marked as skipped."""
    _start_afresh(device)
    results = definition.blank_results(request.ended)
    gate = Gate(definition, definition.configs[request.config], request.mode, device, results)
    for impl in gate.in_turn():
        with gate.running(impl):
            if reason := _missing(impl, device):
                results[impl.name].status, results[impl.name].reason = Status.SKIPPED, reason
    return gate


def _start_afresh(device: str) -> None:
    global _frozen_modules
    # Otherwise torch.compile turns to dynamic shapes on the second row, and to eager after the eighth.
    if "torch._dynamo" in sys.modules:
        torch.compiler.reset()
    gc.collect()
    if len(sys.modules) > _frozen_modules + _MODULES_WORTH_FREEZING:
        gc.freeze()  # Walking through torch's own objects takes as long as timing a row.
        _frozen_modules = len(sys.modules)
    if device == "cuda":
        torch.cuda.empty_cache()


def _missing(impl: Implementation, device: str) -> str | None:
    needs = impl.requires
    if device == "cpu" and (needs.device == "cuda" or needs.min_arch or needs.max_arch):
        return "needs a CUDA GPU"
    if device == "cuda":
        major, minor = torch.cuda.get_device_capability()
        arch = 10 * major + minor
        if needs.device == "cpu":
            return "runs on the CPU only"
        if arch < (needs.min_arch or 0):
            return f"needs sm_{needs.min_arch} or later, and this GPU is sm_{arch}"
        if arch > (needs.max_arch or arch):
            return f"needs sm_{needs.max_arch} or earlier, and this GPU is sm_{arch}"
    for module in impl.modules:
        try:
            importlib.import_module(module)
        except Exception as error:
            # A candidate that is there and broken must fail the night, not drop out of it quietly.
            absent = isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}.")
            if impl.role == Role.CANDIDATE and not absent:
                raise
            return f"needs {module}: {failures.reason_for(error)}"
    return None


def _describe_work(row: Measured, workload: Workload) -> None:
    row.inputs, row.flops_dtype = (
        tensors.describe(workload.inputs),
        dtype_family(tensors.tensors(workload.inputs)),
    )
    for quantity in ("flops", "bytes"):
        amount = workload.setting(workload.definition.hooks.get(quantity))
        if amount is not None and not 0 <= amount < math.inf:
            raise NightbenchError(f"@{quantity} returned {amount}; it must be finite, and at least 0")
        setattr(row, quantity, None if amount is None else float(amount))


def _look_for_leaks(gate: Gate, impl: Implementation) -> None:
    with gate.running(impl):
        gate.results[impl.name].leaked_bytes = cpu_vs_gpu.leaked_bytes(
            lambda: gate.workload.bind(impl).call.once(), gate.workload.device_of(impl)
        )


def _time(gate: Gate, harness: Harness) -> list[SampleSet]:
    """The sample sets, or none if an implementation failed on the way."""
    impls, repeats = gate.passing(), Repeats(gate, harness)
    peaks = [gate.results[impl.name].peak_bytes or 0 for impl in impls]
    copies = copies_for(min(filter(None, peaks), default=0), sum(peaks), gate.workload.device)
    shared = [InputCopy(tensors.clone(gate.workload.inputs), TIMED_SEED) for _ in range(copies)]
    try:
        bindings = {impl.name: _bind(gate.workload, impl, shared) for impl in impls}
        calls = {i.name: ImplCalls(i.role, list(map(repeats.checked_call, bindings[i.name]))) for i in impls}
        sets = interleaved(calls, harness)
        with seen("after repeated calls"):
            for binding in next((bindings[i.name] for i in impls if not (i.updates or i.on_cpu)), ()):
                repeats.refuse_changed_inputs(binding)
        times_us = {name: statistics.median(samples) for name, samples in sets[-1].samples.items()}
        timer = timer_for(sets[-1].timer.replace("cudagraph", "events"), harness)  # A replay has no new data.
        for impl in gate.passing(Role.CANDIDATE):
            new_data.check(gate.workload, bindings[impl.name][0], timer)
        for impl in gate.passing(Role.CANDIDATE, Role.BASELINE):
            if gate.workload.device_of(impl) == "cuda" and impl.name not in sets[-1].on_one_stream:
                current_impl.report(impl.name)
                streams.check(bindings[impl.name][0], timer, repeats)
        if harness.on_gpu and timer.name != "proton":
            cupti.detach()
        if harness.on_gpu and not any(impl.on_cpu for impl in impls):
            for name, time_us in times_us.items():
                result, timed = gate.results[name], host_time(bindings[name][0].call, time_us, harness)
                result.host_us, result.host_bound, result.host_loop_us = timed
        for impl in impls:
            current_impl.report(impl.name)
            if impl.role == Role.CANDIDATE:
                repeats.top_up(bindings[impl.name][0], times_us[impl.name])
            gate.recheck(impl, bindings[impl.name][0])
            repeats.process.refuse_changes()
    except Exception as error:
        failed = error.name if isinstance(error, Untimeable) else current_impl.name()
        if failed not in gate.results:
            raise
        repeats.process.refuse_changes()
        failures.record(gate.results[failed], error)
        sets = []
    current_impl.report(None)
    return sets


def _bind(workload: Workload, impl: Implementation, shared: list[InputCopy]) -> list[Binding]:
    current_impl.report(impl.name)
    own, before = impl.updates or impl.on_cpu, ProcessState()
    bindings = [workload.bind(impl, None if own else input_copy) for input_copy in shared]
    before.refuse_changes()
    return bindings


def _filled(row: Measured, sampled: SampleSet, harness: Harness, *, replaced: bool) -> Measured:
    attempt, method = copy.deepcopy(row), harness.method
    vars(attempt).update(part(sampled.conditions, Conditions))
    attempt.replaced, attempt.timer = replaced, sampled.timer
    attempt.warmup, attempt.repeat = method.warmup, method.repeat
    attempt.cache, attempt.regime = (method.cache, method.regime) if harness.on_gpu else ("warm", None)
    attempt.method_note = "; ".join(sampled.notes) or None
    for result in attempt.measurements:
        if result.status != Status.OK:
            result.host_us = result.host_bound = result.host_loop_us = None
            continue
        result.samples_us = sampled.samples[result.impl]
        result.tier, result.stopped = sampled.tiers[result.impl], sampled.stopped[result.impl]
        if launches := sampled.launches.get(result.impl):
            result.launches, result.launch_count = list(dict.fromkeys(launches)), len(launches)
            result.launch_details = harness.launches.of(result.impl)
    return attempt
