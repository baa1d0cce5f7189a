"""Device code: a ring of stages in shared memory, which TMA fills and the tensor cores read.

Writers and readers count their turns from 0. Turn t uses stage t mod STAGES.
"""

from typing import NamedTuple

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma

from .renamed import ARRIVES_TOGETHER, barrier


class Ring(NamedTuple):
    """Two barriers for each stage."""

    filled: gl.shared_memory_descriptor
    freed: gl.shared_memory_descriptor


@gluon.jit
def make_barriers(COUNT: gl.constexpr, ARRIVALS: gl.constexpr) -> gl.shared_memory_descriptor:
    barriers = gl.allocate_shared_memory(gl.int64, [COUNT, 1], mbarrier.MBarrierLayout())
    for place in gl.static_range(COUNT):
        mbarrier.init(barriers.index(place), count=ARRIVALS)
    return barriers


@gluon.jit
def make_ring(STAGES: gl.constexpr, READERS: gl.constexpr, WRITERS: gl.constexpr = 1) -> Ring:
    return Ring(make_barriers(STAGES, WRITERS), make_barriers(STAGES, READERS))


@gluon.jit
def make_blocks(source: tma.tensor_descriptor, COUNT: gl.constexpr) -> gl.shared_memory_descriptor:
    return gl.allocate_shared_memory(source.dtype, [COUNT] + source.block_type.shape, source.layout)  # noqa: RUF005


@gluon.jit
def matrix_in(blocks: gl.shared_memory_descriptor, stage: gl.tensor) -> gl.shared_memory_descriptor:
    """A block with all its axes but the last made into one."""
    block = blocks.index(stage)
    COLUMNS: gl.constexpr = block.shape[len(block.shape) - 1]
    return block.reshape([block.numel // COLUMNS, COLUMNS])


@gluon.jit
def place_of(turn: gl.tensor, STAGES: gl.constexpr) -> tuple[gl.tensor, gl.tensor]:
    """A turn's stage, and the parity of its lap round the ring."""
    turn = gl.to_tensor(turn).to(gl.uint32)
    return (turn % STAGES).to(gl.int32), (turn // STAGES & 1).to(gl.int32)


@gluon.jit
def claim(ring: Ring, turn: gl.tensor, BYTES: gl.constexpr) -> tuple[gl.tensor, gl.shared_memory_descriptor]:
    """Wait until a stage may be written. Return it, with the barrier that its copies report to."""
    stage, lap = place_of(turn, ring.freed.shape[0])
    mbarrier.wait(ring.freed.index(stage), lap ^ 1)  # A new barrier passes as if it had just ended a lap.
    mbarrier.expect(ring.filled.index(stage), BYTES)
    return stage, ring.filled.index(stage)


@gluon.jit
def receive(filled: gl.shared_memory_descriptor, turn: gl.tensor, wanted: gl.tensor = True) -> gl.tensor:
    """Wait until a stage may be read, and return it."""
    stage, lap = place_of(turn, filled.shape[0])
    mbarrier.wait(filled.index(stage), lap, wanted)
    return stage


@gluon.jit
def release(ring: Ring, stage: gl.tensor, held: gl.tensor = True) -> None:
    mbarrier.arrive(ring.freed.index(stage), pred=held)


@gluon.jit
def release_together(ring: Ring, stage: gl.tensor) -> None:
    """After products in assembly, where Triton cannot see that the group's other warps were reading."""
    if not ARRIVES_TOGETHER:  # ptxas would put two barriers in a row off until after the arithmetic.
        barrier()
    release(ring, stage)
