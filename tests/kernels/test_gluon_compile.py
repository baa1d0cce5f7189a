"""The Gluon kernels without a card: when they are chosen, and what ptxas makes of them.

CI runs this file with the oldest Triton that they take, and with the newest.
"""

import re
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch
import triton
from cards import HOPPER, machine_code
from sass import is_serialised, overwritten_operands

from nightbench import kernels
from nightbench.kernels import _gpu, _releases

WITH_GLUON = HOPPER._replace(has_gluon=True)
E4M3 = torch.float8_e4m3fn


def meta(*shape, dtype=torch.bfloat16):
    return torch.empty(shape, dtype=dtype, device="meta")


def attention(queries, keys, heads=32, head_dim=128):
    cache = meta(1, keys, 8, head_dim)
    kernels.flash_attention(meta(1, queries, heads, head_dim), cache, cache, causal="bottom_right")


def weights_and_ranges(heads):
    return meta(2048, heads, dtype=torch.float32), *[meta(2048, dtype=torch.int32)] * 2


def mqa(heads):
    k = meta(4096, 128, dtype=E4M3), meta(4096, dtype=torch.float32)
    kernels.mqa_logits_fp8(meta(2048, heads, 128, dtype=E4M3), *k, *weights_and_ranges(heads))


def fp4_mqa():
    q, k = (
        (meta(*rows, 64, dtype=torch.uint8), meta(*rows, dtype=torch.int32)) for rows in [(2048, 64), (4096,)]
    )
    kernels.mqa_logits_fp4(*q, *k, *weights_and_ranges(64))


def matmul(m, n, k):
    kernels.matmul_nt(meta(m, k), meta(n, k))


