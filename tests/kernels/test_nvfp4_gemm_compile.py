"""The NVFP4 product without a GPU: its binaries, refusals, quantiser, rows and baselines' adapters."""

import contextlib
import re
import sys
from types import SimpleNamespace

import gating
import pytest
import torch
from cards import AMPERE, BLACKWELL, HOPPER, machine_code

from nightbench.kernels import matmul_nvfp4
from nightbench.kernels._e2m1 import decode
from nightbench.kernels.nvfp4_gemm import _kernel
from nightbench.kernels.nvfp4_gemm import bench as family
from nightbench.kernels.nvfp4_gemm._format import in_128x4_layout, quantise

E4M3 = torch.float8_e4m3fn


def operands(m, n, k, device="meta"):
    return {
        "a": torch.empty(m, k // 2, dtype=torch.uint8, device=device),
        "a_scales": torch.empty(m, k // 16, dtype=E4M3, device=device),
        "b": torch.empty(n, k // 2, dtype=torch.uint8, device=device),
        "b_scales": torch.empty(n, k // 16, dtype=E4M3, device=device),
        "alpha": torch.empty((), device=device),
    }


def test_hopper_decodes_whole_vectors_and_multiplies_with_overlapping_wgmma(compile_for):
    decoder, product = map(machine_code, compile_for(HOPPER, matmul_nvfp4, **operands(4096, 4096, 4096)))
    assert set(re.findall(r"\bST[GSL]\S*", decoder)) == {"STG.E.128"}
    assert "UTMALDG" in product
    assert "STL" not in product
    assert any("gsb0" not in line for line in re.findall(r"HGMMA.*", product))
    assert _kernel.code_path(*[torch.empty(1, 8, device="meta")] * 2).startswith("emulated: ")


def test_ampere_decodes_and_multiplies_in_fp16(compile_for):
    _, product = compile_for(AMPERE, matmul_nvfp4, **operands(256, 256, 256))
    assert re.search(r"mma\.sync\S*f32\.f16\.f16", product.asm["ptx"])


@pytest.mark.parametrize("side", [1024, 8192])
def test_blackwell_uses_its_fp4_tensor_cores(side, compile_for):
    (binary,) = compile_for(BLACKWELL, matmul_nvfp4, **operands(side, side, side))
    assert re.search(r"tcgen05\.mma\S*mxf4nvf4\.block_scale\.scale_vec::4X", binary.asm["ptx"])
    assert binary.metadata.tmem_size <= 512
    assert "STL" not in machine_code(binary)
    assert _kernel.code_path(*[torch.empty(1, 8, device="meta")] * 2) == "native"


@pytest.mark.parametrize(
    ("name", "change", "error", "message"),
    [
        ("a", lambda x: x.half(), TypeError, "a must be torch.uint8"),
        ("a_scales", lambda x: x.float(), TypeError, "a_scales must be torch.float8_e4m3fn"),
        ("alpha", lambda x: 1.0, TypeError, "alpha must be a tensor"),
        ("alpha", lambda x: x.double(), TypeError, "alpha must be torch.float32"),
        ("alpha", lambda x: x.expand(2), ValueError, r"alpha must have shape \(1,\)"),
        ("alpha", lambda x: x.to("meta"), ValueError, "a is on cpu but alpha is on meta"),
        ("b", lambda x: x.T.contiguous().T, ValueError, "b must be row-major"),
        ("b", lambda x: x[:, :8], ValueError, r"b must be \[N, 16\]"),
        ("a_scales", lambda x: x.T.contiguous().T, ValueError, "a_scales must be row-major"),
        ("b_scales", in_128x4_layout, ValueError, r"b_scales must have shape \(24, 2\)"),
        ("a", lambda x: x, ValueError, "NVIDIA GPU, not on cpu"),
    ],
)
def test_a_refusal_names_the_function_and_the_cause(name, change, error, message):
    given = operands(8, 24, 32, "cpu")
    with pytest.raises(error, match=f"^matmul_nvfp4.*{message}"):
        matmul_nvfp4(**given | {name: change(given[name])})


def test_the_limit_on_k_counts_values_and_not_bytes():
    with pytest.raises(ValueError, match="no side may exceed"):
        matmul_nvfp4(**operands(1, 1, 2**31))


def test_the_quantiser_on_known_values():
    x = torch.zeros(2, 18)
    x[0, :4] = torch.tensor([-1344, 224 * 2.5, 224 * 3.5, 224 * 0.7])
    x[0, 16:] = torch.tensor([51, 8])  # Its scale of 17 is a tie, and goes down to 16.
    x[1, 0] = 1e-3  # Its scale rounds to 0.
    packed, scales, gain = quantise(x)
    assert gain == 2
    assert scales.float().tolist() == [[448, 16], [0, 0]]
    assert packed.tolist() == [[0x4F, 0x16, 0, 0, 0, 0, 0, 0, 0x27], [0] * 9]


def from_128x4_layout(laid_out, rows, columns):
    r, c, across = torch.arange(rows)[:, None], torch.arange(columns), -(-columns // 4)
    byte = 512 * (across * (r // 128) + c // 4) + 16 * (r % 32) + 4 * (r % 128 // 32) + c % 4
    return laid_out.view(torch.uint8).view(-1)[byte].view(E4M3)


@pytest.mark.parametrize(
    ("shape", "padded"), [((128, 4), (128, 4)), ((1, 1), (128, 4)), ((300, 9), (384, 12))]
)
def test_the_128x4_layout_follows_its_formula(shape, padded):
    scales = torch.randint(1, 127, shape, dtype=torch.uint8)
    laid_out = in_128x4_layout(scales.view(E4M3))
    assert laid_out.shape == padded
    assert torch.equal(from_128x4_layout(laid_out, *shape).view(torch.uint8), scales)
    assert laid_out.view(torch.uint8).count_nonzero() == scales.numel()


def test_the_adapter_for_flashinfer_passes_the_gate(monkeypatch):
    def mm_fp4(a, b, a_descale, b_descale, alpha, out_dtype, backend):
        """FlashInfer's contract: B and its scales arrive transposed."""
        assert backend == "cutlass"
        left, right = (
            decode(x) * from_128x4_layout(scales, len(x), x.shape[1] // 8).float().repeat_interleave(16, 1)
            for x, scales in ((a, a_descale), (b.T, b_descale.T))
        )
        return (left @ right.T * alpha).to(out_dtype)

    monkeypatch.setitem(
        sys.modules, "flashinfer", SimpleNamespace(mm_fp4=mm_fp4, autotune=contextlib.nullcontext)
    )
    lines = gating.gated(family.bench, "cpu", "flashinfer", m=40, n=136, k=96)
    assert [line.status for line in lines.values()] == ["ok"]


def test_rows_and_suites():
    family.bench.definition.validate()
    assert {
        label: family.bench.definition.suites_of(params)
        for label, params in family.bench.definition.configs.items()
    } == {
        "1024x1024x1024": ["smoke", "core"],
        "2048x2048x2048": ["core"],
        "4096x4096x4096": ["core"],
        "8192x8192x8192": ["core"],
        "16384x16384x16384": ["core"],
    }
