"""One attempt at a row: requirements, the gate, timing, and the gate again."""

from __future__ import annotations

import copy
import dataclasses
import gc
import importlib
import secrets
import statistics
import sys
import time
from typing import Any

import torch

from ..benchmark import Benchmark, _evaluate, _Implementation
from ..method import Method
from ..records import Attempt, Conditions, Measurement, Role, Status, part
from . import blame, failures, tensors
from .binding import Binding, Placement, copies_for
from .calibration.ceilings import dtype_family
from .check.gate import TIMED_SEED, Gate
from .check.leaks import leaked_bytes
from .timing.host_time import host_time
from .timing.interleaved import Take, interleaved
from .timing.rig import Rig, rig_for
from .timing.sampler import Entrant
from .timing.timers import cupti
from .timing.timers.base import Untimeable

_MODULES_WORTH_FREEZING = 100
_frozen_modules = 0


def measure(bench: Benchmark, blank: Attempt, method: Method, device: str) -> list[Attempt]:
    """Fill in `blank`, whose implementations may have failed already. Disturbed attempts come first."""
    began = time.perf_counter()
    lines = {line.impl: line for line in blank.measurements}
    gate = ready_gate(bench, blank, device)
    if not gate.standing():
        return [blank]
    blank.seed = 1 + secrets.randbelow(2**31) if method.seed is None else method.seed
    gate.check(blank.seed)
    _describe_work(blank, bench, gate.inputs)
    if "cpu_vs_gpu" in bench._views:
        _look_for_leaks(gate, lines)
    blank.check_s = time.perf_counter() - began
    if any(impl.on_cpu for impl in bench._implementations.values()):
        # The one clock that both devices share, and the one state of the caches that both can be given.
        method = dataclasses.replace(method, timer="wall", cache="warm")
    rig = rig_for(device, method)
    takes: list[Take] = []
    # One that fails while it is timed may have spoiled the shared inputs, so the rest start over.
    while gate.standing() and not takes:
        takes = _time(gate, lines, rig)
    blank.timing_s = time.perf_counter() - began - blank.check_s
    return [_filled(blank, take, rig, replaced=take is not takes[-1]) for take in takes] or [blank]


def ready_gate(bench: Benchmark, blank: Attempt, device: str) -> Gate:
    """The row's gate, with the last row forgotten and what cannot run here marked as skipped."""
    _start_afresh(device)
    lines = {line.impl: line for line in blank.measurements}
    gate = Gate(bench, bench._configs[blank.config], blank.mode, device, lines)
    _skip_unavailable(gate, lines, device)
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


def _skip_unavailable(gate: Gate, lines: dict[str, Measurement], device: str) -> None:
    for impl in gate.standing():
        if all(line.status == Status.SKIPPED for line in lines.values() if line.role == Role.CANDIDATE):
            lines[impl.name].status, lines[impl.name].reason = Status.SKIPPED, "no candidate can run here"
            continue
        with failures.charged_to(lines[impl.name]):
            if reason := _missing(impl, device):
                lines[impl.name].status, lines[impl.name].reason = Status.SKIPPED, reason


def _missing(impl: _Implementation, device: str) -> str | None:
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


def _describe_work(blank: Attempt, bench: Benchmark, inputs: tuple[Any, ...]) -> None:
    params = bench._configs[blank.config]
    blank.inputs = tensors.describe(inputs)
    blank.flops_dtype = dtype_family(tensors.tensors(inputs))
    for quantity in ("flops", "bytes"):
        if quantity in bench._hooks:
            amount = _evaluate(bench._hooks[quantity], params | {"mode": blank.mode})
            setattr(blank, quantity, None if amount is None else float(amount))


def _look_for_leaks(gate: Gate, lines: dict[str, Measurement]) -> None:
    for impl in gate.standing():
        with failures.charged_to(lines[impl.name]):
            lines[impl.name].leaked_bytes = leaked_bytes(gate, impl)


def _time(gate: Gate, lines: dict[str, Measurement], rig: Rig) -> list[Take]:
    """The takes, or none if an implementation failed on the way."""
    impls = gate.standing()
    footprint = sum(lines[impl.name].peak_bytes or 0 for impl in impls)
    copies = copies_for(footprint, "cuda" if rig.on_gpu else "cpu")
    shared = [Placement(tensors.clone(gate.inputs), TIMED_SEED) for _ in range(copies)]
    try:
        bindings = {impl.name: _bind(gate, impl, shared) for impl in impls}
        takes = interleaved({i.name: Entrant(i.role, [b.call for b in bindings[i.name]]) for i in impls}, rig)
        if rig.on_gpu and not any(impl.on_cpu for impl in impls):
            if takes[-1].timer != "proton":
                cupti.detach()
            for name, samples in takes[-1].samples.items():
                timed = host_time(bindings[name][0].call, statistics.median(samples), rig)
                lines[name].host_us, lines[name].host_bound = timed
        for impl in impls:
            blame.running(impl.name)
            gate.recheck(impl, bindings[impl.name][0])
    except Exception as error:
        culprit = error.name if isinstance(error, Untimeable) else blame.current()
        if culprit not in lines:
            raise
        failures.record(lines[culprit], error)
        takes = []
    blame.running(None)
    return takes


def _bind(gate: Gate, impl: _Implementation, shared: list[Placement]) -> list[Binding]:
    blame.running(impl.name)
    own = impl.updates or impl.on_cpu
    return [gate.bind(impl, gate.place(impl, TIMED_SEED) if own else placement) for placement in shared]


def _filled(blank: Attempt, take: Take, rig: Rig, *, replaced: bool) -> Attempt:
    attempt = copy.deepcopy(blank)
    vars(attempt).update(part(take.conditions, Conditions))
    attempt.replaced, attempt.timer, attempt.method_note = replaced, take.timer, "; ".join(take.notes) or None
    attempt.warmup, attempt.repeat = rig.method.warmup, rig.method.repeat
    attempt.cache, attempt.regime = (rig.method.cache, rig.method.regime) if rig.on_gpu else ("warm", None)
    for line in attempt.measurements:
        if line.status != Status.OK:
            line.host_us = line.host_bound = None
            continue
        name = line.impl
        line.samples_us, line.tier, line.stopped = take.samples[name], take.tiers[name], take.stopped[name]
        if name in take.launches:
            line.launches, line.launch_count = (
                list(dict.fromkeys(take.launches[name])),
                len(take.launches[name]),
            )
    return attempt
