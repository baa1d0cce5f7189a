"""Device code: warp groups, numbered from 0, take turns to issue their products.

One then works on its result while the next has the tensor cores. Left alone, they fall into step.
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
def pass_turn(GROUP: gl.constexpr, GROUPS: gl.constexpr = 2) -> None:
    gl.inline_asm_elementwise(_on_barrier("arrive", (GROUP + 1) % GROUPS), "=r", [], gl.int32, False, 1)


@gluon.jit
def begin_turns(GROUP: gl.constexpr, GROUPS: gl.constexpr = 2) -> None:
    if GROUP == GROUPS - 1:
        pass_turn(GROUP, GROUPS)


@gluon.jit
def end_turns(GROUP: gl.constexpr) -> None:
    """Take the turn that is left over: an arrival that nobody waits for can hang a later launch."""
    if GROUP == 0:
        await_turn(GROUP)
