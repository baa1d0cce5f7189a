"""CUPTI's timestamps of kernels, copies and fills, read through torch's profiler."""

import contextlib
import ctypes
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from ...launches import chrome_trace
from .base import ProfilerUnavailable
from .traced import Activity, TracedTimer


class Cupti(TracedTimer):
    name = "cupti"

    def details(self, activities: Sequence[Activity]) -> dict[Any, dict[str, Any]]:
        return chrome_trace.details(self._profiler, activities)

    def record(self, work: Callable[[], None]) -> list[Activity]:
        if torch._C._autograd._profiler_enabled():
            raise ProfilerUnavailable("torch.profiler is already running")
        profiler = torch.autograd.profiler.profile(use_device="cuda", use_cpu=False, use_kineto=True)
        self.harness.synchronise()
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(profiler)
            except (RuntimeError, AssertionError) as error:
                raise ProfilerUnavailable(str(error)) from None
            work()
        # The raw records: the profiler's own event tree takes longer to build than the calls took.
        results, self._profiler = profiler.kineto_results, profiler
        assert results is not None
        origin, gpu = results.trace_start_ns(), torch._C._autograd.DeviceType.CUDA
        return [
            Activity(
                (event.start_ns() - origin) / 1e3,
                (event.end_ns() - origin) / 1e3,
                event.name(),
                event.device_resource_id(),
            )
            for event in results.events()
            if event.device_type() == gpu and not event.is_user_annotation()
        ]


def detach() -> None:
    """Take CUPTI out of this process until the next trace. While attached it adds about 3 us to a launch."""
    # Before CUDA 12.6, attaching again can crash a process that has used CUDA graphs.
    if tuple(map(int, (torch.version.cuda or "0").split("."))) < (12, 6):
        return
    mapped = (line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines())
    torch.cuda.synchronize()
    for library in {path for path in mapped if Path(path).name.startswith("libcupti.so")}:
        ctypes.CDLL(library).cuptiFinalize()
