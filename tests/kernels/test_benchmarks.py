"""Each family's bench.py: its rows, and its implementations against its own reference and tolerance."""

import subprocess
import sys
from importlib import import_module

import pytest
import torch

from nightbench.benchmark import _evaluate, _named

ROWS = {"fp16_bf16_gemm": 10, "cumsum": 12, "addmm": 3, "chain": 4}


def load(family):
    return import_module(f"nightbench.kernels.{family}.bench").bench


def check_row(bench, params, device):
    torch.manual_seed(0)
    torch.compiler.reset()
    inputs = _evaluate(bench._hooks["inputs"], {**params, "device": device})

    def call(function):
        return function(*inputs, **_named(function, params, len(inputs)))

    expected = call(bench._hooks["reference"]).double()
    rtol = _evaluate(bench._rtol, params)
    atol = _evaluate(bench._atol, params) or rtol * expected.square().mean().sqrt().item()
    for impl in bench._implementations.values():
        if impl.requires.device in (None, device):
            out = call(impl.function)
            if impl.role != "yardstick":
                assert ((out - expected).abs() <= atol + rtol * expected.abs()).all(), (impl.name, params)


@pytest.mark.parametrize("family", ROWS)
def test_rows_and_suites(family):
    bench = load(family)
    bench._validate()
    suites = [bench._suites_of(params) for params in bench._configs.values()]
    assert (bench.name, len(suites)) == (family, ROWS[family])
    assert 0 < sum("smoke" in names for names in suites) <= 2
    assert all(("core" in names) == (family == "fp16_bf16_gemm") for names in suites)


def test_benchmarks_load_without_triton():
    imports = "; ".join(f"import nightbench.kernels.{family}.bench" for family in ROWS)
    subprocess.run([sys.executable, "-c", f"import sys; sys.modules['triton'] = None; {imports}"], check=True)


@pytest.mark.skipif(torch.cuda.is_available(), reason="these rows exist only without a GPU")
@pytest.mark.parametrize("family", ["addmm", "chain"])
def test_without_a_gpu_torchs_fusion_is_the_candidate(family):
    bench = load(family)
    roles = {name: impl.role for name, impl in bench._implementations.items()}
    assert roles == {"triton": "candidate", "torch-native": "candidate", "torch-separate": "baseline"}
    for label, params in bench._configs.items():
        assert label.startswith("cpu_fp32_")
        check_row(bench, params, "cpu")


@pytest.mark.gpu
@pytest.mark.parametrize("family", ROWS)
def test_every_implementation_meets_the_tolerance(family):
    bench = load(family)
    for params in bench._configs.values():
        check_row(bench, params, "cuda")
