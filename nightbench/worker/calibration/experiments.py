"""The measurements behind `nightbench calibrate`. Every one goes through `time_pair`, as users' calls do."""

import time
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from ...timing import time_pair
from ..timing.cooldown import Cooldown
from ..timing.harness import gpu_uuid
from ..timing.monitor import gpu_monitor

_Function = Callable[..., object]
_HOST_DELAY_S = 200e-6
_PLANTED = 0.02


def _workload(kind: str, size: int) -> tuple[_Function, _Function, tuple[torch.Tensor, ...]]:
    """Two different torch kernels of like length, and their inputs."""
    torch.manual_seed(0)

    def normal(*shape: int) -> torch.Tensor:
        return torch.randn(shape, device="cuda", dtype=torch.bfloat16)

    def attention(backend: SDPBackend) -> _Function:
        def attend(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> object:
            with sdpa_kernel(backend):
                return torch.nn.functional.scaled_dot_product_attention(q, k, v, enable_gqa=True)

        return attend

    if kind == "gemm":
        return (lambda a, b: a @ b.T), (lambda a, b: a @ b), (normal(size, size), normal(size, size))
    if kind == "cumsum":
        return (lambda x: x.cumsum(-1)), (lambda x: x + 1), (normal(4096, size),)
    qkv = tuple(normal(1, heads, size, 128) for heads in (32, 8, 8))
    return attention(SDPBackend.CUDNN_ATTENTION), attention(SDPBackend.FLASH_ATTENTION), qkv


def _cycles_per_us() -> float:
    cycles, (start, end) = 40_000_000, (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda._sleep(cycles)
    start.record()
    torch.cuda._sleep(cycles)
    end.record()
    end.synchronize()
    return cycles / (1e3 * float(start.elapsed_time(end)))


def _do_bench_us(function: Callable[[], object]) -> float | None:
    try:
        from triton.testing import do_bench
    except ImportError:
        return None
    return 1e3 * float(do_bench(function))


def _rest() -> None:
    """Let the card recover, so that no trial inherits the heat of the one before."""
    Cooldown(gpu_monitor(gpu_uuid()), resting=True).wait_for_clock(fully=True)


def known_lengths(timer: str, lengths_us: list[float]) -> list[dict[str, Any]]:
    """What a timer reads for kernels that spin for a known time, launched at once and after a host delay."""
    _rest()
    rate, found = _cycles_per_us(), []
    for length_us in lengths_us:

        def spin(cycles: int = round(length_us * rate)) -> None:
            torch.cuda._sleep(cycles)

        def delayed() -> None:
            until = time.perf_counter() + _HOST_DELAY_S
            while time.perf_counter() < until:
                pass
            spin()

        if timer == "do_bench":
            used, prompt_us, delayed_us = timer, _do_bench_us(spin), _do_bench_us(delayed)
        else:
            timing = time_pair(spin, spin, timer=timer, repeat=30)
            used, prompt_us = timing.timer, timing.candidate_us
            delayed_us = time_pair(delayed, delayed, timer=timer, repeat=30).candidate_us
        found.append({"used": used, "length_us": length_us, "prompt_us": prompt_us, "delayed_us": delayed_us})
    return found


def same_twice(kind: str, size: int, trials: int) -> list[dict[str, Any]]:
    """One kernel as both sides, by our method."""
    function, _, args = _workload(kind, size)
    time_pair(function, function, args, repeat=2)
    found = []
    for _ in range(trials):
        _rest()
        began = time.perf_counter()
        timing = time_pair(function, function, args)
        found.append(asdict(timing) | {"seconds": time.perf_counter() - began})
    return found


def same_twice_by_do_bench(kind: str, size: int, trials: int) -> list[dict[str, Any]]:
    function, _, args = _workload(kind, size)
    _do_bench_us(lambda: function(*args))
    found = []
    for _ in range(trials):
        _rest()
        began = time.perf_counter()
        first, second = (_do_bench_us(lambda: function(*args)) for _ in range(2))
        if first and second:
            found.append({"ratio": second / first, "seconds": time.perf_counter() - began})
    return found


def real_pair(kind: str, size: int) -> dict[str, Any]:
    return asdict(time_pair(*_workload(kind, size)))


def planted(kind: str, size: int, trials: int) -> dict[str, Any]:
    """The slowdown that is measured when 2% is added to a kernel."""
    function, _, args = _workload(kind, size)
    _rest()
    rate = _cycles_per_us()
    length_us = time_pair(function, function, args).candidate_us
    shortest_us = time_pair(lambda: torch.cuda._sleep(1), lambda: torch.cuda._sleep(1)).candidate_us
    added_us = _PLANTED * length_us
    # No kernel is short enough to be 2% of a small one, so a spin of the same length stands in for that.
    stand_in = added_us < 2 * shortest_us

    def spin(for_us: float) -> None:
        torch.cuda._sleep(round((for_us - shortest_us) * rate))

    def plain(*inputs: torch.Tensor) -> object:
        return spin(length_us) if stand_in else function(*inputs)  # type: ignore[func-returns-value]

    def slowed(*inputs: torch.Tensor) -> object:
        result = None if stand_in else function(*inputs)
        spin(length_us + added_us if stand_in else added_us)
        return result

    return {
        "stand_in": stand_in,
        "slowdowns": [time_pair(plain, slowed, args).ratio - 1 for _ in range(trials)],
    }
