"""The kernels against float64. These run on a GPU, and again in the interpreter from test_interpreter.py."""

import math

import pytest
import torch
from cards import DEVICE, HALVES, INTERPRETED, ON_A_CARD_OR_INTERPRETED

from nightbench.kernels import fused_addmm, matmul_nt, row_cumsum, scale_bias_relu
from nightbench.kernels._gemm.persistent import choose_product
from nightbench.kernels._gemm.tiles import COMPACT, HOPPER, ROOMY, SKINNY
from nightbench.kernels._gpu import describe
from nightbench.kernels.cumsum._tiles import Tile as ScanTile

FLOATS = [*HALVES, torch.float32]
PRODUCTS = [(1, 1, 1), (64, 64, 64), (37, 53, 29), (200, 136, 520), (3, 300, 8)]
EMPTY_PRODUCTS = [(0, 8, 8), (8, 0, 8), (8, 8, 0)]
# Each depth of step, strips that do and do not overlap, and one instruction or two.
KINDS_OF_TILE = [
    tile
    for tile in HOPPER
    if tile.specialised and tile.width in ((8, 24, 104, 304) if tile.swapped else (48, 208, 256, 320))
]

pytestmark = ON_A_CARD_OR_INTERPRETED


def randn(*shape, dtype=torch.float16):
    return torch.randn(shape, device=DEVICE).to(dtype)


def assert_rounds_from(out, exact, dtype, atol=1e-3):
    """`out` is within one unit in the last place, give or take what fp32 sums lose."""
    assert out.dtype == dtype
    assert out.is_contiguous()
    torch.testing.assert_close(out.double(), exact, rtol=torch.finfo(dtype).eps, atol=atol, equal_nan=True)


def exact_scan(x, reverse):
    return x.double().flip(-1).cumsum(-1).flip(-1) if reverse else x.double().cumsum(-1)


@pytest.mark.parametrize("dtype", HALVES, ids=str)
@pytest.mark.parametrize(("m", "n", "k"), PRODUCTS + EMPTY_PRODUCTS)
def test_matmul(m, n, k, dtype):
    a, b = randn(m, k, dtype=dtype), randn(n, k, dtype=dtype)
    assert_rounds_from(matmul_nt(a, b), a.double() @ b.double().T, dtype)


@pytest.mark.parametrize("dtype", HALVES, ids=str)
@pytest.mark.parametrize(("m", "n", "k"), PRODUCTS + EMPTY_PRODUCTS)
def test_addmm(m, n, k, dtype):
    c, a, b = randn(m, n, dtype=dtype), randn(m, k, dtype=dtype), randn(k, n, dtype=dtype)
    exact = 0.5 * c.double() + 1.2 * a.double() @ b.double()
    assert_rounds_from(fused_addmm(c, a, b, beta=0.5, alpha=1.2), exact, dtype)


@pytest.mark.parametrize("tile", [*ROOMY, SKINNY, *COMPACT], ids=lambda tile: f"{tile.m}x{tile.n}x{tile.k}")
def test_every_tile_over_several_waves_and_a_partial_band(tile, force_tile):
    force_tile("fp16_bf16_gemm", tile)
    force_tile("addmm", tile)
    m, n, k = 17 * tile.m + 5, (0 if INTERPRETED else 16) * tile.n + tile.n // 2 + 8, tile.k + 8
    c, a, b = randn(m, n), randn(m, k), randn(k, n)
    product = a.double() @ b.double()
    assert_rounds_from(matmul_nt(a, b.T.contiguous()), product, torch.float16)
    assert_rounds_from(fused_addmm(c, a, b), c.double() + product, torch.float16)


@pytest.mark.gpu
@pytest.mark.parametrize("splits", [1, 11])
@pytest.mark.parametrize("tile", KINDS_OF_TILE, ids=lambda t: f"{t.m}x{t.n}{'s' * t.swapped}")
def test_every_kind_of_gluon_tile_is_right_and_agrees_with_itself(tile, splits, gluon, force_tile):
    force_tile("fp16_bf16_gemm", tile, splits)
    for m, n, k in [(1, 1, 1), (70, 203, 3000), (23 * tile.m - 5, 12 * tile.n - 3, 1100)]:
        a, b = randn(m, k), randn(n, k)
        first = matmul_nt(a, b)
        assert_rounds_from(first, a.double() @ b.double().T, torch.float16, atol=2e-3)
        assert all(torch.equal(matmul_nt(a, b), first) for _ in range(20))


