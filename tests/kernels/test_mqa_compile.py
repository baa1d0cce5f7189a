"""The MQA logits without a card: their binaries, refusals, quantisers and benchmark rows."""

import itertools
import re

import pytest
import torch
from cards import AMPERE, BLACKWELL, HOPPER, machine_code
from gating import bundled

from nightbench.definition import evaluate
from nightbench.kernels import mqa_logits_fp4, mqa_logits_fp8
from nightbench.kernels._mqa import chunked, tiles, workload
from nightbench.kernels._mqa.problem import Problem
from nightbench.kernels.fp4_mqa_logits import _format as mxfp4
from nightbench.kernels.fp8_mqa_logits import _format as e4m3

ADA = AMPERE._replace(arch=89)
FAMILIES = ["fp8_mqa_logits", "fp4_mqa_logits"]


def empty(*shape, dtype=torch.float32):
    return torch.empty(shape, dtype=dtype, device="meta")


def operands(function, s=2048, n=4096, heads=64):
    if function is mqa_logits_fp8:
        codes, depth, scales = torch.float8_e4m3fn, 128, {"k_scale": empty(n)}
    else:
        codes, depth = torch.uint8, 64
        scales = {"q_scale": empty(s, heads, dtype=torch.int32), "k_scale": empty(n, dtype=torch.int32)}
    return scales | {
        "q": empty(s, heads, depth, dtype=codes),
        "k": empty(n, depth, dtype=codes),
        "weights": empty(s, heads),
        "starts": empty(s, dtype=torch.int32),
        "ends": empty(s, dtype=torch.int32),
    }


@pytest.mark.parametrize(
    ("gpu", "function", "heads", "products"),
    [
        (HOPPER, mqa_logits_fp8, 64, ["QGMMA.64x128x32.F32.E4M3"]),
        (HOPPER, mqa_logits_fp8, 32, ["QGMMA.64x128x32.F32.E4M3"]),
        (HOPPER, mqa_logits_fp4, 64, ["QGMMA.64x128x32.F32.E5M2", "HGMMA.64x128x16.F32.BF16"]),
        (BLACKWELL, mqa_logits_fp8, 64, ["UTCQMMA"]),
        (BLACKWELL, mqa_logits_fp4, 64, ["UTCQMMA", "UTCHMMA"]),
        (ADA, mqa_logits_fp8, 64, ["QMMA.16832.F32.E4M3"]),
        (ADA, mqa_logits_fp4, 64, ["QMMA.16832.F32.E5M2", "HMMA.16816.F32.BF16"]),
        (AMPERE, mqa_logits_fp4, 64, ["HMMA.16816.F32.BF16"]),
    ],
    ids=lambda value: f"sm_{value.arch}" if hasattr(value, "arch") else None,
)
def test_each_card_uses_its_tensor_cores_without_spills(gpu, function, heads, products, compile_for):
    binary = compile_for(gpu, function, **operands(function, heads=heads))[-1]
    code = machine_code(binary)
    assert [product for product in products if product not in code] == []
    assert re.search(r"LDGSTS\S*\.128", code), "the keys are prefetched in whole vectors"
    assert "STL" not in code
    if gpu is HOPPER:
        # Two programs share a multiprocessor, and the system keeps 1 KiB for each.
        assert 2 * (binary.metadata.shared + 1024) <= 228 * 1024
        # When ptxas serialises wgmma, every one of them signals the scoreboard.
        assert any("gsb0" not in line for line in re.findall(r"QGMMA.*", code))


@pytest.mark.parametrize("function", [mqa_logits_fp8, mqa_logits_fp4])
def test_sizes_and_layouts_share_their_binaries(function, compile_for):
    dense = compile_for(HOPPER, function, **operands(function))
    compressed = compile_for(HOPPER, function, **operands(function, s=1, n=8191), compressed_width=4095)
    assert [binary.hash for binary in dense] == [binary.hash for binary in compressed]


@pytest.mark.parametrize("queries", [4, 100, 540, 1100, 4096])
def test_keys_are_split_so_that_the_last_wave_is_nearly_full(queries):
    tile, slots = tiles.gluon_tile(64), HOPPER.multiprocessors
    problem = Problem(torch.device("meta"), queries, 64, 2**16, 128, 2**16, False, torch.float32)
    programs = queries // tile.queries * tiles.choose_parts(HOPPER, tile, problem)
    assert programs >= 0.85 * (programs + -programs % slots)
    assert tiles.choose_parts(HOPPER, tile, problem._replace(width=tile.strip)) == 1


