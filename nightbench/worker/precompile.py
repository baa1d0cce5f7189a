"""Runs a row once, beside other such processes, only to fill the JIT caches.

Timings are worthless on a shared card, so no choice that rests on one may reach a cache: it would slow that
implementation down in the measurement. Triton's and Inductor's tuners are made to compile without choosing,
and anything else that reads a GPU timer is cut short.
"""

import contextlib
import sys
import time
from collections.abc import Callable
from typing import Any, NoReturn

import torch

from ..definition import Definition, Implementation
from ..protocol import RowRequest
from .attempt import ready_gate
from .workload import TIMED_SEED, Workload


class _Tuning(BaseException):
    """Not an Exception, which a tuner would take for a bad config, and then cache another."""


def precompile(definition: Definition, request: RowRequest, device: str) -> dict[str, float]:
    """The seconds that each implementation took."""
    gate, seconds = ready_gate(definition, request, device), dict[str, float]()
    if not gate.passing():
        return seconds
    torch.cuda.Event.elapsed_time = _stop  # type: ignore[method-assign,assignment]
    torch.autograd.profiler.profile._prepare_trace = _stop  # type: ignore[method-assign]
    with contextlib.suppress(_Tuning):
        gate.workload.use_seed(TIMED_SEED)
        for impl in gate.passing():
            # The first call may be what imports a tuner.
            with gate.running(impl):
                began = time.perf_counter()
                if not _finishes(gate.workload, impl):
                    _finishes(gate.workload, impl)
                seconds[impl.name] = time.perf_counter() - began
    return seconds


def _finishes(workload: Workload, impl: Implementation) -> bool:
    _compile_without_tuning()
    try:
        workload.bind(impl).call.once()
    except _Tuning:
        return False
    return True


def _stop(*_: object) -> NoReturn:
    raise _Tuning


def _compile_without_tuning() -> None:
    if triton := sys.modules.get("triton.runtime.autotuner"):
        triton.Autotuner.do_bench = property(lambda _: _run_untimed)
        triton.Autotuner.check_disk_cache = lambda _tuner, _key, _configs, try_all: try_all()
    if inductor := sys.modules.get("torch._inductor.runtime.triton_heuristics"):
        inductor.CachingAutotuner.autotune_to_one_config = _keep_first_launcher


def _run_untimed(launch: Callable[[], object], quantiles: tuple[float, ...]) -> list[float]:
    launch()
    return [1.0] * len(quantiles)


def _keep_first_launcher(tuner: Any, *_: object, **__: object) -> None:
    tuner.launchers = tuner.launchers[:1]
