"""Tile shapes for blockwise FP8 products."""

from .._gemm.cost import Menu, choose_schedule
from .._gemm.schedule import Schedule
from .._gemm.tiles import ROOMY_BYTES, Tile, fastest
from .._gpu import Gpu
from ._format import BLOCK

BAND = 32
# Knowing more of these arguments would gain nothing, and cost a binary for each case.
SIZES = ("m", "n", "blocks", "a_down", "a_along", "b_down", "b_along")


def _specialised(m: int, n: int, k: int, stages: int, rate: float, swapped: bool = False) -> Tile:
    return Tile(m, n, k, 4, stages, rate, specialised=True, swapped=swapped, start=1.1, widest_part=BLOCK)


GLUON = (
    _specialised(128, 256, 128, stages=4, rate=0.97),
    _specialised(128, 192, 128, stages=4, rate=0.93),
    _specialised(128, 160, 128, stages=5, rate=0.85),
    _specialised(128, 144, 128, stages=5, rate=0.78),
    _specialised(128, 128, 256, stages=3, rate=0.91),
    _specialised(128, 112, 256, stages=3, rate=0.79),
    _specialised(128, 96, 256, stages=3, rate=0.73),
    _specialised(128, 80, 256, stages=3, rate=0.68),
    _specialised(64, 128, 256, stages=4, rate=0.72),
    _specialised(64, 112, 256, stages=4, rate=0.66),
    _specialised(64, 96, 256, stages=5, rate=0.61),
    _specialised(64, 80, 256, stages=5, rate=0.58),
    _specialised(64, 64, 384, stages=4, rate=0.56),
    _specialised(64, 48, 384, stages=4, rate=0.44),
    _specialised(64, 32, 512, stages=4, rate=0.36),
    _specialised(32, 128, 256, stages=5, rate=0.34, swapped=True),
    _specialised(32, 64, 512, stages=4, rate=0.31, swapped=True),
    _specialised(16, 64, 512, stages=5, rate=0.17, swapped=True),
    _specialised(8, 64, 512, stages=5, rate=0.095, swapped=True),
    Tile(64, 128, 128, warps=4, stages=4, rate=0.47),
    Tile(64, 64, 128, warps=4, stages=8, rate=0.34),
    Tile(64, 32, 128, warps=4, stages=8, rate=0.18),
)
MENU = Menu(GLUON, multiplied=1, stored=1)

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


def choose_product(gpu: Gpu, m: int, n: int, k: int) -> Schedule:
    if gpu.has_gluon:
        return choose_schedule(gpu, MENU, m, n, k)
    if gpu.arch == 90:
        return Schedule(gpu, m, n, k, fastest(HOPPER, gpu, m, n))
    return Schedule(gpu, m, n, k, BLACKWELL if gpu.shared_bytes >= ROOMY_BYTES else COMPACT)


def strip_height(tile: Tile) -> int:
    """The rows of one product: 16 for each warp. With more, it would not fit in registers beside the sums."""
    return 16 * tile.warps


def choose_programs(gpu: Gpu, tile: Tile, m: int, n: int) -> int:
    """As many as run at once: a multiprocessor has registers for eight such warps."""
    return min(tile.count(m, n), gpu.multiprocessors * 8 // tile.warps)
