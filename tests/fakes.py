"""Stand-ins for the two things that CI lacks: a GPU and NVML."""

from dataclasses import dataclass, field
from types import SimpleNamespace

import pynvml

from nightbench.worker.pace import Pace
from nightbench.worker.rig import Rig
from nightbench.worker.timers.traced import Activity
from nightbench.worker.watch import Watch


@dataclass
class Card:
    uuid: str
    model: str = "NVIDIA H100"
    pids: list = field(default_factory=list)
    utilisation: int = 0
    clock: int = 1980
    reasons: int = 0


def install_nvml(monkeypatch, cards, unsupported=()):
    """Answer pynvml's queries from `cards`, whose fields may be changed at any time."""
    answers = {
        "Init": lambda: None,
        "SystemGetDriverVersion": lambda: "580.1",
        "DeviceGetCount": lambda: len(cards),
        "DeviceGetHandleByIndex": lambda index: cards[index],
        "DeviceGetHandleByUUID": lambda uuid: next(card for card in cards if card.uuid == uuid),
        "DeviceGetUUID": lambda card: card.uuid,
        "DeviceGetName": lambda card: card.model,
        "DeviceGetComputeRunningProcesses": lambda card: [SimpleNamespace(pid=pid) for pid in card.pids],
        "DeviceGetUtilizationRates": lambda card: SimpleNamespace(gpu=card.utilisation),
        "DeviceGetMemoryInfo": lambda card: SimpleNamespace(used=0),
        "DeviceGetClockInfo": lambda card, kind: card.clock,
        "DeviceGetMaxClockInfo": lambda card, kind: 1980,
        "DeviceGetCurrentClocksThrottleReasons": lambda card: card.reasons,
        "DeviceGetPowerUsage": lambda card: 300_000,
        "DeviceGetTemperature": lambda card, sensor: 40,
    }

    def refuse(*_):
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)

    for name, answer in answers.items():
        monkeypatch.setattr(pynvml, f"nvml{name}", refuse if name in unsupported else answer)


QUERIES_OF_STATE = tuple(
    f"DeviceGet{name}"
    for name in (
        *("ComputeRunningProcesses", "UtilizationRates", "MemoryInfo", "ClockInfo", "MaxClockInfo"),
        *("CurrentClocksThrottleReasons", "PowerUsage", "Temperature"),
    )
)


class FakeGpu(Rig):
    """Streams that run launches in order, on a clock of their own, and a trace of what ran."""

    on_gpu = True

    def __init__(self, method, uuid):
        super().__init__(method)
        self.pace = Pace(Watch(uuid), resting=method.regime == "burst")
        self.now, self.free_at, self.trace = 0.0, {}, []

    def launch(self, name, length_us, stream=0):
        start = max(self.now, self.free_at.get(stream, 0))
        self.free_at[stream] = start + length_us
        self.trace.append(Activity(start, start + length_us, name))

    def synchronise(self):
        self.now = max([self.now, *self.free_at.values()]) + 1

    def mark(self):
        self.launch("mark", 1)

    def flush(self):
        self.launch("flush", 35) if self.method.cache == "cold" else self.mark()

    def record(self, work):
        self.trace = []
        work()
        return self.trace

    def between_events(self, call):
        self.stage(call)
        start = self.free_at[0]
        call.run()
        return self.free_at[0] - start + 1.25
