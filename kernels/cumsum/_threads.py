"""Device code: how the threads of a program exchange sums. A value for each thread is [warp, lane]."""

import triton
import triton.language as tl


@triton.jit
def from_lane(values: tl.tensor, lane: tl.tensor) -> tl.tensor:
    return tl.gather(values, tl.broadcast_to(lane & 31, values.shape), 1)


@triton.jit
def to_every_thread(values: tl.tensor, WARPS: tl.constexpr) -> tl.tensor:
    """A few values as [value, warp, lane]. It takes one barrier, where Triton's own sum would take two."""
    COUNT: tl.constexpr = values.shape[0]
    return tl.gather(values, tl.arange(0, COUNT * WARPS * 32) // (WARPS * 32), 0).reshape(COUNT, WARPS, 32)


@triton.jit
def sum_of_all(values: tl.tensor, WARPS: tl.constexpr) -> tl.tensor:
    """For every thread, the sum of a value from each."""
    return tl.sum(to_every_thread(tl.sum(values.reshape(WARPS, 32), 1), WARPS), 0)
