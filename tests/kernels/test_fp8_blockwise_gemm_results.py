"""The blockwise FP8 product against float64, on a GPU and in the interpreter."""

import math
from importlib.util import find_spec

import gating
import pytest
import torch
from cards import DEVICE, INTERPRETED, ON_A_CARD_OR_INTERPRETED

from nightbench.kernels import matmul_fp8_blockwise
from nightbench.kernels.fp8_blockwise_gemm import _kernel, _tiles

FAMILY = "fp8_blockwise_gemm"
E4M3 = torch.float8_e4m3fn
SMALL_ROW = {"m": 256, "n": 256, "k": 512}

pytestmark = [*ON_A_CARD_OR_INTERPRETED, pytest.mark.usefixtures("each_language")]


def operand(rows, k, height):
    """Whole numbers and powers of two, so that every sum is exact even on Hopper's FP8 tensor cores."""
    values = torch.randint(-4, 5, (rows, k), dtype=torch.int8, device=DEVICE).to(E4M3)
    return values, torch.randint(-2, 3, (math.ceil(rows / height), math.ceil(k / 128)), device=DEVICE).exp2()


def operands(m, n, k):
    return *operand(m, k, 1), *operand(n, k, 128)


def exact_product(a, a_scales, b, b_scales):
    total = torch.zeros(len(a), len(b), dtype=torch.float64, device=DEVICE)
    column_block = torch.arange(len(b), device=DEVICE) // 128
    for block in range(a_scales.shape[1]):
        span = slice(128 * block, 128 * block + 128)
        product = a[:, span].double() @ b[:, span].double().T
        total += product * a_scales[:, block, None] * b_scales[column_block, block]
    return total


def assert_rounds_from(out, exact):
    assert out.dtype == torch.bfloat16
    assert out.is_contiguous()
    # The interpreter truncates to bf16, where a card rounds.
    rtol = torch.finfo(torch.bfloat16).eps / (1 if INTERPRETED else 2)
    torch.testing.assert_close(out.double(), exact, rtol=rtol, atol=0, equal_nan=True)


@pytest.mark.parametrize(
    ("m", "n", "k"),
    [
        (1, 1, 1),
        (128, 128, 128),
        (37, 53, 29),
        (70, 264, 400),
        (3, 129, 1153),
        (0, 8, 8),
        (8, 0, 8),
        (8, 8, 0),
    ],
)
def test_ragged_sizes_and_partial_blocks(m, n, k):
    x = operands(m, n, k)
    assert_rounds_from(matmul_fp8_blockwise(*x), exact_product(*x))


@pytest.mark.parametrize("tile", [*_tiles.HOPPER, _tiles.COMPACT], ids=lambda t: f"{t.m}x{t.n}w{t.warps}")
@pytest.mark.parametrize("each_language", ["portable"], indirect=True)
def test_every_tile_over_several_waves_and_a_partial_band(tile, force_tile, monkeypatch):
    force_tile(FAMILY, tile)
    if INTERPRETED:
        monkeypatch.setattr(_kernel, "BAND", 3)
    x = operands(_kernel.BAND * tile.m + 70, *((136, 144) if INTERPRETED else (2184, 912)))
    assert_rounds_from(matmul_fp8_blockwise(*x), exact_product(*x))


@pytest.mark.gpu
@pytest.mark.parametrize("each_language", ["gluon"], indirect=True)
@pytest.mark.parametrize(
    ("tile", "splits"),
    [(tile, splits) for tile in _tiles.GLUON for splits in ((1, 11) if tile.specialised else (1,))],
    ids=lambda x: f"{x.m}x{x.n}x{x.k}" if isinstance(x, _tiles.Tile) else None,
)
def test_every_gluon_tile_is_right_and_agrees_with_itself(tile, splits, force_tile):
    force_tile(FAMILY, tile, splits)
    waves = 23 * tile.m - 5, 12 * tile.n - 3
    for m, n, k in [(1, 1, 1), (70, 200, 272), (70, 200, 6000), (*waves, 100), (*waves, 1424)]:
        x = operands(m, n, k)
        first = matmul_fp8_blockwise(*x)
        assert_rounds_from(first, exact_product(*x))
        assert all(torch.equal(matmul_fp8_blockwise(*x), first) for _ in range(20))


