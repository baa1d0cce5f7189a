"""The MQA logits against float64. These run on a GPU, and again in the interpreter."""

import math
from functools import partial

import pytest
import torch
from cards import AMPERE, BLACKWELL, DEVICE, INTERPRETED, ON_A_CARD_OR_INTERPRETED
from gating import broken, bundled, gated

from nightbench.kernels import mqa_logits_fp4, mqa_logits_fp8
from nightbench.kernels._mqa import launch, tiles
from nightbench.kernels._mqa.workload import config
from nightbench.kernels.fp4_mqa_logits import _kernel as fp4_kernel
from nightbench.kernels.fp4_mqa_logits import bench as fp4_bench

pytestmark = ON_A_CARD_OR_INTERPRETED

E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6], dtype=torch.float64)
IN_FP8 = "emulated: decode, then an fp8 product"
LARGEST, LEAST = 2**31 - 1, -(2**31)
# With 150 keys: whole, off every boundary, one key, empty, reversed, past either end, and wholly outside.
RANGES = [
    *[(0, 150), (3, 131), (64, 65), (70, 70), (90, 20), (100, 400), (-5, 9), (LEAST, LARGEST)],
    *[(150, 160), (LARGEST, LARGEST), (-9, -2), (0, LEAST), (149, 150)],
]


@pytest.fixture(autouse=True)
def bf16_products_in_the_interpreter(monkeypatch):
    """Left alone, it multiplies the bit patterns as integers."""
    if INTERPRETED:
        from triton.language import bfloat16, float32
        from triton.runtime.interpreter import interpreter_builder as builder

        def widening(a, b, *others, dot=builder.create_dot):
            return dot(
                *(builder.cast_impl(x, float32) if x.dtype == bfloat16 else x for x in (a, b)), *others
            )

        monkeypatch.setattr(builder, "create_dot", widening)


class Fp8:
    """Operands of a call, with the float64 values `q` and `k` that they stand for."""

    function = staticmethod(mqa_logits_fp8)

    def __init__(self, s, n, heads=64, depth=128):
        q, k = (torch.randn(*rows, depth).to(torch.float8_e4m3fn) for rows in [(s, heads), (n,)])
        scale = torch.rand(n) + 0.5
        self.operands = [q, k, scale, torch.randn(s, heads)]
        self.q, self.k = q.double(), k.double() * scale[:, None]


class Fp4:
    function = staticmethod(mqa_logits_fp4)

    def __init__(self, s, n, heads=64, q_exponents=0, k_exponents=0, jitter=3):
        q, q_scale, self.q = self.drawn((s, heads), q_exponents, jitter)
        k, k_scale, self.k = self.drawn((n,), k_exponents, jitter)
        self.operands = [q, q_scale, k, k_scale, torch.randn(s, heads)]

    @staticmethod
    def drawn(rows, exponents, jitter):
        codes = torch.randint(16, (*rows, 128))
        exponents = torch.as_tensor(exponents) - torch.randint(jitter, (*rows, 4))
        scales = sum((exponents[..., block] + 127) << 8 * block for block in range(4)).int()
        values = E2M1[codes] * 2 ** exponents.double().repeat_interleave(32, -1)
        return (codes[..., 0::2] + 16 * codes[..., 1::2]).byte(), scales, values


def both_formats(test):
    kernels = [
        (Fp8, "portable"),
        (Fp4, "portable"),
        *([] if INTERPRETED else [(Fp8, "gluon"), (Fp4, "gluon")]),
    ]
    test = pytest.mark.usefixtures("each_language")(test)
    return pytest.mark.parametrize(("make", "each_language"), kernels, indirect=["each_language"])(test)


def called(case, ranges, **options):
    bounds = torch.tensor(ranges, dtype=torch.int32).reshape(-1, 2).T.contiguous()
    return case.function(*(x.to(DEVICE, copy=True) for x in (*case.operands, *bounds)), **options)


