"""Device code: where an output tile lies, and its sum over K."""

import triton
import triton.language as tl


@triton.jit
def tile_place(
    tile: tl.tensor, down: tl.tensor, across: tl.tensor, band: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """A tile's row and column among the tiles.

    Tiles are numbered down the columns of a band `band` tiles high, so those in flight share operands in L2.
    """
    tiles_per_band = band * across
    top = tile // tiles_per_band * band
    height = tl.minimum(down - top, band)
    place = tile % tiles_per_band
    return top + place % height, place // height


@triton.jit
def tile_corner(
    tile: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BAND: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """The first row and column of a tile. Without a `BAND`, its place is the program's in the grid."""
    if BAND is None:
        row, column = tl.program_id(0), tl.program_id(1)
    else:
        row, column = tile_place(tile, tl.cdiv(m, BLOCK_M), tl.cdiv(n, BLOCK_N), BAND)
    return row * BLOCK_M, column * BLOCK_N


@triton.jit
def moved_inside(row: tl.tensor, m: tl.tensor, HEIGHT: tl.constexpr) -> tl.tensor:
    """The last tile moves up to end with the matrix, and repeats some rows to the bit.

    TMA is slow to fill rows that do not exist. A program that lags behind those that share its operand no
    longer finds it in L2.
    """
    return tl.minimum(row, tl.maximum(m - HEIGHT, 0))


@triton.jit
def tile_product(
    a: tl.tensor_descriptor,
    b: tl.tensor_descriptor,
    row: tl.tensor,
    column: tl.tensor,
    k: tl.tensor,
    TRANSPOSE_B: tl.constexpr,
) -> tl.tensor:
    """The fp32 tile of A B, or of A B^T, that starts at (row, column). The descriptors give its shape."""
    BLOCK_M: tl.constexpr = a.block_shape[0]
    BLOCK_N: tl.constexpr = b.block_shape[0 if TRANSPOSE_B else 1]
    BLOCK_K: tl.constexpr = a.block_shape[1]
    total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    # If the loop might be skipped, ptxas can fall back to waiting for each wgmma before it issues the next.
    steps = tl.maximum(tl.cdiv(k, BLOCK_K), 1)
    for step in range(steps):
        depth = step * BLOCK_K
        left = a.load([row, depth])
        right = b.load([column, depth]).T if TRANSPOSE_B else b.load([depth, column])
        total = tl.dot(left, right, total)
    return total
