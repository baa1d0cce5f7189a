"""What `explain` asks of a worker, about one implementation on a row that it has just measured."""

import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from ...definition import Definition
from ...protocol import RowRequest
from ..attempt import ready_gate
from ..timing.harness import Call
from ..workload import TIMED_SEED
from . import machine_code

_TRACED_CALLS = 5


def warm_call(definition: Definition, request: RowRequest, impl: str, device: str) -> Call:
    """It has compiled and tuned, and is set up for its next run."""
    workload = ready_gate(definition, request, device).workload
    workload.use_seed(TIMED_SEED)
    call = workload.bind(definition.implementations[impl]).call
    for _ in range(2):
        call.once()
    if call.setup:
        call.setup()
    _wait()
    return call


def trace(call: Call, file: str) -> list[dict[str, Any]]:
    """Write the trace of the quickest of a few calls, and give its operators with their own host times."""
    quickest: Any = None
    for _ in range(_TRACED_CALLS):
        profiler = _profiled(call)
        averages = profiler.key_averages()
        if quickest is None or averages.self_cpu_time_total < quickest.self_cpu_time_total:
            quickest = averages
            profiler.export_chrome_trace(file)  # before the profiler starts again
    operators = (each for each in quickest if "::" in each.key and each.self_cpu_time_total)
    return [
        {"name": each.key, "count": each.count, "time_us": each.self_cpu_time_total} for each in operators
    ]


def run_for_counters(call: Call) -> None:
    """Nsight Compute looks at this call alone."""
    with torch.cuda.profiler.profile():
        call.run()
        _wait()


def write_code(code_hashes: Sequence[str], folder: Path) -> None:
    """HASH.ttgir, HASH.ptx and HASH.sass, as far as Triton has kept them."""
    for code_hash in code_hashes:
        cubin = machine_code.cubins[code_hash]
        for source in filter(Path.is_file, (cubin.with_suffix(".ttgir"), cubin.with_suffix(".ptx"))):
            shutil.copyfile(source, folder / f"{code_hash}{source.suffix}")
        nvdisasm = Path(sys.modules["triton"].__path__[0], "backends/nvidia/bin/nvdisasm")
        sass = subprocess.run([nvdisasm, "--print-code", cubin], capture_output=True, check=True).stdout
        (folder / f"{code_hash}.sass").write_bytes(sass)


def _profiled(call: Call) -> Any:
    with torch.profiler.profile() as profiler:
        call.run()
        _wait()
    if call.setup:
        call.setup()
    _wait()
    return profiler


def _wait() -> None:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