def assert_right(out, case, ranges, width=None):
    """Inside the ranges `out` is close to the definition, and outside them it is -inf."""
    n, weights = len(case.k), case.operands[-1].double()
    assert out.shape == (len(ranges), n if width is None else width)
    assert out.is_contiguous()
    for row, q, w, (start, end) in zip(out.cpu().double(), case.q, weights, ranges, strict=True):
        shift = 0 if width is None else start
        keys = [key for key in range(n) if start <= key < end and key - shift < len(row)]
        columns = [key - shift for key in keys]
        exact = w @ (q @ case.k[keys].T).relu()
        # FP8 tensor cores keep 14 bits of a sum, so errors go with the size of its terms.
        size = (w.square() @ (q.square() @ case.k[keys].T.square())).sqrt()
        assert ((row[columns] - exact).abs() <= 2e-3 * size + torch.finfo(out.dtype).eps * exact.abs()).all()
        row[columns] = -math.inf
        assert row.isneginf().all()


def check(case, ranges, width=None):
    assert_right(called(case, ranges, compressed_width=width, fill=True), case, ranges, width)


@both_formats
@pytest.mark.parametrize("width", [None, 200, 37, 0])
@pytest.mark.parametrize("heads", [64] if INTERPRETED else [32, 64])
def test_ranges_of_every_kind(make, width, heads):
    check(make(len(RANGES), 150, heads), RANGES, width)


@both_formats
@pytest.mark.parametrize("heads", [1, 24, 128])
def test_other_head_counts(make, heads):
    check(make(3, 70, heads), [(0, 70), (5, 66), (69, 70)])


@pytest.mark.parametrize("depth", [32, 64])
def test_fp8_of_other_depths(depth):
    check(Fp8(2, 70, depth=depth), [(0, 70), (5, 66)])


@both_formats
def test_few_queries_share_their_keys_among_programs(make):
    check(make(2, 600), [(7, 600), (300, 530)], width=593)


