"""Measures a benchmark's rows in this process, with the worker's own code."""

import pytest
import torch

from nightbench import Benchmark
from nightbench.method import Method
from nightbench.protocol import RowRequest
from nightbench.records import Status
from nightbench.worker import current_impl
from nightbench.worker.attempt import measure
from nightbench.worker.check.answer import StrayWrite

# On a busy machine, threads that wait for each other take milliseconds for each operation.
torch.set_num_threads(1)
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def doubling(**options):
    """A benchmark with inputs and a baseline, which still needs its candidate."""
    bench = Benchmark("double", **options)
    bench.inputs(lambda device: (torch.randn(64, 256, device=device),))
    bench.baseline("torch")(lambda x: x * 2)
    return bench


def attempts(bench, device="cpu", mode="fwd", config=None, **settings):
    request = RowRequest(kernel=bench.name, config=config or next(iter(bench.definition.configs)), mode=mode)
    method = Method(**{"repeat": 4} | settings)
    try:
        return measure(bench.definition, request, method, device)
    except StrayWrite as wrong:  # The host would go on in a new process.
        request.ended[name := current_impl.name()] = Status.WRONG
        found = measure(bench.definition, request, method, device)
        next(line for line in found[-1].measurements if line.impl == name).reason = str(wrong)
        return found


def lines(bench, device="cpu", **settings):
    return {line.impl: line for line in attempts(bench, device, **settings)[-1].measurements}
