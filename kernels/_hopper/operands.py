"""TMA descriptors as Gluon wants them, with the layout that their blocks have in shared memory."""

from functools import cache

import torch
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.nvidia import hopper
from triton.tools.tensor_descriptor import TensorDescriptor

from .._gemm.operands import tiled
from .._gemm.tiles import Tile

_WIDEST_SWIZZLE = 128  # bytes


class _Descriptor(hopper.TensorDescriptor):  # type: ignore[misc]
    def __post_init__(self) -> None:
        """Skip Triton's checks, as the portable descriptors do."""


def swizzled(portable: TensorDescriptor) -> hopper.TensorDescriptor:
    block = portable.block_shape
    layout = _layout(block[-1], portable.base.itemsize, len(block))
    return _Descriptor(portable.base, portable.shape, portable.strides, block, layout)


def in_tiles(matrix: torch.Tensor, rows: int, columns: int) -> hopper.TensorDescriptor:
    return swizzled(tiled(matrix, rows, columns))


def in_strips(out: torch.Tensor, tile: Tile, widest: int = 64) -> hopper.TensorDescriptor:
    """The result, in the strips that one warp group stores."""
    width = 1 << min(*tile.parts, widest).bit_length() - 1
    return in_tiles(out, width, 64) if tile.swapped else in_tiles(out, 64, width)


@cache
def _layout(columns: int, itemsize: int, rank: int) -> gl.NVMMASharedLayout:
    return gl.NVMMASharedLayout(min(columns * itemsize, _WIDEST_SWIZZLE), 8 * itemsize, rank)
