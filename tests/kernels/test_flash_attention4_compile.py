"""Attention's launches on each architecture, its refusals, and its benchmark's rows."""

import math
import re
import sys
from types import SimpleNamespace

import pytest
import torch
from cards import AMPERE, BLACKWELL, HOPPER, machine_code
from gating import bundled
from sass import is_serialised, overwritten_operands

from nightbench.kernels import flash_attention
from nightbench.kernels.flash_attention4 import bench as benchmark

Q, KV = (1, 4096, 32, 128), (1, 4096, 8, 128)


@pytest.mark.parametrize(("causal", "programs"), [(False, 2), (True, 3)])
def test_a_hopper_multiprocessor_holds_several_programs(causal, programs, compile_for):
    (binary,) = compile_for(HOPPER, flash_attention, Q, KV, KV, causal=causal)
    code = machine_code(binary)
    assert "UTMALDG" in code
    assert "STL" not in code
    assert not is_serialised(code)
    assert overwritten_operands(code) == []
    registers = 1 + max(map(int, re.findall(r"\bR(\d+)", code)))
    assert programs * binary.metadata.num_warps * 32 * registers <= 2**16
    assert programs * binary.metadata.shared <= HOPPER.shared_bytes


def test_ampere_copies_keys_and_values_in_16_byte_pieces(compile_for):
    (binary,) = compile_for(AMPERE, flash_attention, Q, KV, KV, causal=True)
    code = machine_code(binary)
    assert "HMMA" in code
    assert "STL" not in code
    assert set(re.findall(r"(?:LDG|STG)\S*\.(\d+)", code)) == {"128"}
    assert "LDGSTS" in code
    assert "LDG.E.U16" not in code


@pytest.mark.parametrize("gpu", [AMPERE, HOPPER, BLACKWELL], ids=lambda gpu: f"sm_{gpu.arch}")
def test_decoding_splits_the_keys_without_spills(gpu, compile_for):
    binaries = compile_for(gpu, flash_attention, (1, 1, 32, 128), KV, KV)
    assert [binary.name for binary in binaries] == ["attend_packed", "_merge"]
    assert "STL" not in machine_code(binaries[0])


def test_blackwell_uses_its_tensor_cores(compile_for):
    (binary,) = compile_for(BLACKWELL, flash_attention, Q, KV, KV, causal=True)
    assert "tcgen05.mma" in binary.asm["ptx"]
    assert "STL" not in machine_code(binary)
    assert binary.metadata.tmem_size <= 512


def test_lengths_and_head_counts_share_one_binary(compile_for):
    shapes = [(Q, KV, KV), [(3, 1001, 1, 128)] * 3]
    first, second = (compile_for(HOPPER, flash_attention, *operands)[0] for operands in shapes)
    assert first.hash == second.hash


def zeros(*shape, dtype=torch.float16, device="cpu"):
    return torch.zeros(shape, dtype=dtype, device=device)


X = zeros(1, 8, 4, 64)


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        ([X.float()] * 3, {}, TypeError, "q must be torch.float16 or torch.bfloat16"),
        ((X, X, X.bfloat16()), {}, TypeError, "v is torch.bfloat16"),
        ((X, X[0], X), {}, ValueError, r"k must be \[B, S, H, D\]"),
        ((X.mT, X, X), {}, ValueError, "last axis of q must be contiguous"),
        ((X, X, X[:, :4]), {}, ValueError, r"k and v must both be \[1, T, G, 64\]"),
        ((X, X[:, :, :3], X[:, :, :3]), {}, ValueError, "multiple of the KV heads"),
        ((X, X[:, :, :0], X[:, :, :0]), {}, ValueError, "multiple of the KV heads"),
        ([X[..., :20]] * 3, {}, ValueError, "head dimension"),
        ([X[..., :0]] * 3, {}, ValueError, "head dimension"),
        ([zeros(1, 8, 4, 256)] * 3, {}, ValueError, "up to 128"),
        ([zeros(1, 2**31, 1, 64, device="meta")] * 3, {}, ValueError, "may exceed"),
        ((X[:, :4], X, X), {"causal": True}, ValueError, "as many keys as queries"),
        ((X, X[:, :4], X[:, :4]), {"causal": "bottom_right"}, ValueError, "at least as many keys"),
        ((X, X, X), {"causal": "lower"}, ValueError, "'top_left' or 'bottom_right', not 'lower'"),
        ((X, X, X), {"scale": 0}, ValueError, "scale must be positive"),
        ((X, X, X), {"scale": math.nan}, ValueError, "scale must be positive"),
        ((X.clone().requires_grad_(), X, X), {}, ValueError, "has no backward pass"),
        ((X, X, X), {}, ValueError, "NVIDIA GPU"),
    ],
)
def test_a_refusal_names_the_cause(arguments, options, error, message):
    with pytest.raises(error, match=f"^flash_attention.*{message}"):
        flash_attention(*arguments, **options)


def test_rows_and_suites():
    bench = bundled("flash_attention4")
    bench.definition.validate()
    suites = {label: bench.definition.suites_of(params) for label, params in bench.definition.configs.items()}
    assert set(suites) == {
        f"s{s}_h32kv{g}{causal}"
        for s in (1024, 2048, 4096, 8192)
        for g in (4, 8, 16, 32)
        for causal in ("", "_causal")
    }
    assert all("core" in names for names in suites.values())
    assert sum("smoke" in names for names in suites.values()) == 1
    assert benchmark.flops(1, 8192, 32, 128, False) == 2 * benchmark.flops(1, 8192, 32, 128, True) == 2**40


def test_the_peer_is_told_of_the_mask_by_name_and_its_lse_is_dropped(monkeypatch):
    def flash_attn_func(q, k, v, qv=None, *, causal=False):
        return (q, k, v, qv, causal), "lse"

    monkeypatch.setitem(sys.modules, "flash_attn.cute", SimpleNamespace(flash_attn_func=flash_attn_func))
    assert benchmark.flashattn("q", "k", "v", causal=True) == ("q", "k", "v", None, True)
