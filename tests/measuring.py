"""Measures a benchmark's rows in this process, with the worker's own code."""

import pytest
import torch

from nightbench import Benchmark
from nightbench.method import Method
from nightbench.protocol import RowRequest
from nightbench.worker.attempt import measure

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def doubling(**options):
    """A benchmark with inputs and a baseline, which still needs its candidate."""
    bench = Benchmark("double", **options)
    bench.inputs(lambda device: (torch.randn(64, 256, device=device),))
    bench.baseline("torch")(lambda x: x * 2)
    return bench


def attempts(bench, device="cpu", mode="fwd", config=None, **settings):
    request = RowRequest(kernel=bench.name, config=config or next(iter(bench.definition.configs)), mode=mode)
    return measure(bench.definition, request, Method(**{"repeat": 4} | settings), device)


def lines(bench, device="cpu", **settings):
    return {line.impl: line for line in attempts(bench, device, **settings)[-1].measurements}
