"""The timers, one file each, behind the interface in `base`."""

from __future__ import annotations

from ..rig import Rig
from .base import Timer
from .cudagraph import CudaGraph
from .cupti import Cupti
from .events import Events
from .proton import Proton
from .wall import Wall

_TIMERS = {timer.name: timer for timer in (Cupti, Proton, Events, CudaGraph, Wall)}


def timer_for(name: str, rig: Rig) -> Timer:
    return _TIMERS[name](rig) if rig.on_gpu else Wall(rig)
