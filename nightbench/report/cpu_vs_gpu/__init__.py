"""Benchmarks that compare a CPU with a GPU: which is faster on each row, the break-even, and their page."""

import json

from ...records import Result

VIEW = "cpu_vs_gpu"


def compares_devices(result: Result) -> bool:
    """Whether its ratio sets a GPU against a CPU, and so says nothing of a kernel."""
    return VIEW in json.loads(result.views)
