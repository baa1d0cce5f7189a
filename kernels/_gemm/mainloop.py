"""Device code: where an output tile lies, and its sum over K."""

import triton
import triton.language as tl


@triton.jit
def tile_corner(
    tile: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BAND: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """The first row and column of a tile.

    Tiles are numbered down the columns of a band BAND tiles high, so those in flight share operands in L2.
    """
    tiles_per_band = BAND * tl.cdiv(n, BLOCK_N)
    top = tile // tiles_per_band * BAND
    height = tl.minimum(tl.cdiv(m, BLOCK_M) - top, BAND)
    place = tile % tiles_per_band
    return (top + place % height) * BLOCK_M, place // height * BLOCK_N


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
