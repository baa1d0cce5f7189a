"""gated_linear's launches on each architecture, its refusals, and its benchmark's rows."""

import re

import pytest
import torch
from cards import AMPERE, BLACKWELL, HOPPER, machine_code
from gating import bundled
from sass import is_serialised, overwritten_operands

from nightbench.kernels import gated_linear


def meta(*shape):
    return torch.empty(shape, dtype=torch.bfloat16, device="meta")


def forward(d1):
    x, n = meta(4096, d1), d1 // 2
    gated_linear(x, x, meta(n, d1), bias=meta(n), residual=meta(4096, n))


def backward(d1):
    x = meta(4096, d1).requires_grad_()
    gated_linear(x, x, meta(d1 // 2, d1)).backward(meta(4096, d1 // 2))


@pytest.mark.parametrize(
    ("step", "d1", "kernels"),
    [
        (forward, 256, ["project"]),
        (forward, 8192, ["write_gate", "project"]),
        (backward, 256, ["write_gate", "project", "project_back"]),
        (backward, 1024, ["write_gate", "project_back"]),
        (backward, 8192, ["write_gate", "project_back"]),
    ],
)
def test_hopper_uses_tma_and_overlapping_wgmma_without_spills(step, d1, kernels, compile_for):
    binaries = compile_for(HOPPER, step, d1)
    assert [binary.name for binary in binaries] == kernels
    code = machine_code(binaries[-1])
    assert "UTMALDG" in code
    assert "STL" not in code
    assert not is_serialised(code)
    assert overwritten_operands(code) == []


@pytest.mark.parametrize(("step", "d1"), [(forward, 256), (forward, 8192), (backward, 8192)])
def test_blackwell_uses_its_tensor_cores(step, d1, compile_for):
    binary = compile_for(BLACKWELL, step, d1)[-1]
    assert "tcgen05.mma" in binary.asm["ptx"]
    assert binary.metadata.tmem_size <= 512


def test_ampere_moves_whole_vectors_and_leaves_the_products_to_cublas(compile_for):
    binaries = compile_for(AMPERE, backward, 1024)
    assert [binary.name for binary in binaries] == ["write_gate", "write_gate_gradients"]
    for binary in binaries:
        assert set(re.findall(r"(?:ld|st)\.global\S*(\.v4\.b32|\.b16)", binary.asm["ptx"])) == {".v4.b32"}


X, WEIGHT = torch.zeros(8, 16, dtype=torch.float16), torch.zeros(4, 16, dtype=torch.float16)


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        ((X.float(), X.float(), WEIGHT.float()), {}, TypeError, "x1 must be torch.float16 or torch.bfloat16"),
        ((X, X, WEIGHT), {"bias": torch.zeros(4)}, TypeError, "bias is torch.float32"),
        ((X, None, WEIGHT), {}, TypeError, "x2 must be a tensor"),
        ((X, X, WEIGHT.T), {}, ValueError, "weight must be contiguous"),
        ((X, X, WEIGHT[0]), {}, ValueError, r"weight \[N, K\]"),
        ((X, X, WEIGHT.view(8, 8)), {}, ValueError, r"they are \[8, 16\] and \[8, 8\]"),
        ((X[0, 0], X[0, 0], WEIGHT), {}, ValueError, r"x1 must be \[..., K\]"),
        ((X, X[:4], WEIGHT), {}, ValueError, r"x2 must be \[8, 16\]"),
        ((X, X, WEIGHT), {"bias": X[0]}, ValueError, r"bias must be \[4\]"),
        ((X, X, WEIGHT), {"residual": X}, ValueError, r"residual must be \[8, 4\]"),
        ((X, X, WEIGHT), {"activation": "gelu"}, ValueError, "not 'gelu'"),
        ((X, X, WEIGHT), {}, ValueError, "NVIDIA GPU"),
    ],
)
def test_a_refusal_names_the_cause(arguments, options, error, message):
    with pytest.raises(error, match=f"^gated_linear.*{message}"):
        gated_linear(*arguments, **options)


def test_rows_and_suites():
    bench = bundled("gate_linear")
    bench.definition.validate()
    suites = {label: bench.definition.suites_of(params) for label, params in bench.definition.configs.items()}
    assert set(suites) == {f"4096x{256 << step}{end}" for step in range(6) for end in ("", "_residual")}
    assert [names for names in suites.values() if names] == [["smoke"]]
    assert (bench.definition.modes, bench.definition.views) == (("fwd", "bwd"), {"sweep": "d1"})
