"""What the tile heuristics need to know of a device."""

from functools import cache
from typing import NamedTuple

import torch
import triton

from ._releases import why_portable


class Gpu(NamedTuple):
    arch: int  # compute capability: 90 means sm_90
    multiprocessors: int
    shared_bytes: int  # the most that one program may use
    has_gluon: bool = False  # whether the Gluon kernels are chosen
    bandwidth: float = 3.35e6  # of its memory, in bytes for each microsecond


# So few multiprocessors that small inputs already take a persistent loop round more than once.
_INTERPRETER = Gpu(arch=90, multiprocessors=3, shared_bytes=227 * 1024)


@cache  # The driver is slow to give its clocks, and each new shape asks.
def describe(function: str, device: torch.device) -> Gpu:
    """The GPU behind `device`, or an error in the name of `function` if the kernels do not run there."""
    if device.type == "cpu" and triton.knobs.runtime.interpret:
        return _INTERPRETER
    if device.type != "cuda" or torch.version.hip:
        raise ValueError(f"{function} needs tensors on an NVIDIA GPU, not on {device}")
    card = torch.cuda.get_device_properties(device)
    arch = 10 * card.major + card.minor
    if arch < 80:
        raise ValueError(f"{function} needs sm_80 or later, but {device} is sm_{arch}")
    limits = triton.runtime.driver.active.utils.get_device_properties(device.index)
    has_gluon = why_portable(arch, triton.__version__) is None and not triton.knobs.runtime.interpret
    bandwidth = 2 * limits["mem_clock_rate"] / 1e3 * limits["mem_bus_width"] / 8
    return Gpu(
        arch,
        card.multi_processor_count,
        limits["max_shared_mem"],
        has_gluon,
        bandwidth or _INTERPRETER.bandwidth,
    )
