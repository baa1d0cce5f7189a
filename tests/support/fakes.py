"""Stand-ins for the two things that CI lacks: a GPU and NVML."""

from fake_nvml import QUERIES_OF_STATE, Card, install_nvml, run_workers_on_the_cpu

from nightbench.worker.timing.cooldown import Cooldown
from nightbench.worker.timing.harness import Harness
from nightbench.worker.timing.monitor import GpuMonitor
from nightbench.worker.timing.timers.traced import Activity

__all__ = ["QUERIES_OF_STATE", "Card", "FakeGpu", "install_nvml", "run_workers_on_the_cpu"]


class FakeGpu(Harness):
    """Streams that run launches in order, on a clock of their own, and a trace of what ran."""

    on_gpu = True

    def __init__(self, method, uuid):
        super().__init__(method)
        self.cooldown = Cooldown(GpuMonitor(uuid), resting=method.regime == "burst")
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
