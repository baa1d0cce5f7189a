"""Tile shapes for decoding NVFP4, and for its native product."""

from triton import next_power_of_2

from .._gemm.tiles import ROOMY, Tile, choose_tile, fastest
from .._gpu import Gpu

DECODE_WARPS = 4
_DECODE_BLOCKS = 128  # one for each thread: larger patches were slower at every size
_DECODE_WIDTH = 64

# Each of two warp groups has these warps.
GLUON = Tile(128, 256, 128, warps=4, stages=3, rate=1.0)

# 256 along K is 16 bytes of scales, the narrowest that TMA loads. These are not tuned.
NATIVE = (
    Tile(128, 256, 256, warps=8, stages=5, rate=1.0),
    Tile(128, 128, 256, warps=4, stages=5, rate=0.75),
)


def choose_patch(blocks: int) -> tuple[int, int]:
    """How many rows, and how many scale blocks of each, one program decodes."""
    width = min(next_power_of_2(blocks), _DECODE_WIDTH)
    return _DECODE_BLOCKS // width, width


def suits_gluon(gpu: Gpu, m: int, n: int, k: int) -> bool:
    """Its one tile is that of the largest 16-bit products, and it has no masks along K."""
    return gpu.has_gluon and k % GLUON.k == 0 and choose_tile(gpu, m, n) is ROOMY[0]


def choose_native_tile(gpu: Gpu, m: int, n: int) -> Tile:
    return fastest(NATIVE, gpu, m, n)
