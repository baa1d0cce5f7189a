"""Tile shapes for blockwise FP8 products. Each is one block deep."""

from .._gemm.tiles import ROOMY_BYTES, Tile, fastest
from .._gpu import Gpu

BAND = 32
# Knowing more of these arguments would gain nothing, and cost a binary for each case.
SIZES = ("m", "n", "steps", "a_down", "a_along", "b_down", "b_along")

# Those wider than a block are for two warp groups of this size, and the rest for one.
GLUON = (
    Tile(128, 256, 128, warps=4, stages=4, rate=1.0),
    Tile(128, 192, 128, warps=4, stages=4, rate=0.96),
    Tile(64, 128, 128, warps=4, stages=4, rate=0.53),
    Tile(64, 64, 128, warps=4, stages=8, rate=0.35),
    Tile(64, 32, 128, warps=4, stages=8, rate=0.2),
)

# The portable kernel's are one block wide.
# Two programs share a multiprocessor, so that one scales its product while the other has the tensor cores.
# Eight warps in one program would do each in step.
HOPPER = (
    Tile(128, 128, 128, warps=4, stages=3, rate=1.0),
    Tile(64, 128, 128, warps=4, stages=4, rate=0.7),
)

# These are not tuned. Blackwell needs 128 rows for its full rate, and the other cards have 99 KiB.
BLACKWELL = Tile(128, 128, 128, warps=8, stages=4, rate=1.0)
COMPACT = Tile(128, 128, 128, warps=8, stages=3, rate=1.0)


def choose_tile(gpu: Gpu, m: int, n: int) -> Tile:
    if gpu.arch == 90:
        return fastest(GLUON if gpu.has_gluon else HOPPER, gpu, m, n)
    return BLACKWELL if gpu.shared_bytes >= ROOMY_BYTES else COMPACT


def strip_height(tile: Tile) -> int:
    """The rows of one product: 16 for each warp. With more, it would not fit in registers beside the sums."""
    return 16 * tile.warps


def choose_programs(gpu: Gpu, tile: Tile, m: int, n: int) -> int:
    """As many as run at once: a multiprocessor has registers for eight such warps."""
    return min(tile.count(m, n), gpu.multiprocessors * 8 // tile.warps)