@pytest.mark.gpu
def test_programs_that_keep_pace_are_right_in_a_graph_and_beside_another_product(gluon):
    a, b = (torch.randint(-2, 3, (rows, 8192), dtype=torch.float16, device=DEVICE) for rows in (7000, 8000))
    assert choose_product(describe("this test", a.device), len(a), len(b), 8192).keeps_pace
    exact, streams = (a.double() @ b.double().T).half(), [torch.cuda.Stream() for _ in range(2)]
    assert torch.equal(matmul_nt(a, b), exact)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = [matmul_nt(a, b)]
    graph.replay()
    for stream in streams * 3:
        with torch.cuda.stream(stream):
            outputs.append(matmul_nt(a, b))
    torch.cuda.synchronize()
    assert all(torch.equal(out, exact) for out in outputs)


def test_a_later_call_at_the_same_address_follows_new_strides_and_values():
    storage, b = randn(48 * 72 + 1), randn(24, 40)
    for pitch, offset in [(40, 0), (72, 0), (41, 0), (40, 1)] * 4:
        a = storage.normal_()[offset:].as_strided((48, 40), (pitch, 1))
        assert_rounds_from(matmul_nt(a, b), a.double() @ b.double().T, torch.float16)


@pytest.mark.parametrize(
    "view",
    [lambda x: x[:, :40], lambda x: x[:, 3:43], lambda x: x[:1, :40].expand(48, 40), lambda x: x[:1, :48].T],
    ids=["padded rows", "unaligned", "repeated row", "transposed column"],
)
def test_matmul_takes_views_and_reads_nothing_beside_them(view):
    storage = torch.full((48, 64), math.nan, dtype=torch.float16, device=DEVICE)
    a = view(storage)
    for row in a:
        row.normal_()
    assert_rounds_from(matmul_nt(a, a), a.double() @ a.double().T, torch.float16)


@pytest.mark.parametrize("shape", [(), (24,), (40, 1)])
def test_addmm_broadcasts_c(shape):
    c, a, b = randn(*shape), randn(40, 16), randn(16, 24)
    assert_rounds_from(fused_addmm(c, a, b), c.double() + a.double() @ b.double(), torch.float16)


def test_addmm_takes_new_factors_on_a_second_call_and_ignores_c_at_beta_zero():
    c, a, b = randn(24, 40).T, randn(40, 16), randn(16, 24)
    product = a.double() @ b.double()
    assert_rounds_from(fused_addmm(c, a, b, beta=1, alpha=-2), c.double() - 2 * product, torch.float16)
    assert_rounds_from(fused_addmm(c.fill_(math.nan), a, b, beta=0), product, torch.float16)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(
    "shape", [(1,), (150, 5), (2, 1, 1000), (1, 4000), (2, 4099), (0, 8), (8, 0)], ids=str
)
def test_cumsum(shape, dtype, reverse):
    x = randn(*shape, dtype=dtype)
    assert_rounds_from(row_cumsum(x, reverse=reverse), exact_scan(x, reverse), dtype)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("shape", [(9, 7), (9, 151), (5, 1093), (3, 9001)], ids=str)
def test_rows_that_start_within_a_vector_take_nothing_from_their_neighbours(shape, reverse):
    x = randn(*shape)
    x[::2] = math.nan
    assert_rounds_from(row_cumsum(x, reverse=reverse), exact_scan(x, reverse), torch.float16)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("shape", [(1, 1), (9, 7), (9, 151), (3, 9001)], ids=str)
def test_what_follows_the_tensor_in_its_last_vector_enters_no_sum(shape, reverse):
    size = math.prod(shape)
    storage = randn(size + 8)
    storage[size:] = math.nan
    x = storage[:size].view(shape)
    assert_rounds_from(row_cumsum(x, reverse=reverse), exact_scan(x, reverse), torch.float16)


