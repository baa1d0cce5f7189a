"""The blockwise FP8 product without a GPU: its binaries, refusals, quantiser and rows."""

import re
from unittest.mock import Mock

import gating
import pytest
import torch
from cards import AMPERE, BLACKWELL, HOPPER, machine_code

from nightbench import Skip
from nightbench.kernels import matmul_fp8_blockwise
from nightbench.kernels.fp8_blockwise_gemm import _tiles
from nightbench.kernels.fp8_blockwise_gemm import bench as benchmark
from nightbench.kernels.fp8_blockwise_gemm._format import quantise

E4M3 = torch.float8_e4m3fn


def operands(m, n, k, device="meta"):
    return {
        "a": torch.empty(m, k, dtype=E4M3, device=device),
        "a_scales": torch.empty(m, k // 128, device=device),
        "b": torch.empty(n, k, dtype=E4M3, device=device),
        "b_scales": torch.empty(-(-n // 128), k // 128, device=device),
    }


@pytest.mark.parametrize("side", [1024, 4096])
def test_on_hopper_two_programs_fit_a_multiprocessor_without_spills(side, compile_for):
    (binary,) = compile_for(HOPPER, matmul_fp8_blockwise, **operands(side, side, side))
    code = machine_code(binary)
    assert "UTMALDG" in code
    assert "STL" not in code
    # When ptxas serialises wgmma, every one of them signals the scoreboard.
    assert any("gsb0" not in line for line in re.findall(r"QGMMA\.64x128x32\.F32\.E4M3\.E4M3.*", code))
    assert 2 * binary.metadata.shared + 1024 <= HOPPER.shared_bytes


@pytest.mark.parametrize(
    ("gpu", "instruction"),
    [(BLACKWELL, r"tcgen05\.mma\S*f8f6f4"), (AMPERE._replace(arch=89), r"mma\.sync\S*e4m3\.e4m3")],
    ids=["sm_100", "sm_89"],
)
def test_other_cards_use_their_fp8_tensor_cores(gpu, instruction, compile_for):
    (binary,) = compile_for(gpu, matmul_fp8_blockwise, **operands(4096, 4096, 4096))
    assert re.search(instruction, binary.asm["ptx"])
    assert "STL" not in machine_code(binary)


def test_ampere_is_refused(compile_for):
    with pytest.raises(ValueError, match="sm_89 or later, but meta is sm_80"):
        compile_for(AMPERE, matmul_fp8_blockwise, **operands(128, 128, 128))


def test_the_small_tile_is_for_outputs_that_leave_multiprocessors_idle():
    assert [_tiles.choose_product(HOPPER, side, side, side).tile.m for side in (1024, 4096)] == [64, 128]


@pytest.mark.parametrize(
    ("name", "change", "error", "message"),
    [
        ("a", lambda x: x.bfloat16(), TypeError, "a must be torch.float8_e4m3fn"),
        ("b", lambda x: x.view(torch.float8_e5m2), TypeError, "but b is torch.float8_e5m2"),
        ("a_scales", lambda x: x.half(), TypeError, "a_scales must be torch.float32"),
        ("b_scales", lambda x: 1.0, TypeError, "b_scales must be a tensor"),
        ("a", lambda x: x.T.contiguous().T, ValueError, "a must be row-major"),
        ("b", lambda x: x[:, :128], ValueError, r"b must be \[N, 256\]"),
        ("a_scales", lambda x: x.T, ValueError, r"a_scales must have shape \(8, 2\)"),
        ("b_scales", lambda x: x[:1], ValueError, r"b_scales must have shape \(2, 2\)"),
        ("a_scales", lambda x: x.requires_grad_(), ValueError, "has no backward pass"),
        ("a", lambda x: x, ValueError, "NVIDIA GPU, not on cpu"),
    ],
)
def test_a_refusal_names_the_function_and_the_cause(name, change, error, message):
    given = operands(8, 130, 256, "cpu")
    with pytest.raises(error, match=f"^matmul_fp8_blockwise.*{message}"):
        matmul_fp8_blockwise(**given | {name: change(given[name])})


def test_scales_on_another_device_are_refused():
    here, there = operands(8, 8, 128, "cpu"), operands(8, 8, 128)
    with pytest.raises(ValueError, match="a is on cpu but a_scales is on meta"):
        matmul_fp8_blockwise(here["a"], there["a_scales"], here["b"], there["b_scales"])


def test_the_quantiser_scales_each_block_to_448():
    x = torch.zeros(130, 131)
    x[0, :3] = torch.tensor([-896, 34, 38])  # 17 and 19 are ties
    x[1, 0], x[129, 130] = 448, 7
    floor = pytest.approx(1e-4 / 448)
    values, scales = quantise(x, 1)
    assert scales[[0, 1, 129]].tolist() == [[2, floor], [1, floor], [floor, 1 / 64]]
    assert values.float()[x != 0].tolist() == [-448, 16, 20, 448, 448]
    values, scales = quantise(x, 128)
    assert scales.tolist() == [[2, floor], [floor, 1 / 64]]
    assert values.float()[x != 0].tolist() == [-448, 16, 20, 224, 448]


def test_rows_and_suites():
    bench = gating.bundled("fp8_blockwise_gemm")
    bench.definition.validate()
    assert {
        label: bench.definition.suites_of(params) for label, params in bench.definition.configs.items()
    } == {
        "smoke_1024x1024x1024": ["smoke", "core"],
        "deepgemm_m4096_n2112_k7168": ["core"],
        "deepgemm_m4096_n576_k7168": ["core"],
        "deepgemm_m4096_n24576_k1536": ["core"],
        "deepgemm_m4096_n32768_k512": ["core"],
        "deepgemm_m4096_n7168_k16384": ["core"],
        "deepgemm_m4096_n4096_k7168": ["core"],
        "deepgemm_m4096_n7168_k2048": ["core"],
        "stress_m8192_n7168_k4096": ["core"],
    }


@pytest.mark.parametrize(
    ("message", "raised"),
    [
        ("DeepSeek style (1x128, 128x128) scaling requires cublasLt >= 12.9", Skip),
        ("out of memory", RuntimeError),
    ],
)
def test_a_cublas_without_blockwise_scaling_is_skipped_and_other_errors_stand(message, raised, monkeypatch):
    monkeypatch.setattr(torch, "_scaled_mm", Mock(side_effect=NotImplementedError(message)))
    with pytest.raises(raised):
        benchmark.cublas(**operands(128, 128, 512))
