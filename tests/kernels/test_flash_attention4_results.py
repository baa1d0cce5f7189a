"""Attention against float64. These run on a GPU, and again in the interpreter from test_interpreter.py."""

import math
from importlib.util import find_spec

import pytest
import torch
from cards import DEVICE, HALVES, INTERPRETED, ON_A_CARD_OR_INTERPRETED
from gating import broken, bundled, gated

from nightbench.kernels import flash_attention
from nightbench.kernels.flash_attention4 import _kernel, _plan, _tiles
from nightbench.kernels.flash_attention4._schedule import Schedule

pytestmark = [*ON_A_CARD_OR_INTERPRETED, pytest.mark.usefixtures("each_language")]

SMALL_ROW = {"dtype": "fp16", "batch": 1, "s": 136, "heads": 2, "kv_heads": 1, "head_dim": 128}
EACH_PACKED_TILE = pytest.mark.parametrize(
    "tile",
    [_tiles.PACKED_LONG, _tiles.PACKED_FEW, _tiles.PACKED_MORE],
    ids=lambda tile: f"{tile.rows}x{tile.keys}",
)


@pytest.fixture
def force(monkeypatch):
    return lambda *schedule, **more: monkeypatch.setattr(
        _kernel, "choose_schedule", lambda *_: Schedule(*schedule, **more)
    )


def randn(*shape, dtype=torch.float16):
    return torch.randn(shape, device=DEVICE).to(dtype)


def exact(q, k, v, causal=False, scale=None):
    out = torch.zeros(q.shape, dtype=torch.float64, device=q.device)
    for head in range(q.shape[2]):
        kv_head = head * k.shape[2] // q.shape[2]
        scores = q[:, :, head].double() @ k[:, :, kv_head].double().mT * (scale or q.shape[3] ** -0.5)
        if causal:
            scores += torch.full_like(scores, -math.inf).triu(
                1 + (k.shape[1] - q.shape[1]) * (causal == "bottom_right")
            )
        out[:, :, head] = scores.softmax(-1) @ v[:, :, kv_head].double()
    return out


def assert_attends(q, k, v, **options):
    out, eps = flash_attention(q, k, v, **options), torch.finfo(q.dtype).eps
    assert out.dtype == q.dtype
    assert out.is_contiguous()
    torch.testing.assert_close(out.double(), exact(q, k, v, **options), rtol=eps, atol=eps)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("dtype", HALVES, ids=str)
@pytest.mark.parametrize(
    ("batch", "length", "heads", "kv_heads", "head_dim"),
    [(1, 1, 1, 1, 128), (1, 256, 1, 1, 128), (1, 131, 4, 2, 64), (2, 65, 2, 1, 128), (1, 70, 3, 3, 40)],
)
def test_attention(batch, length, heads, kv_heads, head_dim, dtype, causal):
    q, k, v = (randn(batch, length, count, head_dim, dtype=dtype) for count in (heads, kv_heads, kv_heads))
    assert_attends(q, k, v, causal=causal)


@pytest.mark.parametrize(("queries", "keys"), [(1, 300), (140, 3)])
def test_queries_and_keys_differ_in_number(queries, keys):
    assert_attends(randn(2, queries, 2, 128), randn(2, keys, 1, 128), randn(2, keys, 1, 128))


@pytest.mark.parametrize("causal", ["top_left", "bottom_right"])
@pytest.mark.parametrize(("queries", "keys"), [(1, 70), (3, 258), (20, 90), (70, 200)])
def test_the_caller_aligns_a_mask_over_more_keys(queries, keys, causal):
    assert_attends(randn(1, queries, 3, 40), randn(1, keys, 1, 40), randn(1, keys, 1, 40), causal=causal)


@pytest.mark.parametrize(
    ("queries", "lengths"),
    [
        (1, range(126, 131)),
        pytest.param(1, range(950, 1100), marks=pytest.mark.gpu),
        pytest.param(4, range(950, 1100), marks=pytest.mark.gpu),
        pytest.param(600, range(600, 800), marks=pytest.mark.gpu),
    ],
    ids=str,
)
def test_a_cache_grows_in_place_key_by_key(queries, lengths):
    q, k, v = (randn(2, length, heads, 128) for length, heads in ((queries, 8), *[(lengths.stop, 2)] * 2))
    for keys in lengths:
        assert_attends(q, k[:, :keys], v[:, :keys], causal="bottom_right")


