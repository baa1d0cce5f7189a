"""In a long product, the programs wait for each other before each wave.

Those that share an operand find it in L2 only while they are in step. Left alone, they drift apart, and read
twice as much from memory, which takes power from the tensor cores.
"""

from collections.abc import Callable

import torch
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from .._gemm.jobs import Jobs, count_jobs
from .._gemm.schedule import Schedule

# No result depends on the wait, and the others may not be running yet. A poll takes about 0.3 us.
_MOST_POLLS = gl.constexpr(64)


def with_counter(
    device: torch.device, schedule: Schedule, launch: Callable[..., None]
) -> Callable[..., None]:
    """`launch` takes a counter, or None, before the other operands."""
    if schedule.keeps_pace:
        return lambda *operands: launch(torch.zeros(1, dtype=torch.int32, device=device), *operands)
    return lambda *operands: launch(None, *operands)


@gluon.jit
def keep_pace(counter: gl.tensor | None, number: gl.tensor, jobs: Jobs) -> None:
    """For the loading warp, before job `number`."""
    if counter is not None:
        wanted = gl.minimum((number // gl.num_programs(0) + 1) * gl.num_programs(0), count_jobs(jobs))
        begun, polls = gl.atomic_add(counter, 1, sem="relaxed") + 1, 0
        while (begun < wanted) & (polls < _MOST_POLLS):
            begun, polls = gl.load(counter, volatile=True), polls + 1
