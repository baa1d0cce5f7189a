"""Device code: a finished tile leaves by TMA in strips of columns, through a few blocks of shared memory."""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import fence_async_shared, tma


@gluon.jit
def strips_of(x: gl.tensor, WIDTH: gl.constexpr) -> tuple[gl.tensor, ...]:
    """From left to right. No data moves: a thread holds the same part of every strip."""
    if x.shape[1] > WIDTH:
        left, right = x.reshape(x.shape[0], 2, x.shape[1] // 2).permute(0, 2, 1).split()
        strips = strips_of(left, WIDTH) + strips_of(right, WIDTH)
    else:
        strips = (x,)
    return strips  # type: ignore[no-any-return]


@gluon.jit
def store_strips(
    x: gl.tensor,
    out: tma.tensor_descriptor,
    staging: gl.shared_memory_descriptor,
    stored: gl.tensor,
    row: gl.tensor,
    column: gl.tensor,
) -> gl.tensor:
    """`stored` counts the strips that have gone through `staging`. Return the new count.

    The copies are still under way, so call `tma.store_wait(0)` before the program ends.
    """
    WIDTH: gl.constexpr = out.block_shape[1]
    strips = strips_of(x.to(out.dtype), WIDTH)
    for place in gl.static_range(len(strips)):
        block = staging.index((stored + place) & (staging.shape[0] - 1))
        tma.store_wait(staging.shape[0] - 1)
        block.store(strips[place])
        fence_async_shared()
        tma.async_copy_shared_to_global(out, [row, column + place * WIDTH], block)
    return stored + len(strips)
