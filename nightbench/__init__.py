"""Nightly GPU kernel benchmarks that a team can believe.

The public interface is `__all__` below and `nightbench.kernels`. Every other module is private.
"""

from __future__ import annotations

from os import PathLike
from typing import TYPE_CHECKING

from .benchmark import Benchmark, grid
from .definition import Requires
from .errors import NightbenchError, Skip
from .timing import Timing, time_pair

if TYPE_CHECKING:
    from pandas import DataFrame

__version__ = "0.2.0"
__all__ = [
    "Benchmark",
    "NightbenchError",
    "Requires",
    "Skip",
    "Timing",
    "grid",
    "load_attempts",
    "load_results",
    "time_pair",
]


def load_results(path: str | PathLike[str]) -> DataFrame:
    """One line for each run, row and implementation in the folder or s3:// URI, oldest first."""
    from .store.frames import results_frame

    return results_frame(path)


def load_attempts(path: str | PathLike[str], run_id: str | None = None) -> DataFrame:
    """One line for each attempt and implementation, with its raw samples."""
    from .store.frames import attempts_frame

    return attempts_frame(path, run_id)
