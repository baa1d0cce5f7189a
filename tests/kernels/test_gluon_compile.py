"""The Gluon kernels without a card: when they are chosen, and what ptxas makes of them."""

import re
from types import SimpleNamespace

import pytest
import torch
import triton
from cards import HOPPER, machine_code

from nightbench import kernels
from nightbench.kernels import _gpu
from nightbench.kernels.flash_attention4 import _tiles as attention_tiles

WITH_GLUON = HOPPER._replace(has_gluon=True)
E4M3 = torch.float8_e4m3fn


def meta(*shape, dtype=torch.bfloat16):
    return torch.empty(shape, dtype=dtype, device="meta")


def attention():
    x = meta(1, 1024, 32, 128)
    kernels.flash_attention(x, x, x, causal=True)


def mqa():
    ranges = [meta(2048, dtype=torch.int32)] * 2
    factors = meta(4096, dtype=torch.float32), meta(2048, 64, dtype=torch.float32)
    kernels.mqa_logits_fp8(meta(2048, 64, 128, dtype=E4M3), meta(4096, 128, dtype=E4M3), *factors, *ranges)


def fp8(side):
    x = meta(side, 1024, dtype=E4M3)
    scales = meta(side, 8, dtype=torch.float32)
    kernels.matmul_fp8_blockwise(x, scales, x, scales[::128])


def nvfp4():
    operand = meta(4096, 2048, dtype=torch.uint8), meta(4096, 256, dtype=E4M3)
    kernels.matmul_nvfp4(*operand, *operand, meta(dtype=torch.float32))


def gate_linear():
    x, out = meta(4096, 4096).requires_grad_(), meta(4096, 2048)
    kernels.gated_linear(x, x, meta(2048, 4096), residual=out).backward(out)


@pytest.mark.parametrize(
    ("call", "names"),
    [
        (attention, ["attend"]),
        (mqa, ["fp8_logits"]),
        (lambda: fp8(4096), ["multiply"]),
        (lambda: fp8(1024), ["multiply"]),
        (nvfp4, ["_multiply"]),
        (gate_linear, ["project", "project_back"]),
    ],
    ids=["attention", "mqa", "fp8", "small fp8", "nvfp4", "gate_linear"],
)
@pytest.mark.skipif(triton.__version__ not in _gpu._GLUON_RELEASES, reason="written for another Triton")
def test_products_overlap_and_nothing_spills(call, names, compile_for):
    products = compile_for(WITH_GLUON, call)[-len(names) :]
    assert [binary.name for binary in products] == names
    for binary in products:
        code = machine_code(binary)
        assert binary.src.fn.is_gluon()
        assert "STL" not in code
        # When ptxas serialises wgmma, every one of them signals the scoreboard.
        assert any("gsb0" not in line for line in re.findall(r"[HQ]GMMA.*", code))


@pytest.mark.parametrize(
    ("major", "version", "chosen"), [(9, "3.6.0", True), (9, "3.7.0", False), (10, "3.6.0", False)]
)
def test_gluon_is_chosen_only_where_it_is_tested(major, version, chosen, monkeypatch):
    card = SimpleNamespace(major=major, minor=0, multi_processor_count=132)
    utils = SimpleNamespace(get_device_properties=lambda _: {"max_shared_mem": HOPPER.shared_bytes})
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: card)
    monkeypatch.setattr(triton.runtime.driver, "_active", SimpleNamespace(utils=utils))
    monkeypatch.setattr(triton, "__version__", version)
    assert _gpu.describe("f", torch.device("cuda", 0)).has_gluon is chosen


@pytest.mark.parametrize(
    ("queries", "causal", "chosen"),
    [(64, False, False), (65, False, True), (256, True, False), (1024, True, True), (1280, True, False)],
)
def test_attention_stays_portable_where_gluon_would_leave_the_card_idle(queries, causal, chosen):
    tile = attention_tiles.choose_tile(WITH_GLUON, 32, queries, causal)
    assert (tile is attention_tiles.GLUON) is chosen
