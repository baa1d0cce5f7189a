"""The rests between calls that keep a burst under the card's power cap."""

import time

from .monitor import CpuMonitor, DeviceState, GpuMonitor

_READ_EVERY_S = 0.02
_NVML_REFRESH_S = 0.1
_LONGEST_WAIT_S = 2.0
STEP_OVERHEAD_S = 150e-6  # the flush, launches and synchronising in a step, which draw little power
_LONGEST_REST_S = 0.1
_MOST_REST_PER_WORK = 4.0


class Cooldown:
    """Rests after each call in proportion to its length, and longer whenever the clock sags.

    NVML refreshes its clock about every 100 ms, while a flat-out GEMM is throttled within 40 ms. Waiting for
    the clock to fall would be too late, so the rests start at half duty and the clock corrects them.
    """

    def __init__(self, monitor: GpuMonitor | CpuMonitor, *, resting: bool) -> None:
        self._monitor = monitor
        self._rest_per_work = 1.0 if resting else 0.0
        self._read_at = self._slowed_at = self._rested_at = 0.0
        self.readings: list[DeviceState] = []

    def wait_for_clock(self, *, fully: bool) -> None:
        """Wait, for a bounded time, until the card has recovered from earlier work.

        The last percent of the clock takes half a second to return, and a latency-bound kernel feels it.
        """
        deadline = time.perf_counter() + _LONGEST_WAIT_S
        while self._rest_per_work and time.perf_counter() < deadline:
            reading = self._monitor.read()
            if not (reading.slowed or (fully and reading.trimmed)):
                break
            time.sleep(_READ_EVERY_S / 2)

    def start_readings(self) -> None:
        self.readings = [self._monitor.read()]

    def end_readings(self) -> list[DeviceState]:
        return [*self.readings, self._monitor.read()]

    def rest(self) -> None:
        """Wait for what is left of the last call's rest. The host's own work since then counts as rest."""
        if (left := self._rested_at - time.perf_counter()) > 0:
            time.sleep(left)

    def worked(self, since: float) -> None:
        now = time.perf_counter()
        if now - self._read_at >= _READ_EVERY_S:
            self._read_at = now
            self.readings.append(self._monitor.read())
            if self.readings[-1].slowed and now - self._slowed_at >= _NVML_REFRESH_S:
                self._slowed_at = now
                self._rest_per_work = min(2 * self._rest_per_work, _MOST_REST_PER_WORK)
        self._rested_at = now + min((now - since - STEP_OVERHEAD_S) * self._rest_per_work, _LONGEST_REST_S)
