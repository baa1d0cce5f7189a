"""A B^T in 16 bits by a persistent kernel: each program walks over output tiles, and TMA moves the data."""

from collections.abc import Callable

import torch
import triton
import triton.language as tl

from .._gpu import Gpu
from .._launch import Launch
from .cost import Menu, choose_schedule
from .mainloop import moved_inside, tile_corner, tile_product
from .operands import tiled
from .result import plan_result
from .schedule import Schedule
from .tiles import BAND, HOPPER, SKINNY, choose_programs, choose_stages, choose_tile

MENU = Menu(HOPPER, multiplied=2, stored=2)


def choose_product(gpu: Gpu, m: int, n: int, k: int) -> Schedule:
    if gpu.has_gluon:
        return choose_schedule(gpu, MENU, m, n, k)
    return Schedule(gpu, m, n, k, choose_tile(gpu, m, n))


def plan_product(device: torch.device, schedule: Schedule, dtype: torch.dtype) -> Callable[..., torch.Tensor]:
    """A function of `a` [m, k] and `b` [n, k]. Given `alpha`, one fp32 on the device, it scales the sums."""
    if schedule.tile.specialised:
        from .._hopper.product import plan_gluon

        launch = plan_gluon(device, schedule)
    else:
        launch = _plan_portable(device, schedule)
    return plan_result(device, schedule, dtype, launch)


def _plan_portable(device: torch.device, schedule: Schedule) -> Launch:
    tile, m, n, k = schedule.tile, schedule.m, schedule.n, schedule.k
    tiles = tile.count(m, n)
    programs = tiles if tile is SKINNY else choose_programs(schedule.gpu, tiles)
    stages = choose_stages(tile, k)
    # A small tile's plain stores end sooner than TMA's, which counts when nothing follows them.
    plain = programs == tiles and tile.m <= 64
    # One wave needs no bands, and a grid of two axes saves the divisions before the first load.
    one_wave = tiles <= schedule.gpu.multiprocessors
    grid, band = (schedule.grid, None) if one_wave else (programs, BAND)
    kernel = _small_matmul_nt if plain else _matmul_nt

    def wrap(
        out: torch.Tensor, _: None, a: torch.Tensor, b: torch.Tensor, alpha: object = None
    ) -> tuple[object, ...]:
        target = out if plain else tiled(out, tile.m, tile.n // 2)
        return tiled(a, tile.m, tile.k), tiled(b, tile.n, tile.k), target, alpha

    return Launch(kernel, device, grid, m, n, k, band, wrap=wrap, num_warps=tile.warps, num_stages=stages)


@triton.jit
def _small_matmul_nt(
    a: tl.tensor_descriptor,
    b: tl.tensor_descriptor,
    out: tl.tensor,
    alpha: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    BAND: tl.constexpr,
) -> None:
    """A program for each tile. The rows of `out` are padded to 16 bytes."""
    BLOCK_M: tl.constexpr = a.block_shape[0]
    BLOCK_N: tl.constexpr = b.block_shape[0]
    factor = 1.0 if alpha is None else tl.load(alpha)
    row, column = tile_corner(tl.program_id(0), m, n, BLOCK_M, BLOCK_N, BAND)
    row = moved_inside(row, m, BLOCK_M)
    product = tile_product(a, b, row, column, k, TRANSPOSE_B=True) * factor
    rows, columns = row + tl.arange(0, BLOCK_M)[:, None], column + tl.arange(0, BLOCK_N)[None, :]
    pitch = tl.cdiv(n, 8) * 8
    tl.store(out + rows.to(tl.int64) * pitch + columns, product, (rows < m) & (columns < pitch))


@triton.jit
def _matmul_nt(
    a: tl.tensor_descriptor,
    b: tl.tensor_descriptor,
    out: tl.tensor_descriptor,
    alpha: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    BAND: tl.constexpr,
) -> None:
    factor = None if alpha is None else tl.load(alpha)
    if BAND is None:
        _write_tile(a, b, out, factor, tl.program_id(0), m, n, k, BAND)
    else:
        tiles = tl.cdiv(m, a.block_shape[0]) * tl.cdiv(n, b.block_shape[0])
        # Flattened, the pipeline loads the next tile's operands while this one is stored.
        for tile in tl.range(tl.program_id(0), tiles, tl.num_programs(0), flatten=True):
            _write_tile(a, b, out, factor, tile, m, n, k, BAND)


@triton.jit
def _write_tile(
    a: tl.tensor_descriptor,
    b: tl.tensor_descriptor,
    out: tl.tensor_descriptor,
    factor: tl.tensor,
    tile: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    BAND: tl.constexpr,
) -> None:
    BLOCK_M: tl.constexpr = a.block_shape[0]
    BLOCK_N: tl.constexpr = b.block_shape[0]
    row, column = tile_corner(tile, m, n, BLOCK_M, BLOCK_N, BAND)
    row = moved_inside(row, m, BLOCK_M)
    product = tile_product(a, b, row, column, k, TRANSPOSE_B=True)
    if factor is not None:
        product *= factor
    # Stored in halves, the tile leaves shared memory for one more pipeline stage.
    left, right = product.reshape(BLOCK_M, 2, BLOCK_N // 2).permute(0, 2, 1).split()
    out.store([row, column], left.to(out.dtype))
    out.store([row, column + BLOCK_N // 2], right.to(out.dtype))
