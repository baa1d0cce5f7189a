"""Device code: the operands of a product of any width, in shared memory.

A stage is one or more layers along K. A layer is the pieces of the left operand, and then the right one's.
"""

from dataclasses import dataclass

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import tma

from .._gemm.jobs import Job, Jobs, locate
from .any_width import PIECE, part_width
from .renamed import tma_load
from .ring import Ring, claim, make_blocks


@dataclass(frozen=True)
class Shape:
    height: gl.constexpr
    width: gl.constexpr
    layers: gl.constexpr  # in a stage
    pitch: gl.constexpr  # pieces in a layer
    swapped: gl.constexpr
    split: gl.constexpr  # whether any tile is split along K


@gluon.constexpr_function
def shape_of(height: int, width: int, layers: int, swapped: bool, split: bool) -> Shape:
    return Shape(*map(gl.constexpr, (height, width, layers, (height + width) // PIECE.value, swapped, split)))


@gluon.jit
def make_layers(
    left: tma.tensor_descriptor, STAGES: gl.constexpr, SHAPE: gl.constexpr
) -> gl.shared_memory_descriptor:
    return make_blocks(left, STAGES * SHAPE.layers * SHAPE.pitch)


@gluon.jit
def locate_tile(number: gl.tensor, jobs: Jobs, SHAPE: gl.constexpr, inverse: gl.tensor | None = None) -> Job:
    return locate(number, jobs, SHAPE.height, SHAPE.width, 0, SHAPE.swapped, SHAPE.split, inverse)  # type: ignore[no-any-return]


@gluon.jit
def request_layers(
    left: tma.tensor_descriptor,
    right: tma.tensor_descriptor,
    ring: Ring,
    pieces: gl.shared_memory_descriptor,
    job: Job,
    step: gl.tensor,
    turn: gl.tensor,
    SHAPE: gl.constexpr,
) -> None:
    stage, filled = claim(ring, turn, SHAPE.layers * SHAPE.pitch * left.block_type.nbytes)
    for layer in gl.static_range(SHAPE.layers):
        first = (stage * SHAPE.layers + layer) * SHAPE.pitch
        depth = ((job.begin + step) * SHAPE.layers + layer) * left.block_shape[1]
        tma_load(left, [job.row, depth], filled, pieces.index(first))
        for top in gl.static_range(0, SHAPE.width, part_width(SHAPE.width)):
            target = pieces.index(first + (SHAPE.height + top) // PIECE)
            tma_load(right, [job.first_column + top, depth], filled, target)
