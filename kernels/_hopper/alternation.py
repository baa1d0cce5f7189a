"""Device code: two warp groups, numbered 0 and 1, take turns to issue their products.

One then works on its result while the other has the tensor cores. Left alone, they fall into step.
"""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl


@gluon.constexpr_function
def _on_barrier(operation: str, group: int) -> str:
    return f"bar.{operation} {8 + group}, 256;"  # Triton's own barriers have the lowest numbers.


@gluon.jit
def await_turn(GROUP: gl.constexpr) -> None:
    gl.inline_asm_elementwise(_on_barrier("sync", GROUP), "=r", [], gl.int32, False, 1)


@gluon.jit
def pass_turn(GROUP: gl.constexpr) -> None:
    gl.inline_asm_elementwise(_on_barrier("arrive", 1 - GROUP), "=r", [], gl.int32, False, 1)


@gluon.jit
def begin_turns(GROUP: gl.constexpr) -> None:
    if GROUP == 1:
        pass_turn(GROUP)


@gluon.jit
def end_turns(GROUP: gl.constexpr) -> None:
    """Take the turn that is left over: an arrival that nobody waits for can hang a later launch."""
    if GROUP == 0:
        await_turn(GROUP)
