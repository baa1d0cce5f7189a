"""The NVFP4 product against float64, on a GPU and in the interpreter."""

import math

import gating
import pytest
import torch
import triton.language as tl
from cards import DEVICE, INTERPRETED, ON_A_CARD_OR_INTERPRETED

from nightbench.kernels import matmul_nvfp4
from nightbench.kernels.nvfp4_gemm import _native, _tiles

FAMILY = "nvfp4_gemm"
E4M3 = torch.float8_e4m3fn
VALUES = [0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6]
SMALL_ROW = {"m": 128, "n": 128, "k": 256}

pytestmark = ON_A_CARD_OR_INTERPRETED


def operand(rows, k):
    """Any codes, under scales so alike that fp32 holds every sum exactly."""
    packed = torch.randint(256, (rows, k // 2), dtype=torch.uint8, device=DEVICE)
    return packed, (torch.randint(1, 5, (rows, math.ceil(k / 16)), device=DEVICE) / 2).to(E4M3)


def operands(m, n, k):
    return *operand(m, k), *operand(n, k), torch.tensor(0.375, device=DEVICE)


def dequantised(packed, scales):
    place = torch.arange(2 * packed.shape[1], device=DEVICE)
    codes = packed[:, place // 2].long() >> 4 * (place % 2) & 15
    return torch.tensor(VALUES, device=DEVICE)[codes] * scales.double()[:, place // 16]


def exact_product(a, a_scales, b, b_scales, alpha):
    return dequantised(a, a_scales) @ dequantised(b, b_scales).T * alpha


def assert_rounds_from(out, exact):
    assert out.dtype == torch.bfloat16
    assert out.is_contiguous()
    # The interpreter truncates to bf16, where a card rounds.
    rtol = torch.finfo(torch.bfloat16).eps / (1 if INTERPRETED else 2)
    torch.testing.assert_close(out.double(), exact, rtol=rtol, atol=0, equal_nan=True)


@pytest.mark.parametrize(
    ("m", "n", "k"),
    [(1, 1, 2), (64, 64, 64), (37, 53, 26), (200, 136, 272), (3, 7, 2070), (0, 8, 16), (8, 0, 16), (8, 8, 0)],
)
def test_ragged_sizes_and_partial_blocks(m, n, k):
    x = operands(m, n, k)
    assert_rounds_from(matmul_nvfp4(*x), exact_product(*x))


def test_every_code_under_every_scale_is_exact_and_nan_propagates():
    a = torch.arange(16, dtype=torch.uint8, device=DEVICE).repeat_interleave(128)[:, None]
    a_scales = torch.arange(128, dtype=torch.uint8, device=DEVICE).repeat(16)[:, None].view(E4M3)
    one = torch.ones(1, 1, device=DEVICE)
    x = a, a_scales, (2 * one).byte(), one.to(E4M3), one
    torch.testing.assert_close(matmul_nvfp4(*x).double(), exact_product(*x), rtol=0, atol=0, equal_nan=True)


@pytest.mark.gpu
@pytest.mark.parametrize("splits", [1, 5])
@pytest.mark.parametrize("tile", _tiles.GLUON, ids=lambda tile: f"{tile.m}x{tile.n}{'s' * tile.swapped}")
def test_every_gluon_tile_is_right_and_agrees_with_itself(tile, splits, gluon, force_tile):
    force_tile(FAMILY, tile, splits)
    waves = 23 * tile.m - 5, 12 * tile.n - 3
    for m, n, k in [(2, 3, 128), (200, 141, 384), (*waves, 128), (*waves, 896)]:
        x = operands(m, n, k)
        first = matmul_nvfp4(*x)
        assert_rounds_from(first, exact_product(*x))
        at_odd_addresses = [torch.cat([part[0, :1], part.flatten()])[1:].view(part.shape) for part in x[:4]]
        assert all(torch.equal(matmul_nvfp4(*at_odd_addresses, x[4]), first) for _ in range(20))


@pytest.mark.gpu
def test_gluon_is_exact_on_every_code_under_every_scale_on_both_sides(gluon, force_tile):
    force_tile(FAMILY, _tiles.GLUON[0])
    a, a_scales = (torch.zeros(16 * 256, width, dtype=torch.uint8, device=DEVICE) for width in (64, 8))
    a[:, 29] = torch.arange(16, device=DEVICE).repeat_interleave(256) * 16
    a_scales[:, 3] = torch.arange(256, device=DEVICE).repeat(16)
    x = *(a, a_scales.view(E4M3)) * 2, torch.ones((), device=DEVICE)
    assert_rounds_from(matmul_nvfp4(*x), exact_product(*x))


def among_nans(matrix, offset):
    rows, columns = matrix.shape
    storage = torch.full((rows + 1, 64), 0x7F, dtype=torch.uint8, device=DEVICE).view(matrix.dtype)
    return storage[:rows, offset : offset + columns].copy_(matrix)


@pytest.mark.parametrize("offset", [0, 3])
def test_it_takes_views_and_reads_nothing_beside_them(offset):
    *matrices, alpha = x = operands(40, 24, 76)
    assert_rounds_from(
        matmul_nvfp4(*(among_nans(part, offset) for part in matrices), alpha), exact_product(*x)
    )


@pytest.mark.skipif(not INTERPRETED, reason="stands in for an instruction that the interpreter lacks")
@pytest.mark.parametrize("tile", _tiles.NATIVE, ids=lambda tile: f"{tile.m}x{tile.n}")
def test_the_native_kernel_hands_the_right_tiles_to_the_tensor_cores(tile, monkeypatch):
    def dot_scaled(left, left_scales, left_format, right, right_scales, right_format, total):
        assert left_format == right_format == "e2m1"
        a, a_scales, b, b_scales = (
            torch.tensor(x.handle.data) for x in (left, left_scales, right, right_scales)
        )
        total.handle.data += exact_product(a, a_scales.view(E4M3), b.T, b_scales.view(E4M3), 1).numpy()
        return total

    monkeypatch.setattr(tl, "dot_scaled", dot_scaled)
    monkeypatch.setattr(_native, "choose_native_tile", lambda *_: tile)
    x = operands(150, 300, 538)
    assert_rounds_from(_native.plan_native(None, x[0].device, 150, 300, 538)(*x), exact_product(*x))


@pytest.mark.gpu
def test_operands_and_results_past_2_to_the_31(roomy_card):
    a, a_scales, b, b_scales, alpha = operands(2**23 + 200, 264, 512)
    exact = exact_product(a[-300:], a_scales[-300:], b, b_scales, alpha)
    assert_rounds_from(matmul_nvfp4(a, a_scales, b, b_scales, alpha)[-300:], exact)
    assert_rounds_from(matmul_nvfp4(b, b_scales, a, a_scales, alpha)[:, -300:].contiguous(), exact.T)


def test_the_gate_passes_the_benchmarks_implementations_and_records_the_path():
    impls = ["triton", "torch-cublas"]
    lines = gating.gated(gating.bundled(FAMILY), DEVICE, *impls, **SMALL_ROW)
    assert {name: line.status for name, line in lines.items()} == dict.fromkeys(impls, "ok")
    native = not INTERPRETED and torch.cuda.get_device_capability()[0] == 10
    assert lines["triton"].path.startswith("native" if native else "emulated: ")


def test_the_gate_fails_a_kernel_that_drops_the_last_bit_of_each_scale(tmp_path):
    right = "    pitches = "
    wrong = "    a_scales = (a_scales.view(torch.uint8) & 254).view(a_scales.dtype)\n" + right
    bench = gating.broken(FAMILY, f"{FAMILY}/_kernel.py", right, wrong, tmp_path)
    assert gating.gated(bench, DEVICE, "triton", **SMALL_ROW)["triton"].status == "wrong"
