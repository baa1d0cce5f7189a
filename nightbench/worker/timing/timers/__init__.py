"""The timers, one file each, behind the interface in `base`."""

from ..harness import Harness
from .base import Timer
from .cudagraph import CudaGraph
from .cupti import Cupti
from .events import Events
from .proton import Proton
from .traced import TracedTimer
from .wall import Wall

_TIMERS = {timer.name: timer for timer in (Cupti, Proton, Events, CudaGraph, Wall)}


def timer_for(name: str, harness: Harness) -> Timer:
    return _TIMERS[name](harness) if harness.on_gpu else Wall(harness)


def tracer_for(timer: Timer) -> TracedTimer:
    """The timer itself if it traces, since a process can use only one profiler."""
    return timer if isinstance(timer, TracedTimer) else Cupti(timer.harness)