def fp8(m, n, k):
    scales = [meta(k // 128, rows, dtype=torch.float32).T for rows in (m, n // 128)]
    kernels.matmul_fp8_blockwise(meta(m, k, dtype=E4M3), scales[0], meta(n, k, dtype=E4M3), scales[1])


def nvfp4(side):
    operand = meta(side, side // 2, dtype=torch.uint8), meta(side, side // 16, dtype=E4M3)
    kernels.matmul_nvfp4(*operand, *operand, meta(dtype=torch.float32))


def gate_linear():
    x, out = meta(4096, 4096).requires_grad_(), meta(4096, 2048)
    kernels.gated_linear(x, x, meta(2048, 4096), residual=out).backward(out)


CASES = {
    "attention": (attention, (4096, 4096), ["attend"]),
    "attention over a cache": (attention, (100, 9001), ["attend", "_merge"]),
    "attention by three groups": (attention, (418, 7615, 56, 64), ["attend"]),
    "attention with a split last wave": (attention, (560, 9001), ["attend", "_merge"]),
    "three groups and a split last wave": (attention, (520, 9001, 56, 64), ["attend", "_merge"]),
    "mqa": (mqa, (64,), ["fp8_logits"]),
    "mqa with 32 heads": (mqa, (32,), ["fp8_logits"]),
    "fp4 mqa": (fp4_mqa, (), ["_decode_keys", "fp4_logits"]),
    "attention in sections": (attention, (16384, 16384), ["attend"]),
    "16 bits, 224 wide": (matmul, (1024, 3584, 3584), ["multiply"]),
    "16 bits, swapped and 208 wide": (matmul, (205, 50264, 3584), ["multiply"]),
    "16 bits, keeping pace": (matmul, (8192, 8192, 8192), ["multiply"]),
    "16 bits, swapped and split": (matmul, (2, 1024, 8192), ["multiply", "_add_splits"]),
    "wide fp8": (fp8, (4096, 4096, 4096), ["multiply"]),
    "narrow fp8": (fp8, (16, 4096, 8192), ["multiply"]),
    "fp8 over two blocks of scales": (fp8, (128, 5120, 13824), ["multiply"]),
    "fp8 in two parts": (fp8, (4096, 2176, 7168), ["multiply"]),
    "small fp8": (fp8, (1024, 1024, 1024), ["multiply"]),
    "nvfp4": (nvfp4, (4096,), ["_decode", "_multiply"]),
    "nvfp4, decoded first": (nvfp4, (16384,), ["_decode_both", "multiply", "_add_splits"]),
    "gate_linear": (gate_linear, (), ["write_gate", "project", "project_back"]),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.skipif(
    not _releases.is_tested(triton.__version__), reason="written for other releases of Triton"
)
def test_products_overlap_and_keep_their_registers(case, compile_for):
    call, sizes, names = CASES[case]
    binaries = compile_for(WITH_GLUON, lambda: call(*sizes))
    assert [binary.name for binary in binaries] == names
    for binary in binaries:
        if "wgmma" in binary.asm["ptx"]:
            code = machine_code(binary)
            assert binary.src.fn.is_gluon()
            assert not is_serialised(code)
            assert overwritten_operands(code) == []
            # Triton 3.9 spills in MQA, and where the loading warp has 24 registers.
            oldest = triton.__version__.startswith("3.6")
            spills = sum(role.count("STL") for role in code.split("USETMAXREG") if "GMMA" in role or oldest)
            assert spills <= (4 if "mqa" in case and not oldest else 0)


@pytest.mark.parametrize(
    "case", ["16 bits, 224 wide", "16 bits, swapped and split", "wide fp8", "narrow fp8"]
)
@pytest.mark.skipif(
    not _releases.is_tested(triton.__version__), reason="written for other releases of Triton"
)
def test_operands_lie_where_the_assembly_looks_for_them(case, compile_for):
    """Triton names an allocation by its offset unless that is 0, so no offset may lie among the operands."""
    call, sizes, _ = CASES[case]
    binary = compile_for(WITH_GLUON, lambda: call(*sizes))[0]
    pieces = int(re.search(r"local_alloc.*memdesc<(\d+)x8x(?:64|128)x", binary.asm["ttgir"])[1])
    # A load by TMA names its target outright where the stage is known, as in the first step.
    code = re.sub(r".*cp\.async\.bulk\.tensor\S*mbarrier.*", "", binary.asm["llir"])
    offsets = [int(offset) for offset in re.findall(r"@global_smem, i\d+ (\d+)", code)]
    assert min(offsets) == 1024 * pieces


@pytest.mark.parametrize("case", ["wide fp8", "fp8 in two parts", "narrow fp8"])
@pytest.mark.skipif(
    not _releases.is_tested(triton.__version__), reason="written for other releases of Triton"
)
def test_a_groups_warps_meet_before_a_stage_is_released(case, compile_for):
    call, sizes, _ = CASES[case]
    code = machine_code(compile_for(WITH_GLUON, lambda: call(*sizes))[0])
    *releases, _ = code.split("SYNCS.ARRIVE.TRANS64.A1T0")
    assert releases
    assert all("BAR.SYNC" in before.rpartition("WARPGROUP.DEPBAR")[2] for before in releases)


@pytest.mark.parametrize(("pending", "found"), [(0, []), (1, [0])])
def test_an_operand_that_is_written_too_early_is_found_round_a_loop(pending, found):
    code = f"""
        /*0000*/ LDSM.16.M88.4 R88, [R2] ;
        /*0010*/ HGMMA.64x128x16.F32 R24, R88, gdesc[UR4], R24, gsb0 ;
        /*0020*/ WARPGROUP.DEPBAR.LE gsb0, 0x{pending} ;
        /*0030*/ @P0 BRA 0x0 ;
        /*0040*/ EXIT ;
    """
    assert overwritten_operands(code) == found


@pytest.mark.parametrize(
    ("major", "version", "reason"),
    [
        (9, "3.6.0", None),
        (9, "3.9.1+git1a2b", None),
        (9, "3.5.1", "need Triton 3.6 to 3.9, and this is 3.5.1"),
        (9, "3.60.0", "need Triton 3.6 to 3.9, and this is 3.60.0"),
        (10, "3.6.0", "are written for sm_90, and this card is sm_100"),
    ],
)
def test_gluon_is_chosen_only_where_it_is_tested(major, version, reason, monkeypatch):
    card = SimpleNamespace(major=major, minor=0, multi_processor_count=132)
    limits = {"max_shared_mem": HOPPER.shared_bytes, "mem_clock_rate": 2619000, "mem_bus_width": 5120}
    utils = SimpleNamespace(get_device_properties=lambda _: limits)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: card)
    monkeypatch.setattr(triton.runtime.driver, "_active", SimpleNamespace(utils=utils))
    monkeypatch.setattr(triton, "__version__", version)
    gpu = _gpu.describe.__wrapped__("f", torch.device("cuda", 0))
    assert (gpu.has_gluon, gpu.bandwidth) == (reason is None, pytest.approx(3.35e6, rel=0.01))
    assert _releases.why_portable(gpu.arch, version) == (reason and f"the Gluon kernels {reason}")


def test_the_reason_can_be_had_without_torch_or_triton():
    script = "import sys; sys.modules.update(torch=None, triton=None); import nightbench.kernels._releases"
    subprocess.run([sys.executable, "-c", script], check=True)
