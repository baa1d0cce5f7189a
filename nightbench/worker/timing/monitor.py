"""The state of the device: a card's clock, power and other processes through NVML, or the wait for a CPU."""

import contextlib
import functools
import os
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...method import COMPANIONS_VARIABLE
from ...records import Conditions

# Bits of nvmlClocksEventReasons. Locked or application clocks are a choice, and no disturbance.
_IDLE = 0x1
_REASONS = {0x4: "power_cap", 0x8: "hw_slowdown", 0x20: "sw_thermal", 0x40: "hw_thermal", 0x80: "power_brake"}
_OLDER_CALLS = {"CurrentClocksEventReasons": "CurrentClocksThrottleReasons", "TemperatureV": "Temperature"}
# Heavy kernels trim the reported clock by a few percent without their times moving.
_SLOWED_BELOW = 0.93
_DISTURBING_SHARE = 0.25
_SHORTEST_CPU_SPAN_S = 0.04  # One lost time slice is no disturbance.


@dataclass(frozen=True)
class DeviceState:
    at: float
    clock_mhz: int | None = None
    power_mw: int | None = None
    temperature_c: int | None = None
    reasons: tuple[str, ...] = ()
    neighbours: int = 0
    trimmed: bool = False  # held below its rested clock, however slightly
    slowed: bool = False
    waited_s: dict[str, float] = field(default_factory=dict)  # for a core, by thread, since it started


class CpuMonitor:
    def read(self) -> DeviceState:
        waited_s = {}
        for thread in Path("/proc/self/task").iterdir():
            with contextlib.suppress(OSError):  # The thread has ended, or this kernel keeps no such count.
                waited_s[thread.name] = int((thread / "schedstat").read_text().split()[1]) / 1e9
        return DeviceState(time.perf_counter(), waited_s=waited_s)


class GpuMonitor:
    """Reads one card. A figure that NVML cannot give is None."""

    def __init__(self, uuid: str) -> None:
        self._rested_mhz = 0
        self._ours = 1 + int(os.environ.get(COMPANIONS_VARIABLE, 0))
        self._handle = None
        self._names: dict[int, str] = {}
        try:
            import pynvml
        except ImportError:
            return
        self._nvml = pynvml
        try:
            pynvml.nvmlInit()
            self._handle = pynvml.nvmlDeviceGetHandleByUUID(uuid)
        except pynvml.NVMLError:
            return

    @property
    def available(self) -> bool:
        return self._handle is not None

    def read(self) -> DeviceState:
        clock = self._ask("ClockInfo", 1)  # NVML_CLOCK_SM
        bits = self._ask("CurrentClocksEventReasons") or 0
        reasons = tuple(name for bit, name in _REASONS.items() if bits & bit)
        awake = clock is not None and not bits & _IDLE
        if awake and not reasons:
            self._rested_mhz = max(self._rested_mhz, clock)
        rested = self._rested_mhz or self._ask("MaxClockInfo", 1) or 0
        return DeviceState(
            at=time.perf_counter(),
            clock_mhz=clock,
            power_mw=self._ask("PowerUsage"),
            temperature_c=self._ask("TemperatureV", 0),  # NVML_TEMPERATURE_GPU
            reasons=reasons,
            # In a container NVML lists this process under the host's PID, so count and never match PIDs.
            neighbours=max(0, self._processes() - self._ours),
            trimmed=awake and bool(reasons) and clock < rested,
            slowed=awake and clock < _SLOWED_BELOW * rested,
        )

    def _processes(self) -> int:
        """MPS's server does no work of its own, and stands for its clients."""
        pids = [process.pid for process in self._ask("ComputeRunningProcesses") or ()]
        working = [pid for pid in pids if not self._is_mps_server(pid)]
        clients = self._ask("MPSComputeRunningProcesses") if working != pids else None
        return len(working) + sum(client.pid not in working for client in clients or ())

    def _is_mps_server(self, pid: int) -> bool:
        if pid not in self._names:
            try:
                self._names[pid] = str(self._nvml.nvmlSystemGetProcessName(pid))
            except self._nvml.NVMLError:
                self._names[pid] = ""
        return "nvidia-cuda-mps" in self._names[pid]

    def _ask(self, query: str, *arguments: int) -> Any:
        if self._handle is None:
            return None
        try:
            return getattr(self._nvml, f"nvmlDeviceGet{query}")(self._handle, *arguments)
        except (self._nvml.NVMLError, AttributeError):  # Calls come and go with the driver and with pynvml.
            return self._ask(_OLDER_CALLS[query], *arguments) if query in _OLDER_CALLS else None


@functools.cache
def gpu_monitor(uuid: str) -> GpuMonitor:
    """One monitor for each card, so that its rested clock is remembered from row to row."""
    return GpuMonitor(uuid)


def summarise(readings: Sequence[DeviceState], regime: str) -> Conditions:
    clocks = [r.clock_mhz for r in readings if r.clock_mhz is not None]
    powers = [r.power_mw / 1000 for r in readings if r.power_mw is not None]
    return Conditions(
        clock_mhz=statistics.median_low(clocks) if clocks else None,
        min_clock_mhz=min(clocks, default=None),
        power_w=statistics.fmean(powers) if powers else None,
        temperature_c=max((r.temperature_c for r in readings if r.temperature_c is not None), default=None),
        throttle_reasons=sorted({reason for r in readings for reason in r.reasons}),
        disturbed=_disturbance(readings, regime),
    )


def _disturbance(readings: Sequence[DeviceState], regime: str) -> str | None:
    if any(r.neighbours for r in readings):
        return "another process was on the GPU"
    first, last = readings[0], readings[-1]
    waits_s = (waited - first.waited_s.get(thread, waited) for thread, waited in last.waited_s.items())
    if max(waits_s, default=0) > _DISTURBING_SHARE * max(last.at - first.at, _SHORTEST_CPU_SPAN_S):
        return "other processes competed for the CPU"
    # Running at the power cap is the point of the sustained regime.
    slowed = [r for r in readings if r.slowed and (regime == "burst" or set(r.reasons) - {"power_cap"})]
    if len(slowed) <= _DISTURBING_SHARE * len(readings):
        return None
    causes = ", ".join(sorted({reason for r in slowed for reason in r.reasons}))
    return f"the clock fell to {min(r.clock_mhz or 0 for r in slowed)} MHz" + (causes and f" ({causes})")