@pytest.mark.gpu
@pytest.mark.parametrize("make", [Fp8, Fp4])
def test_a_programs_keys_may_end_in_any_strip_of_a_step(make, monkeypatch, gluon):
    monkeypatch.setattr(launch, "choose_parts", lambda *_: 1)
    check(make(52, 835), [(3, 3 + 64 * (i // 4 + 1) - i // 4 % 2) for i in range(52)])


@pytest.mark.gpu
@pytest.mark.parametrize(
    "make", [Fp8, Fp4, partial(Fp4, k_exponents=[0, -40, 0, 0])], ids=["fp8", "fp4", "wide"]
)
@pytest.mark.parametrize("heads", [32, 64])
def test_long_ranges_agree_with_themselves(make, heads):
    s, n = 1050, 1500  # enough queries that one program takes most of the keys
    case, ranges = make(s, n, heads), [(i % 7 * 31, n - i // 2) for i in range(s)]
    first = called(case, ranges, fill=True)
    assert all(torch.equal(called(case, ranges, fill=True), first) for _ in range(20))
    case.q, case.operands[-1] = case.q[::37], case.operands[-1][::37]
    assert_right(first[::37].contiguous(), case, ranges[::37])


@both_formats
@pytest.mark.parametrize(("s", "n"), [(0, 5), (2, 0)])
def test_no_queries_or_no_keys(make, s, n):
    check(make(s, n), [(0, 5)] * s, width=4)


@both_formats
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_narrow_outputs(make, dtype):
    case, ranges = make(2, 70), [(0, 70), (5, 66)]
    out = called(case, ranges, fill=True, out_dtype=dtype)
    assert out.dtype == dtype
    assert_right(out, case, ranges)


@both_formats
@pytest.mark.parametrize("width", [None, 37])
def test_without_the_fill_nothing_is_written_outside_the_ranges_or_the_output(make, width, monkeypatch):
    case, s, columns = make(len(RANGES), 150), len(RANGES), width or 150
    arena, empty = torch.full((3, s, columns), -math.inf, device=DEVICE), torch.empty
    monkeypatch.setattr(
        torch,
        "empty",
        lambda shape, **options: arena[1] if shape == (s, columns) else empty(shape, **options),
    )
    called(case, RANGES, compressed_width=width)
    assert_right(arena[1], case, RANGES, width)
    assert arena[::2].isneginf().all()


@pytest.mark.parametrize("make", [Fp8, Fp4])
@pytest.mark.parametrize("each_language", ["portable"], indirect=True)
@pytest.mark.parametrize("gpu", [AMPERE, BLACKWELL], ids=lambda gpu: f"sm_{gpu.arch}")
def test_the_tiles_of_other_cards(make, gpu, each_language, force_tile):
    force_tile(f"{make.__name__.lower()}_mqa_logits", tiles.choose_tile(gpu, 64))
    check(make(7, 150), RANGES[:7])


@pytest.mark.parametrize("each_language", ["portable"], indirect=True)
def test_fp4_on_a_card_without_fp8(each_language, force_tile, monkeypatch):
    force_tile("fp4_mqa_logits", tiles.choose_tile(AMPERE, 64))
    monkeypatch.setattr(fp4_kernel, "has_fp8_on", lambda _: False)
    check(Fp4(7, 150), RANGES[:7])


@pytest.mark.parametrize("span", [14, 26, 27, 100])
def test_fp4_keeps_small_blocks_beside_large_ones(span, each_language):
    # Each side's small blocks meet the other's large ones, so all four count alike.
    exponents = torch.tensor([0, span, span // 2, 0]) - span // 2
    check(Fp4(2, 70, q_exponents=exponents, k_exponents=-exponents, jitter=1), [(0, 70), (5, 66)])


@pytest.mark.parametrize("side", ["q", "k"])
@pytest.mark.parametrize("place", [0, -1])
def test_fp4_finds_a_single_wide_row(side, place, each_language):
    q_exponents, k_exponents = torch.zeros(5, 64, 4, dtype=int), torch.zeros(97, 4, dtype=int)
    (q_exponents[place, 9] if side == "q" else k_exponents[31:][place])[2] = -40
    check(Fp4(5, 97, q_exponents=q_exponents, k_exponents=k_exponents), [(31, 97)] * 5)


@pytest.mark.gpu
def test_fp4_finds_a_wide_key_at_the_end_of_a_long_range(each_language):
    s, n = 1056, 16500  # as many queries as make one program take all the keys
    exponents = torch.zeros(n, 4, dtype=int)
    exponents[-1, 2] = -40
    case, ranges = Fp4(s, n, k_exponents=exponents), [(0, n)] * s
    out = called(case, ranges)
    case.q, case.operands[-1] = case.q[:1], case.operands[-1][:1]
    assert_right(out[:1], case, ranges[:1])


@pytest.mark.gpu  # The interpreter reads e4m3's NaN as 480.
def test_fp8_keeps_nan():
    case = Fp8(2, 70)
    case.operands[0][1, 5, 7] = math.nan
    assert called(case, [(0, 70)] * 2).isnan().sum(1).tolist() == [0, 70]


@pytest.mark.gpu
@both_formats
def test_an_output_past_2_to_the_31(make, roomy_card):
    s, width = 4100, 2**19
    case, ranges = make(s, 300), [(11, 300)] * s
    out = called(case, ranges, compressed_width=width, fill=True)
    case.q, case.operands[-1] = case.q[-8:], case.operands[-1][-8:]
    assert_right(out[-8:], case, ranges[-8:], width)


@pytest.mark.gpu
@both_formats
def test_queries_and_keys_past_2_to_the_31(make, roomy_card):
    case, s, n = make(4, 64), 2**19 + 4, 2**24 + 64
    operands = []
    for x in case.operands:
        operands.append(torch.zeros((s if len(x) == 4 else n, *x.shape[1:]), dtype=x.dtype, device=DEVICE))
        operands[-1][-len(x) :] = x
    starts = torch.full((s,), n - 64, dtype=torch.int32, device=DEVICE)
    assert_right(case.function(*operands, starts, starts + 64, compressed_width=64)[-4:], case, [(0, 64)] * 4)


@pytest.mark.gpu
@both_formats
def test_a_graph_captures_the_call_and_follows_new_ranges(make):
    case = make(2, 70)
    operands = [x.to(DEVICE) for x in case.operands]
    starts, ends = (torch.zeros(2, dtype=torch.int32, device=DEVICE) for _ in range(2))
    case.function(*operands, starts, ends)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = case.function(*operands, starts, ends, fill=True)
    starts.fill_(3)
    ends.fill_(68)
    graph.replay()
    assert_right(out, case, [(3, 68)] * 2)


@pytest.mark.parametrize("family", ["fp8_mqa_logits", "fp4_mqa_logits"])
@pytest.mark.parametrize(("layout", "split"), [("dense", "cp"), ("compressed", "nocp")])
def test_the_gate_passes_the_benchmark(family, layout, split, each_language):
    lines = gated(bundled(family), DEVICE, "triton", "torch", **config(4, 300, 64, "f32", layout, split))
    assert [(line.status, line.checked_against) for line in lines.values()] == [("ok", "reference")] * 2
    assert lines["triton"].path == (IN_FP8 if family == "fp4_mqa_logits" else each_language)


@pytest.mark.parametrize("span", [0, 5 if INTERPRETED else 14])  # The interpreter has no subnormal e4m3.
def test_the_fp4_baselines_decode_exactly(span):
    case = Fp4(3, 37, heads=5, q_exponents=torch.tensor([3, 3 - span, 3, 3]), k_exponents=-9, jitter=1)
    q, k, k_scale, weights = (
        x.cpu().double() for x in fp4_bench._as_fp8(*(x.to(DEVICE) for x in case.operands))
    )
    assert torch.equal(k * k_scale[:, None], case.k)
    assert torch.equal(q * weights[..., None], case.q * case.operands[-1][..., None])


def test_the_fp4_benchmark_takes_the_path_that_it_names(tmp_path):
    without_bf16 = (
        "fp4_mqa_logits/_decode.py",
        "_rebiased(words, _TRUE_BIAS)",
        "_rebiased(words * 0, _TRUE_BIAS)",
    )
    bench = broken("fp4_mqa_logits", *without_bf16, tmp_path)
    line = gated(bench, DEVICE, "triton", **config(4, 100, 64, "f32", "dense", "nocp"))["triton"]
    assert (line.status, line.path) == ("ok", IN_FP8)


@pytest.mark.parametrize(("span", "path"), [(26, IN_FP8), (27, f"{IN_FP8}, or bf16 where rows are wide")])
def test_the_fp4_path_tells_of_wide_rows(span, path):
    case = Fp4(1, 1, k_exponents=torch.tensor([0, -span, 0, 0]), jitter=1)
    assert fp4_bench.path(*(x.to(DEVICE) for x in case.operands)) == path


@pytest.mark.parametrize(
    ("family", "file", "right", "wrong"),
    [
        (
            "fp8_mqa_logits",
            "_mqa/mainloop.py",
            "return tl.maximum(start, 0), high,",
            "return tl.maximum(start, 0), high - 1,",
        ),
        ("fp8_mqa_logits", "_mqa/mainloop.py", "tl.maximum(scores, 0.0", "tl.maximum(scores, 8.0"),
        ("fp4_mqa_logits", "fp4_mqa_logits/_decode.py", "words ^= nonzero ^ normal", "words ^= 0"),
    ],
    ids=["the last key is left out", "the ReLU stops short of zero", "0.5 decodes as 0.75"],
)
def test_the_gate_fails_a_broken_kernel(family, file, right, wrong, tmp_path):
    bench = broken(family, file, right, wrong, tmp_path)
    lines = gated(bench, DEVICE, "triton", **config(4, 100, 64, "f32", "dense", "nocp"))
    assert lines["triton"].status == "wrong"
