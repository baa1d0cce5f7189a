"""(silu(x1) * x2) W^T + residual and its gradients, against eager, compiled and recomputing torch."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from random import Random
from typing import Any

import torch
from torch.nn.functional import silu

from nightbench import Benchmark, Requires, grid

from .. import _draws

_kernels = import_module("..", __package__)  # Its functions import Triton when they are first used.
_DTYPES = {"fp16": torch.float16, "bf16": torch.bfloat16}
_Residual = torch.Tensor | None

bench = Benchmark(
    "gate_linear",
    configs=grid(dtype=["bf16"], rows=[4096], d1=[256, 512, 1024, 2048, 4096, 8192], residual=[False, True]),
    label=lambda rows, d1, residual: f"{rows}x{d1}{'_residual' if residual else ''}",
    modes=("fwd", "bwd"),
    suites={"smoke": lambda d1, residual: d1 == 256 and not residual},
    # Each term of a sum is rounded twice by torch's operations, which leaves the worst output 2 eps off.
    rtol=lambda dtype: 3 * torch.finfo(_DTYPES[dtype]).eps,
    views={"sweep": "d1"},
)


@bench.draw
def draw(rng: Random) -> dict[str, Any]:
    rows, d1 = _draws.size(rng, 1, 16384), 256 * _draws.size(rng, 1, 56)
    return {"dtype": "bf16", "rows": rows, "d1": d1, "residual": rng.random() < 0.5}


@bench.inputs
def inputs(dtype: str, rows: int, d1: int, residual: bool, device: str) -> tuple[_Residual, ...]:
    def normal(*shape: int) -> torch.Tensor:
        return torch.randn(shape, dtype=_DTYPES[dtype], device=device)

    return (
        normal(rows, d1),
        normal(rows, d1),
        normal(d1 // 2, d1),
        normal(rows, d1 // 2) if residual else None,
    )


@bench.reference
def reference(x1: torch.Tensor, x2: torch.Tensor, weight: torch.Tensor, addend: _Residual) -> torch.Tensor:
    # fp64 is out of reach of the TF32 switches.
    out = (silu(x1.double()) * x2.double()) @ weight.double().T
    return (out if addend is None else out + addend).float()


@bench.flops
def flops(rows: int, d1: int, mode: str) -> int:
    return (1 if mode == "fwd" else 2) * 2 * rows * d1 * (d1 // 2)


@bench.bytes
def traffic(rows: int, d1: int, residual: bool, mode: str) -> int:
    operands, output = 2 * rows * d1 + d1 // 2 * d1, rows * (d1 // 2)
    # The residual's gradient is the output's, and moves nothing.
    return 2 * (operands + (1 + residual) * output if mode == "fwd" else 2 * operands + output)


def _path(x1: torch.Tensor, x2: torch.Tensor, weight: torch.Tensor, addend: _Residual) -> Any:
    plan = import_module("._plan", __package__).plan_for(
        x1.device, x1.dtype, x1.shape, len(weight), False, addend is not None, "silu"
    )
    return plan.backward_path if x1.requires_grad else plan.forward_path


@bench.candidate(
    "triton",
    requires=Requires(module="triton", device="cuda", min_arch=80),
    path=_path,
    note="calls cuBLAS for the weight's gradient and, without Gluon, for a wide product with nothing to fuse",
)
def ours(x1: torch.Tensor, x2: torch.Tensor, weight: torch.Tensor, addend: _Residual) -> object:
    return _kernels.gated_linear(x1, x2, weight, residual=addend)


def _linear(gate: torch.Tensor, weight: torch.Tensor, addend: _Residual) -> torch.Tensor:
    # No slower than addmm, which first copies the residual to the output.
    out = gate @ weight.T
    return out if addend is None else out.add_(addend)


@bench.baseline("torch-eager")
def eager(x1: torch.Tensor, x2: torch.Tensor, weight: torch.Tensor, addend: _Residual) -> torch.Tensor:
    return _linear(silu(x1) * x2, weight, addend)


@cache
def _compiled() -> Callable[..., torch.Tensor]:
    # On first use: importing the compiler takes seconds, and every run loads this file.
    return torch.compile(eager, dynamic=False)


@bench.baseline("torch-compile", requires=Requires(module="triton", device="cuda"))
def compiled(x1: torch.Tensor, x2: torch.Tensor, weight: torch.Tensor, addend: _Residual) -> torch.Tensor:
    return _compiled()(x1, x2, weight, addend)


class _Recompute(torch.autograd.Function):
    """Saves only its inputs, and works in place wherever it can."""

    @staticmethod
    def forward(
        ctx: Any, x1: torch.Tensor, x2: torch.Tensor, weight: torch.Tensor, addend: _Residual
    ) -> torch.Tensor:
        ctx.save_for_backward(x1, x2, weight)
        return _linear(silu(x1).mul_(x2), weight, addend)

    @staticmethod
    def backward(ctx: Any, d_out: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        x1, x2, weight = ctx.saved_tensors
        active = silu(x1)
        d_weight = d_out.T @ (active * x2)
        d_gate = d_out @ weight
        d_x2 = active.mul_(d_gate)
        d_x1 = torch.ops.aten.silu_backward(d_gate.mul_(x2), x1, grad_input=d_gate)
        return d_x1, d_x2, d_weight, d_out if ctx.needs_input_grad[3] else None


@bench.baseline("torch-recompute", note="torch operations that compute the gate again in the backward pass")
def recompute(x1: torch.Tensor, x2: torch.Tensor, weight: torch.Tensor, addend: _Residual) -> object:
    return _Recompute.apply(x1, x2, weight, addend)  # type: ignore[no-untyped-call]