@pytest.mark.parametrize(("queries", "heads", "keys"), [(154, 32, 8623), (52, 64, 32812)])
def test_the_later_queries_programs_leave_no_multiprocessor_much_more_than_the_others(queries, heads, keys):
    tile = tiles.gluon_tile(heads)
    problem = Problem(torch.device("meta"), queries, heads, keys, 128, keys, False, torch.float32)
    later = len({query // tile.queries for query in range(queries // 2, queries)})
    programs = later * tiles.choose_parts(HOPPER, tile, problem)
    assert programs >= 0.9 * (programs + -programs % HOPPER.multiprocessors)


def test_fp8_is_refused_where_the_card_lacks_it(compile_for):
    with pytest.raises(ValueError, match=r"needs sm_89 or later for e4m3, but meta is sm_80"):
        compile_for(AMPERE, mqa_logits_fp8, **operands(mqa_logits_fp8))


@pytest.mark.parametrize("function", [mqa_logits_fp8, mqa_logits_fp4])
@pytest.mark.parametrize(
    ("name", "change", "error", "message"),
    [
        ("q", lambda q: q.half(), TypeError, "q must be torch.(float8_e4m3fn|uint8), not torch.float16"),
        ("k", lambda k: k.half(), TypeError, "but k is torch.float16"),
        ("q", lambda q: q[0], ValueError, r"q must be \[S, H, D\]"),
        ("k", lambda k: k[:, :32], ValueError, r"and k \[N, D\]"),
        ("q", lambda q: q[::2], ValueError, "q must be contiguous"),
        ("q", lambda q: q.repeat(1, 3, 1), ValueError, "1 to 128 heads, not 192"),
        ("k", lambda k: k.new_empty(2**31, k.shape[1]), ValueError, r"from 0 to 2\*\*30"),
        ("k_scale", lambda scale: scale.double(), TypeError, "k_scale must be torch.(float|int)32"),
        ("k_scale", lambda scale: scale[1:], ValueError, r"k_scale must have shape \[4096\], not \[4095\]"),
        ("weights", lambda w: w.bfloat16(), TypeError, "weights must be torch.float32"),
        ("weights", lambda w: w.T.contiguous().T, ValueError, "weights must be contiguous"),
        ("weights", lambda w: w.requires_grad_(), ValueError, "has no backward pass"),
        ("weights", lambda w: torch.empty(w.shape), ValueError, "q is on meta but weights is on cpu"),
        ("starts", lambda starts: starts.long(), TypeError, "starts must be torch.int32"),
        ("ends", lambda _: 7, TypeError, "ends must be a tensor, not int"),
        ("ends", lambda ends: ends[:1], ValueError, r"ends must have shape \[2048\]"),
        ("compressed_width", lambda _: torch.tensor(7), TypeError, "must be an int or None, not Tensor"),
        ("compressed_width", lambda _: -1, ValueError, r"from 0 to 2\*\*30"),
        ("out_dtype", lambda _: torch.int32, TypeError, "out_dtype must be"),
        ("fill", lambda _: True, ValueError, "needs tensors on an NVIDIA GPU, not on meta"),
    ],
)
def test_a_refusal_names_the_function_and_the_cause(function, name, change, error, message):
    arguments = operands(function)
    with pytest.raises(error, match=f"^{function.__name__}.*{message}"):
        function(**arguments | {name: change(arguments.get(name))})


@pytest.mark.parametrize(
    ("function", "message"),
    [(mqa_logits_fp8, "D must be 32, 64 or 128"), (mqa_logits_fp4, "must be 64 bytes")],
)
def test_other_depths_are_refused(function, message):
    arguments = operands(function)
    with pytest.raises(ValueError, match=message):
        function(**arguments | {name: arguments[name][..., :48].contiguous() for name in "qk"})


def test_fp4_codes_off_a_word_boundary_are_refused():
    k = empty(4096 * 64 + 1, dtype=torch.uint8)[1:].view(4096, 64)
    with pytest.raises(ValueError, match="4-byte boundaries"):
        mqa_logits_fp4(**operands(mqa_logits_fp4) | {"k": k})


def test_e4m3_rows_of_known_values():
    codes, scales = e4m3.quantise(torch.tensor([[-896.0, 2.0, 34.0, 38.0], [0.0, 0.0, 0.0, 0.0]]))
    assert codes.float().tolist() == [[-448, 1, 16, 20], [0, 0, 0, 0]]
    assert scales.tolist() == pytest.approx([2, 1e-4 / 448])


def test_mxfp4_rows_of_known_values():
    x = torch.zeros(4, 32)
    x[0, :8] = torch.tensor([6, -0.5, 0.25, 0.75, 1.75, 3.5, -5, 5.01])  # scale 1, with ties
    x[1, :2] = torch.tensor([6.01, 1])  # The scale rounds up to 2.
    x[2, 1] = -3 / 64
    codes, scales = mxfp4.quantise(x.view(1, 128))
    # The empty block's scale is 1e-4 / 6, rounded up to 2**-15.
    assert scales.tolist() == [127 | 128 << 8 | 120 << 16 | 112 << 24]
    assert codes.view(4, 16)[:, :4].tolist() == [
        [0x97, 0x10, 0x53, 0x7E],
        [0x15, 0, 0, 0],
        [0xF0, 0, 0, 0],
        [0] * 4,
    ]
    x[0, :8], x[1, 0] = torch.tensor([6, -0.5, 0, 0.5, 1.5, 3, -4, 6]), 6
    assert torch.equal(mxfp4.dequantise(codes, scales), x.view(1, 128))


@pytest.mark.parametrize("width", [None, 300])
def test_the_reference_follows_the_definition_from_any_start(width):
    ranges = [(0, 10), (250, 520), (7, 7), (600, 700)]
    q, k, weights = torch.randn(4, 3, 8).double(), torch.randn(700, 8).double(), torch.randn(4, 3).double()
    out = chunked.exact_logits(q, k, weights, *torch.tensor(ranges, dtype=torch.int32).T, width=width)
    for i, (start, end) in enumerate(ranges):
        exact = sum(weights[i, h] * (k[start:end] @ q[i, h]).relu() for h in range(3))
        torch.testing.assert_close(out[i, : end - start] if width else out[i, start:end], exact.float())


@pytest.mark.parametrize("family", FAMILIES)
def test_labels_and_suites(family):
    bench = bundled(family)
    bench.definition.validate()
    axes = [2048, 4096], [4096, 8192], ["f32", "bf16"], ["dense", "compressed"], ["cp", "nocp"]
    assert list(bench.definition.configs) == [
        "s{}_skv{}_h64_d128_{}_{}_{}".format(*row) for row in itertools.product(*axes)
    ]
    assert [bench.definition.suites_of(params) for params in bench.definition.configs.values()] == [
        ["smoke", "core"]
    ] + [["core"]] * 31


@pytest.mark.parametrize(
    ("s", "n", "split", "first_ends"),
    [
        (2048, 4096, "nocp", (2048, 3072)),
        (4096, 4096, "nocp", (0, 2048)),
        (2048, 4096, "cp", (0, 3072)),
        (2048, 8192, "cp", (1024, 6144)),
        (4096, 4096, "cp", (0, 2048)),
        (4096, 8192, "cp", (0, 6144)),
    ],
)
def test_ranges_with_their_width_mask_and_work(s, n, split, first_ends):
    lengths = [first + place for first in first_ends for place in range(s // 2)]
    _, starts, ends = workload.weights_and_ranges(s, n, 64, split, "cpu")
    assert (starts.tolist(), ends.tolist()) == ([0] * s, lengths)
    hooks = bundled("fp8_mqa_logits").definition.hooks
    params = bundled("fp8_mqa_logits").definition.configs[f"s{s}_skv{n}_h64_d128_bf16_compressed_{split}"]
    assert params["width"] == max(lengths)
    assert (
        hooks["mask"](starts[::99], ends[::99], n=n, width=params["width"]).sum(1).tolist() == lengths[::99]
    )
    assert evaluate(hooks["flops"], params) == 2 * 64 * 128 * sum(lengths)
    assert evaluate(hooks["bytes"], params) == s * (64 * 132 + 8) + max(lengths) * 132 + 2 * sum(lengths)
