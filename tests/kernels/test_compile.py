"""The launches that the 16-bit products, the scan and the chain would make on each architecture."""

import re

import pytest
from cards import AMPERE, BLACKWELL, HOPPER, machine_code
from sass import is_serialised, overwritten_operands

from nightbench.kernels import fused_addmm, matmul_nt, row_cumsum, scale_bias_relu
from nightbench.kernels._gemm import tiles
from nightbench.kernels.cumsum import _tiles as scan_tiles


def tile_name(tile):
    return f"{tile.m}x{tile.n}x{tile.k}"


@pytest.mark.parametrize("tile", tiles.ROOMY, ids=tile_name)
def test_hopper_products_use_tma_and_overlapping_wgmma_without_spills(tile, compile_for, force_tile):
    force_tile("fp16_bf16_gemm", tile)
    force_tile("addmm", tile)
    one_wave, many_waves = (256, 256), (4096, 4096)
    for binary in [
        *compile_for(HOPPER, matmul_nt, one_wave, one_wave),
        *compile_for(HOPPER, matmul_nt, many_waves, many_waves),
        *compile_for(HOPPER, fused_addmm, many_waves, many_waves, many_waves),
    ]:
        assert "wgmma.mma_async" in binary.asm["ptx"]
        assert "cp.async.bulk.tensor" in binary.asm["ptx"]
        code = machine_code(binary)
        assert "STL" not in code
        assert not is_serialised(code)
        assert overwritten_operands(code) == []


@pytest.mark.parametrize("tile", tiles.ROOMY, ids=tile_name)
def test_blackwell_products_use_its_tensor_cores(tile, compile_for, force_tile):
    force_tile("fp16_bf16_gemm", tile)
    (binary,) = compile_for(BLACKWELL, matmul_nt, (4096, 4096), (4096, 4096))
    assert "tcgen05.mma" in binary.asm["ptx"]
    assert binary.metadata.tmem_size <= 512


@pytest.mark.parametrize("gpu", [AMPERE, BLACKWELL], ids=lambda gpu: f"sm_{gpu.arch}")
def test_every_family_compiles_for_other_cards(gpu, compile_for):
    square = (2048, 2048)
    assert compile_for(gpu, matmul_nt, square, square)
    assert compile_for(gpu, fused_addmm, square, square, square)
    assert compile_for(gpu, row_cumsum, (1, 2**20), reverse=True)
    assert compile_for(gpu, scale_bias_relu, square, square, square)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("columns", [128, 1000, 4096, 32768])
def test_the_scan_moves_whole_vectors_and_never_transposes(columns, reverse, compile_for):
    (binary,) = compile_for(HOPPER, row_cumsum, (4096, columns), reverse=reverse)
    assert set(re.findall(r"st\.global\S*", binary.asm["ptx"])) == {"st.global.v4.b32"}
    assert "ldmatrix" not in binary.asm["ptx"]


@pytest.mark.parametrize("shape", [(4096, 151), (2, 50257)], ids=str)
def test_ragged_rows_are_moved_in_whole_vectors_too(shape, compile_for):
    (binary,) = compile_for(HOPPER, row_cumsum, shape)
    assert "ld.global.b16" not in binary.asm["ptx"]
    assert set(re.findall(r"st\.global\S*", binary.asm["ptx"])) == {"st.global.v4.b32"}


@pytest.mark.parametrize(
    "shape", [(4096, 1024), (100, 16384), (40960, 1794), (4096, 32768), (400, 128256), (8, 2**23)], ids=str
)
def test_the_scan_asks_for_its_whole_tile_before_it_sums_any(shape, compile_for):
    (binary,) = compile_for(HOPPER, row_cumsum, shape)
    held = scan_tiles.choose_tile(HOPPER, shape[0], 2 * shape[1]).held
    assert machine_code(binary).split("FADD")[0].count("LDG.E.128") >= held


@pytest.mark.parametrize("side", [512, 1024, 2048, 4096, 16384])
def test_square_products_keep_nine_tenths_of_hopper_busy(side):
    count = tiles.choose_tile(HOPPER, side, side).count(side, side)
    assert 0.9 * HOPPER.multiprocessors <= tiles.choose_programs(HOPPER, count) <= HOPPER.multiprocessors
