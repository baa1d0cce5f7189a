"""Reads the card's counters for one call, through Nsight Compute."""

import csv
import os
import shutil
import statistics
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from ...errors import NightbenchError
from ...records import Attempt, Row, part
from ...runner.worker import STARTUP_S, Worker
from ..side import Side

Counters = dict[str, dict[str, float]]  # of one launch on average, by kernel and then by counter

SHARES = {
    "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed": "memory, % of peak",
    "sm__throughput.avg.pct_of_peak_sustained_elapsed": "compute, % of peak",
    "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed": "tensor cores, % of peak",
    "sm__warps_active.avg.pct_of_peak_sustained_active": "occupancy, %",
}
_COUNTS = {
    "dram__bytes_read.sum": "bytes read from memory",
    "dram__bytes_write.sum": "bytes written to memory",
    "lts__t_sectors.sum": "L2 sectors",
    "smsp__inst_executed.sum": "warp instructions",
    "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum": "global load requests",
    "l1tex__t_requests_pipe_lsu_mem_global_op_st.sum": "global store requests",
    "l1tex__t_requests_pipe_lsu_mem_local_op_ld.sum": "local load requests",
    "l1tex__t_requests_pipe_lsu_mem_local_op_st.sum": "local store requests",
    "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum": "shared memory bank conflicts",
}
_MOST_LAUNCHES, _MOST_SHOWN = 32, 6
_LEAST_SHARE, _LEAST_POINTS, _LEAST_COUNT = 0.1, 5, 10_000  # for a move to be shown


@dataclass(frozen=True)
class CounterChange:
    kernel: str
    counter: str
    a: float
    b: float

    @property
    def share(self) -> float:
        return abs(self.b - self.a) / max(self.a, self.b)


def read_counters(side: Side, row: Attempt, impl: str) -> Counters:
    """In a process of its own, since a process can have only one profiler."""
    ncu = shutil.which("ncu", path=f"{os.environ.get('PATH', '')}:/usr/local/cuda/bin")
    if not ncu:
        raise NightbenchError("Nsight Compute's ncu is not on the PATH")
    side.rest()
    kernel, timeout_s = side.kernels[row.kernel], side.workspace.config.measure.timeout_s
    with tempfile.NamedTemporaryFile("r") as output:
        # By default ncu would lock the card's clocks.
        under = [ncu, "--clock-control=none", "--profile-from-start=off", f"--launch-count={_MOST_LAUNCHES}"]
        under += ["--csv", "--print-units=base", "--print-kernel-base=function", f"--log-file={output.name}"]
        under += [f"--metrics={','.join(SHARES | _COUNTS)}"]
        workspace = side.workspace.seen_from(kernel.root)
        with Worker(workspace, side.machine, cores=side.cores, stop=side.stop, under=under) as worker:
            worker.opened().ask("load", STARTUP_S, file=kernel.file, root=kernel.root)
            worker.ask("run_for_counters", timeout_s, row=part(row, Row), impl=impl)
            worker.finish(timeout_s)
        return parsed(Path(output.name).read_text())


def parsed(output: str) -> Counters:
    lines, names = output.splitlines(), SHARES | _COUNTS
    values: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for line in csv.DictReader(line for line in lines if line.startswith('"')):
        if line["Metric Value"][:1].isdigit():  # A card that lacks a counter gives "n/a".
            number = float(line["Metric Value"].replace(",", ""))
            values[line["Kernel Name"]][names[line["Metric Name"]]].append(number)
    if not values:
        complaints = [line.split(maxsplit=1)[-1] for line in lines if line.startswith("==ERROR==")]
        raise NightbenchError(f"ncu says: {complaints[0]}" if complaints else "ncu saw no kernel")
    return {kernel: {n: statistics.fmean(each) for n, each in own.items()} for kernel, own in values.items()}


def moved_most(a: Counters, b: Counters) -> list[CounterChange]:
    changes = (
        CounterChange(kernel, counter, a[kernel][counter], value)
        for kernel, own in b.items()
        for counter, value in own.items()
        if counter in a.get(kernel, ())
        and abs(value - a[kernel][counter]) >= (_LEAST_POINTS if counter in SHARES.values() else _LEAST_COUNT)
    )
    return sorted((c for c in changes if c.share >= _LEAST_SHARE), key=lambda c: -c.share)[:_MOST_SHOWN]