@EACH_PACKED_TILE
@pytest.mark.filterwarnings("ignore:divide by zero")
def test_a_split_of_which_some_rows_see_nothing(tile, force):
    force(tile, splits=3)
    k, v = (randn(2, 2 * tile.keys + 2, 2, 64) for _ in range(2))
    assert_attends(randn(2, 7, 6, 64), k, v, causal="bottom_right")


@pytest.mark.parametrize(("splits", "head_dim"), [(2, 40), (19, 120)])
@EACH_PACKED_TILE
def test_uneven_splits_cover_the_keys_and_agree_with_themselves(tile, splits, head_dim, force):
    force(tile, splits=splits)
    q, k, v = (
        randn(1, length, heads, head_dim) for length, heads in ((1, 3), *[(21 * tile.keys - 5, 1)] * 2)
    )
    assert_attends(q, k, v)
    if not INTERPRETED:
        first = flash_attention(q, k, v)
        assert all(torch.equal(flash_attention(q, k, v), first) for _ in range(20))


@pytest.mark.gpu
@pytest.mark.parametrize("each_language", ["gluon"], indirect=True)
@pytest.mark.parametrize(
    ("tile", "head_dim", "pack"),
    [
        *((_tiles.GLUON, 120, pack) for pack in (1, 2, 7)),
        *((_tiles.GLUON_TALL, 56, pack) for pack in (1, 5, 7)),
    ],
    ids=lambda x: f"{x.rows}" if isinstance(x, _tiles.Tile) else None,
)
@pytest.mark.parametrize(
    ("causal", "keys", "options"),
    [
        (False, 1100, {}),
        (False, 1100, {"splits": 9}),
        (False, 1100, {"splits": 3, "unsplit": 200}),
        ("bottom_right", 600, {}),
        ("bottom_right", 1101, {}),
        ("bottom_right", 1101, {"in_pairs": True}),
        ("bottom_right", 1101, {"splits": 4}),
        ("bottom_right", 1101, {"sections": 4}),
        ("bottom_right", 1101, {"splits": 4, "unsplit": 132, "sections": 15}),
    ],
    ids=str,
)
def test_every_gluon_schedule_is_right_and_agrees_with_itself(
    causal, keys, options, tile, head_dim, pack, force
):
    force(tile, pack=pack, **options)
    q, k, v = randn(5, 600, 21, head_dim), randn(5, keys, 3, head_dim), randn(5, keys, 3, head_dim)
    assert_attends(q, k, v, causal=causal)
    first = flash_attention(q, k, v, causal=causal)
    assert all(torch.equal(flash_attention(q, k, v, causal=causal), first) for _ in range(20))


@pytest.mark.parametrize(
    ("q_shape", "kv_shape"),
    [((0, 5, 2), (0, 5, 2)), ((1, 0, 2), (1, 5, 2)), ((1, 5, 2), (1, 0, 2)), ((1, 5, 0), (1, 5, 0))],
)
def test_nothing_to_attend_to_gives_zeros(q_shape, kv_shape):
    q, kv = randn(*q_shape, 64), randn(*kv_shape, 64)
    assert torch.equal(flash_attention(q, kv, kv), torch.zeros_like(q))


@pytest.mark.parametrize("scale", [1e-3, 4])
def test_a_scale_flattens_or_sharpens_without_overflow(scale):
    assert_attends(*(randn(1, 150, 1, 128) for _ in range(3)), causal=True, scale=scale)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[:, :70, 1:3, :64],
        lambda x: x[:, :70, :2, 3:67],
        lambda x: x[:1, :70, :2, :64].expand(2, -1, -1, -1),
        lambda x: x.view(2, 4, 80, 72).transpose(1, 2)[:, :70, :2, :64],
    ],
    ids=["slice", "unaligned", "repeated batch", "heads first"],
)
def test_views_are_taken_and_nothing_beside_them_is_read(view):
    q, k, v = (view(randn(2, 80, 4, 72).fill_(math.nan)) for _ in range(3))
    for sequence in (*q, *k, *v):
        sequence.normal_()
    assert_attends(q, k, v)


def test_sections_cover_every_head_when_the_last_is_partial(force, monkeypatch):
    force(_tiles.TRIPLED)
    monkeypatch.setattr(_plan, "choose_section", lambda *_: 4)
    assert_attends(randn(3, 67, 2, 64), randn(3, 67, 1, 64), randn(3, 67, 1, 64), causal=True)