@pytest.mark.parametrize("reverse", [False, True])
def test_cumsum_of_many_long_rows(reverse):
    x = randn(7 if INTERPRETED else 600, 6001 if INTERPRETED else 13001, dtype=torch.float32)
    assert_rounds_from(row_cumsum(x, reverse=reverse), exact_scan(x, reverse), torch.float32)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("looks_back", [False, True], ids=["halo", "look back"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32], ids=str)
def test_rows_shorter_than_a_vector_and_about_as_long_as_a_tile(dtype, looks_back, reverse, force_tile):
    tile = ScanTile(warps=2, held=2, registers=64, looks_back=looks_back)
    force_tile("cumsum", tile)
    size = tile.vectors * 16 // dtype.itemsize
    for columns in (1, 3, 4, 6, 9, 40, size // 2, size - 1, size + 1, size + 2, size + 3, 2 * size):
        x = torch.randint(-3, 4, (size // columns + 3, columns), device=DEVICE).to(dtype)
        x[1::3] = math.nan
        out, exact = row_cumsum(x, reverse=reverse), exact_scan(x, reverse)
        torch.testing.assert_close(out.double(), exact, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("reverse", [False, True])
def test_rows_of_several_groups_of_tiles_are_right_call_after_call(reverse, force_tile):
    if INTERPRETED:
        force_tile("cumsum", ScanTile(warps=1, held=1, registers=64, looks_back=True))
    for _ in range(2 if INTERPRETED else 20):
        x = randn(*((2, 4501) if INTERPRETED else (3, 4_000_003)), dtype=torch.float32)
        first = row_cumsum(x, reverse=reverse)
        assert_rounds_from(first, exact_scan(x, reverse), torch.float32, atol=0.01)
        assert INTERPRETED or torch.equal(row_cumsum(x, reverse=reverse), first)


@pytest.mark.gpu
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    "shape",
    [
        (100, 16384),
        (600, 8192),
        (2240, 468),
        (617, 3395),
        (44620, 94),
        (9351, 1794),
        (4, 50257),
        (300, 32000),
        (30, 128256),
        (2, 1_500_001),
        (90, 100_003),
        (9, 1_000_003),
        (3, 2**22),
    ],
    ids=str,
)
def test_every_tile_of_the_scan_is_right_and_agrees_with_itself(shape, reverse):
    x = randn(*shape, dtype=torch.bfloat16)
    first = row_cumsum(x, reverse=reverse)
    assert_rounds_from(first, exact_scan(x, reverse), torch.bfloat16, atol=0.01)
    assert all(torch.equal(row_cumsum(x, reverse=reverse), first) for _ in range(20))


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("spike", [math.inf, math.nan, 1e30])
def test_a_spike_leaves_earlier_sums_alone(spike, reverse):
    x = randn(3, 100, dtype=torch.float32)
    x[:, 43] = spike
    assert_rounds_from(row_cumsum(x, reverse=reverse), exact_scan(x, reverse), torch.float32, atol=1e-4)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("shape", [(0,), (), (1024,), (7, 1001)], ids=str)
def test_chain(shape, dtype):
    x, scale, bias = (randn(*shape, dtype=dtype) for _ in range(3))
    exact = (x.double() * scale.double() + bias.double()).clamp(min=0)
    assert_rounds_from(scale_bias_relu(x, scale, bias), exact, dtype, atol=1e-6)


def test_chain_keeps_nan():
    x = torch.full((4,), math.nan, device=DEVICE)
    assert scale_bias_relu(x, x, x).isnan().all()


def test_an_unaligned_call_does_not_reuse_the_aligned_binary():
    storage = randn(1025)
    for x in (storage[:-1], storage[1:]) * 2:
        assert_rounds_from(row_cumsum(x), exact_scan(x, False), torch.float16)
        assert_rounds_from(scale_bias_relu(x, x, x), (x.double() ** 2 + x.double()).relu(), torch.float16)
