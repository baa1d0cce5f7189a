"""Which steps are fused with a matrix product, and in what tiles."""

from .._gemm.tiles import ROOMY, ROOMY_BYTES, Tile, choose_tile, fastest
from .._gpu import Gpu

ELEMENTWISE_BLOCK = 2048
ELEMENTWISE_WARPS = 8

# A tile spans the output, so each gate is computed once. Wider outputs are faster with the gate stored.
GATED = Tile(32, 128, 128, warps=4, stages=3, rate=1.0)
WIDEST_PLAIN = 256  # Up to here our product beats cuBLAS even with nothing to fuse.

# Each with the longest sum that is too short for it. While sums are short, the traffic of x1, x2 and their
# gradients dominates, and small tiles let one program's traffic overlap another's product.
GRADIENT = {
    Tile(64, 128, 64, warps=4, stages=3, rate=0.7): 0,
    Tile(128, 128, 64, warps=4, stages=3, rate=0.88): 256,
    Tile(128, 256, 64, warps=8, stages=4, rate=1.0): 1024,
}

# In Gluon, each of two warp groups has these warps.
GLUON_PROJECTION = Tile(128, 256, 64, warps=4, stages=4, rate=1.0)
GLUON_GRADIENT = Tile(128, 128, 64, warps=4, stages=6, rate=1.0)
GLUON_GRADIENT_BAND = 8


def can_fuse(gpu: Gpu, m: int, n: int, k: int) -> bool:
    """The fused kernels need TMA, room for their tiles, and rows that start on 16-byte boundaries."""
    sides_fit = all(0 < side <= 2**30 for side in (m, n, k))
    return gpu.arch >= 90 and gpu.shared_bytes >= ROOMY_BYTES and sides_fit and n % 8 == k % 8 == 0


def projection_suits_gluon(gpu: Gpu, m: int, n: int) -> bool:
    return gpu.has_gluon and choose_tile(gpu, m, n) is ROOMY[0]


def gradient_suits_gluon(gpu: Gpu, m: int, n: int, k: int) -> bool:
    """It finishes one tile behind the next one's product, so it needs several tiles, and long sums."""
    return gpu.has_gluon and n > 256 and GLUON_GRADIENT.count(m, k) > gpu.multiprocessors


def choose_gradient_tile(gpu: Gpu, m: int, n: int, k: int) -> Tile:
    return fastest(tuple(tile for tile, too_short in GRADIENT.items() if n > too_short), gpu, m, k)


def choose_strip(tile: Tile) -> int:
    """Columns of x1 and x2 that are read at once. Beside a large tile, more would spill registers."""
    threads = 32 * tile.warps
    return tile.n if tile.m * tile.n <= 64 * threads else tile.n // 4
