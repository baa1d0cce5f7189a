"""The tiles of attention's kernels."""

from typing import NamedTuple

from .._gpu import Gpu


class Tile(NamedTuple):
    rows: int  # in one program: each is a query of one head
    keys: int  # in one step
    warps: int
    stages: int
    packed: bool = False  # whether its rows are of all the heads that share a KV head
    in_gluon: bool = False


# A program's softmax leaves the tensor cores idle, so a multiprocessor should hold several programs: two
# of the first tile, or three of the second, whose finer cut also evens out the lengths of causal rows.
PAIRED = Tile(rows=128, keys=64, warps=4, stages=2)
TRIPLED = Tile(rows=64, keys=128, warps=4, stages=1)
# Without wgmma, operands pass through registers too. This fits 99 KiB of shared memory.
COMPACT = Tile(rows=128, keys=32, warps=8, stages=4)
# For decoding, which is bound by the reading of keys and values. Long steps make a program quick, and short
# ones let several share a multiprocessor, where one's start is hidden by the others' loads.
PACKED_LONG = Tile(rows=16, keys=128, warps=4, stages=3, packed=True)
PACKED_FEW = Tile(rows=16, keys=64, warps=2, stages=3, packed=True)
PACKED_MORE = Tile(rows=64, keys=64, warps=4, stages=3, packed=True)
# In Gluon, a group of these warps takes 64 rows, and keys and values share the stages.
GLUON = Tile(rows=128, keys=128, warps=4, stages=5, in_gluon=True)
# With narrow heads a softmax takes longer than two groups' products, and a third group's fill the gap.
GLUON_TALL = Tile(rows=192, keys=128, warps=4, stages=8, in_gluon=True)

_SECTION_BYTES = 16 << 20  # of keys and values that should stay in L2
_RESERVED_BYTES = 1024  # of shared memory, for each program


def has_tma(gpu: Gpu) -> bool:
    return gpu.arch >= 90


def count_resident(gpu: Gpu, tile: Tile, width: int) -> int:
    """How many programs of a packed tile fit in a multiprocessor's shared memory."""
    buffers = tile.stages - (tile.rows < 64 or gpu.arch < 90)  # Without wgmma, registers are a stage.
    return gpu.shared_bytes // (2 * width * (2 * buffers * tile.keys + tile.rows) + _RESERVED_BYTES)


def choose_section(keys: int, head_dim: int, group: int) -> int:
    """How many query heads are worked on together: whole groups, as many as share L2."""
    return group * max(1, _SECTION_BYTES // (2 * 2 * keys * head_dim))
