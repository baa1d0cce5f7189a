"""Nightly GPU kernel benchmarks that a team can believe.

The public interface is `__all__` below and `nightbench.kernels`. Every other module is private.
"""

from .benchmark import Benchmark, Requires, grid

__version__ = "0.1.0"
__all__ = ["Benchmark", "Requires", "grid"]
