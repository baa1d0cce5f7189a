"""Each family's bench.py: its rows, and its implementations against its own reference and tolerance."""

import subprocess
import sys
from dataclasses import replace
from unittest.mock import patch

import pytest
import torch
from gating import bundled, gated

CORE = {
    "fp16_bf16_gemm": 10,
    "fp8_blockwise_gemm": 9,
    "nvfp4_gemm": 5,
    "flash_attention4": 32,
    "fp8_mqa_logits": 32,
    "fp4_mqa_logits": 32,
}
ROWS = CORE | {"gate_linear": 24, "cumsum": 24, "addmm": 3, "chain": 4, "cpu_vs_gpu": 29}


@pytest.mark.parametrize("family", ROWS)
def test_rows_and_suites(family):
    bench = bundled(family)
    bench.definition.validate()
    suites = [
        bench.definition.suites_of(params)
        for params in bench.definition.configs.values()
        for _ in bench.definition.modes
    ]
    assert (bench.name, len(suites)) == (family, ROWS[family])
    assert 0 < sum("smoke" in names for names in suites) <= 2
    assert sum("core" in names for names in suites) == CORE.get(family, 0)


def test_benchmarks_load_without_triton():
    imports = "; ".join(f"import nightbench.kernels.{family}.bench" for family in ROWS)
    subprocess.run([sys.executable, "-c", f"import sys; sys.modules['triton'] = None; {imports}"], check=True)


@pytest.mark.skipif(torch.cuda.is_available(), reason="these rows exist only without a GPU")
@pytest.mark.parametrize("family", ["addmm", "chain"])
def test_without_a_gpu_torchs_fusion_is_the_candidate(family):
    bench = bundled(family)
    roles = {name: impl.role for name, impl in bench.definition.implementations.items()}
    assert roles == {"triton": "candidate", "torch-native": "candidate", "torch-separate": "baseline"}
    for label, params in bench.definition.configs.items():
        assert label.startswith("cpu_fp32_")
        lines = gated(bench, "cpu", "torch-native", "torch-separate", **params).values()
        assert [(line.status, line.checked_against) for line in lines] == [("ok", "reference")] * 2


def test_cpu_vs_gpu_checks_even_its_smallest_product():
    bench = bundled("cpu_vs_gpu")
    for op in ("matmul", "decode", "matmul_add", "add", "multiply"):
        assert gated(bench, "cpu", "torch-cpu", op=op, n=8)["torch-cpu"].status == "ok"
    in_tf32 = replace(
        bench.definition.implementations["torch-cpu"], function=lambda a, b: a.half().float() @ b
    )
    with patch.dict(bench.definition.implementations, {"torch-cpu": in_tf32}):
        assert gated(bench, "cpu", "torch-cpu", op="matmul", n=8)["torch-cpu"].status == "wrong"


@pytest.mark.parametrize("family", sorted(ROWS.keys() - {"cpu_vs_gpu"}))
def test_draws_are_new_rows_of_ragged_and_of_round_sizes(family):
    definition = bundled(family).definition
    drawn = list(definition.drawn(24, seed=1).configs.values())
    assert sum(config not in definition.configs.values() for config in drawn) >= 20
    sizes = [[size for size in config.values() if type(size) is int and size > 64] for config in drawn]
    assert 4 <= sum(any(size % 64 for size in row) for row in sizes) <= 23
