from types import SimpleNamespace

import pynvml
import pytest
from fake_nvml import Card, install_nvml

from nightbench.worker.timing.monitor import GpuMonitor

OLD, CURRENT = ("CurrentClocksThrottleReasons", "Temperature"), ("CurrentClocksEventReasons", "TemperatureV")


@pytest.mark.parametrize("missing", [OLD, CURRENT])
@pytest.mark.parametrize("in_pynvml", [True, False])
def test_either_generation_of_nvml_calls_is_enough(monkeypatch, missing, in_pynvml):
    install_nvml(monkeypatch, [Card("GPU-0", reasons=0x4)], [f"DeviceGet{name}" for name in missing])
    for name in missing if in_pynvml else ():
        monkeypatch.delattr(pynvml, f"nvmlDeviceGet{name}")
    state = GpuMonitor("GPU-0").read()
    assert (state.reasons, state.temperature_c) == (("power_cap",), 40)


@pytest.mark.parametrize(
    ("pids", "clients", "neighbours"),
    [([1], [5], 0), ([1, 5], [5], 0), ([1], [5, 6], 1), ([1, 5, 6], [5, 6], 1)],
)
def test_the_mps_server_is_no_neighbour_and_its_other_clients_are(monkeypatch, pids, clients, neighbours):
    install_nvml(monkeypatch, [Card("GPU-0", pids=pids)])
    listed = [SimpleNamespace(pid=pid) for pid in clients]
    monkeypatch.setattr(pynvml, "nvmlDeviceGetMPSComputeRunningProcesses", lambda card: listed)
    names = {1: "/usr/bin/nvidia-cuda-mps-server"}
    monkeypatch.setattr(pynvml, "nvmlSystemGetProcessName", lambda pid: names.get(pid, "python"))
    assert GpuMonitor("GPU-0").read().neighbours == neighbours