@pytest.mark.gpu
@pytest.mark.parametrize("each_language", ["gluon"], indirect=True)
@pytest.mark.parametrize("offset", [0, 1], ids=["aligned", "unaligned"])
@pytest.mark.parametrize("splits", [1, 3])
@pytest.mark.parametrize("sides", [(128, 256), (128, 96), (64, 64)], ids=str)
def test_column_major_scales_are_copied_four_at_a_time(sides, splits, offset, force_tile):
    force_tile(FAMILY, next(tile for tile in _tiles.GLUON if (tile.m, tile.n) == sides), splits)
    for m, n, k in [(4, 200, 1424), (364, 200, 1424), (23 * sides[0] - 4, 12 * sides[1], 1424)]:
        a, a_scales, b, b_scales = operands(m, n, k)
        x = a, a_scales.new_full((12, m + 8), math.nan).T[offset : offset + m].copy_(a_scales), b, b_scales
        assert_rounds_from(matmul_fp8_blockwise(*x), exact_product(*x))


def among_nans(matrix, offset):
    rows, columns = matrix.shape
    storage = torch.full((rows + 1, 320), math.nan, device=DEVICE).to(matrix.dtype)
    return storage[:rows, offset : offset + columns].copy_(matrix)


@pytest.mark.parametrize("offset", [0, 3])
def test_it_takes_views_and_reads_nothing_beside_them(offset):
    x = operands(70, 136, 272)
    assert_rounds_from(matmul_fp8_blockwise(*(among_nans(part, offset) for part in x)), exact_product(*x))


@pytest.mark.parametrize(
    "view", [lambda s: s.T.contiguous().T, lambda s: s[:1].expand_as(s)], ids=["column-major", "repeated row"]
)
def test_scales_may_have_any_strides(view):
    a, a_scales, b, b_scales = operands(70, 136, 272)
    x = a, view(a_scales), b, view(b_scales)
    assert_rounds_from(matmul_fp8_blockwise(*x), exact_product(*x))


def test_a_nan_scale_spoils_only_its_row():
    x = operands(70, 136, 272)
    x[1][69, 2] = math.nan
    assert_rounds_from(matmul_fp8_blockwise(*x), exact_product(*x))


@pytest.mark.gpu
def test_operands_and_results_past_2_to_the_31(roomy_card):
    many, few = 2**24 + 256, 136
    a, a_scales, b, b_scales = operands(many, few, 144)
    tail = matmul_fp8_blockwise(a, a_scales, b, b_scales)[-256:].clone()
    assert_rounds_from(tail, exact_product(a[-256:], a_scales[-256:], b, b_scales))
    tail = matmul_fp8_blockwise(b, a_scales[:few], a, a_scales[::128])[:, -256:].contiguous()
    assert_rounds_from(tail, exact_product(b, a_scales[:few], a[-256:], a_scales[-256::128]))


def test_the_gate_passes_the_benchmarks_implementations():
    impls = ["triton"]
    if not INTERPRETED and torch.cuda.get_device_capability() == (9, 0):
        impls += ["torch-cublas", *(["deepgemm"] if find_spec("deep_gemm") else [])]
    lines = gating.gated(gating.bundled(FAMILY), DEVICE, *impls, **SMALL_ROW)
    assert {name: line.status for name, line in lines.items()} == dict.fromkeys(impls, "ok")


@pytest.mark.parametrize(
    ("portable", "in_gluon"),
    [
        (("b_at += b_along", "b_at += 0"), ("b_now[place]", "b_now[0]")),
        (("upper.to(", "(1.02 * upper).to("), ("total.to(", "(1.02 * total).to(")),
    ],
    ids=["a stale scale of B", "two percent too large"],
)
def test_the_gate_fails_a_broken_kernel(portable, in_gluon, each_language, tmp_path):
    file, fault = ("_hopper_small.py", in_gluon) if each_language == "gluon" else ("_kernel.py", portable)
    bench = gating.broken(FAMILY, f"{FAMILY}/{file}", *fault, tmp_path)
    assert gating.gated(bench, DEVICE, "triton", **SMALL_ROW)["triton"].status == "wrong"