@pytest.mark.skipif(not INTERPRETED, reason="a card with TMA compiles these descriptors differently")
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("tile", [_tiles.COMPACT, _tiles.PACKED_MORE], ids=["whole", "packed"])
def test_the_path_of_cards_without_tma(tile, causal, force, monkeypatch):
    monkeypatch.setattr(_plan, "has_tma", lambda _: False)
    force(tile)
    assert_attends(randn(2, 133, 4, 40), randn(2, 133, 2, 40), randn(2, 133, 2, 48)[..., :40], causal=causal)


@pytest.mark.gpu
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(("length", "head_dim"), [(640, 128), (1000, 64), (1100, 128)])
def test_programs_of_many_jobs_agree_with_themselves(length, head_dim, causal):
    q, k, v = (randn(5, length, count, head_dim) for count in (24, 3, 3))
    assert_attends(q, k, v, causal=causal)
    first = flash_attention(q, k, v, causal=causal)
    assert all(torch.equal(flash_attention(q, k, v, causal=causal), first) for _ in range(20))


@pytest.mark.parametrize(("slope", "lowest"), [(-0.04, 0), (0.04, 0), (-0.04, -40), (0.04, -40)])
def test_peaks_that_move_in_some_rows_alone(slope, lowest):
    q, k, v = randn(1, 70, 1, 64), randn(1, 600, 1, 64), randn(1, 600, 1, 64)
    q[..., 0] = 8 * (torch.arange(70, device=DEVICE) % 23 == 9)[:, None]
    k[..., 0] = lowest + slope * torch.arange(600, device=DEVICE)[:, None]
    assert_attends(q, k, v)


@pytest.mark.gpu
@pytest.mark.parametrize("causal", [False, True])
def test_offsets_past_2_to_the_31(causal, roomy_card):
    x = torch.randn(2**16 + 3, 130, 2, 128, dtype=torch.float16, device="cuda")
    last = x[-2:]
    out = flash_attention(x, x, x, causal=causal, scale=0.01)[-2:]
    torch.testing.assert_close(out.double(), exact(last, last, last, causal, 0.01), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("causal", [False, True])
def test_the_gate_passes_the_benchmark(causal, each_language):
    impls = ["triton", "torch-flash", *([] if INTERPRETED else ["torch-cudnn"])]
    lines = gated(bundled("flash_attention4"), DEVICE, *impls, causal=causal, **SMALL_ROW)
    assert {name: line.status for name, line in lines.items()} == dict.fromkeys(impls, "ok")
    assert lines["triton"].path.removesuffix("+split") in (
        ["gluon"] if each_language == "gluon" else ["tma", "cp.async"]
    )


@pytest.mark.gpu
@pytest.mark.parametrize("s", [1, 4, 100])
def test_the_gate_passes_every_side_over_a_cache(s):
    impls = [
        "triton",
        "torch-flash",
        "torch-cudnn",
        *(["flashattn3"] if find_spec("flash_attn_interface") else []),
    ]
    lines = gated(
        bundled("flash_attention4"), DEVICE, *impls, causal=s > 1, **SMALL_ROW | {"s": s, "t": 1001}
    )
    assert {name: line.reason for name, line in lines.items() if line.status != "ok"} == {}


@pytest.mark.parametrize(
    ("right", "wrong", "causal"),
    [
        ("seen_by_all = top + 1", "seen_by_all = top + 2", True),
        ("seen - start)", "seen - start + 1)", False),
        ("mixture * reciprocal", "1.005 * mixture * reciprocal", False),
    ],
    ids=["sees the next key", "counts a key of padding", "half a percent too large"],
)
@pytest.mark.parametrize("each_language", ["portable"], indirect=True)
def test_the_gate_fails_a_broken_kernel(right, wrong, causal, tmp_path):
    bench = broken("flash_attention4", "flash_attention4/_device.py", right, wrong, tmp_path)
    assert gated(bench, DEVICE, "triton", causal=causal, **SMALL_ROW)["triton"].status == "wrong"


@pytest.mark.gpu
@pytest.mark.parametrize("each_language", ["gluon"], indirect=True)
def test_the_gate_fails_a_broken_gluon_kernel(tmp_path):
    bench = broken(
        "flash_attention4", "flash_attention4/_hopper.py", "= reciprocal", "= 1.005 * reciprocal", tmp_path
    )
    assert gated(bench, DEVICE, "triton", causal=False, **SMALL_ROW)["triton"].status == "wrong"
