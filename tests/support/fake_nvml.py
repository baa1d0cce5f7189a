"""NVML's stand-in. It needs no torch, so that a flow's own process can use it."""

from dataclasses import dataclass, field, replace
from types import SimpleNamespace

import pynvml

from nightbench.runner import leased


@dataclass
class Card:
    uuid: str
    model: str = "NVIDIA H100"
    pids: list = field(default_factory=list)
    utilisation: int = 0
    clock: int = 1980
    reasons: int = 0
    compute_mode: int = pynvml.NVML_COMPUTEMODE_DEFAULT
    mig: bool = False
    forbidden: bool = False  # to this user, as by a cgroup


def install_nvml(monkeypatch, cards, unsupported=()):
    """Answer pynvml's queries from `cards`, whose fields may be changed at any time."""

    def handle(index):
        if cards[index].forbidden:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NO_PERMISSION)
        return cards[index]

    answers = {
        "Init": lambda: None,
        "SystemGetDriverVersion": lambda: "580.1",
        "DeviceGetCount": lambda: len(cards),
        "DeviceGetHandleByIndex": handle,
        "DeviceGetHandleByUUID": lambda uuid: next(card for card in cards if card.uuid == uuid),
        "DeviceGetUUID": lambda card: card.uuid,
        "DeviceGetComputeMode": lambda card: card.compute_mode,
        "DeviceGetMigMode": lambda card: [int(card.mig)] * 2,
        "DeviceGetName": lambda card: card.model,
        "DeviceGetComputeRunningProcesses": lambda card: [SimpleNamespace(pid=pid) for pid in card.pids],
        "DeviceGetUtilizationRates": lambda card: SimpleNamespace(gpu=card.utilisation),
        "DeviceGetMemoryInfo": lambda card: SimpleNamespace(used=0),
        "DeviceGetClockInfo": lambda card, kind: card.clock,
        "DeviceGetMaxClockInfo": lambda card, kind: 1980,
        "DeviceGetCurrentClocksThrottleReasons": lambda card: card.reasons,
        "DeviceGetCurrentClocksEventReasons": lambda card: card.reasons,
        "DeviceGetTemperatureV": lambda card, sensor: 40,
        "DeviceGetPowerUsage": lambda card: 300_000,
        "DeviceGetTemperature": lambda card, sensor: 40,
    }

    def refuse(*_):
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)

    for name, answer in answers.items():
        monkeypatch.setattr(pynvml, f"nvml{name}", refuse if name in unsupported else answer)


def run_workers_on_the_cpu(monkeypatch):
    """Let a real worker stand in at a card that only the fake NVML knows."""

    class CpuWorker(leased.Worker):
        def __init__(self, workspace, machine, **options):
            super().__init__(workspace, replace(machine, device_uuid=None), **options)
            self.machine = machine

    monkeypatch.setattr(leased, "Worker", CpuWorker)


QUERIES_OF_STATE = tuple(
    f"DeviceGet{name}"
    for name in (
        *("ComputeRunningProcesses", "UtilizationRates", "MemoryInfo", "ClockInfo", "MaxClockInfo"),
        *("CurrentClocksThrottleReasons", "PowerUsage", "Temperature"),
        *("CurrentClocksEventReasons", "TemperatureV"),
    )
)
