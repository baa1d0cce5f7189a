"""The launches for one shape. The gate is [M, K], the weight [N, K] and the output [M, N]."""

import math
from collections.abc import Callable
from functools import lru_cache

import torch
import triton

from .._gemm.persistent import choose_product, plan_product
from .._gemm.tiles import choose_tile
from .._gpu import describe
from .._launch import Launch
from ._gate import write_gate, write_gate_gradients
from ._products import plan_gradient, plan_projection
from ._tiles import (
    ELEMENTWISE_BLOCK,
    ELEMENTWISE_WARPS,
    GATED,
    WIDEST_PLAIN,
    can_fuse,
    choose_gradient_tile,
    gradient_suits_gluon,
    projection_suits_gluon,
)

_Addend = torch.Tensor | None


class Plan:
    def __init__(
        self,
        device: torch.device,
        dtype: torch.dtype,
        shape: torch.Size,
        n: int,
        has_bias: bool,
        has_residual: bool,
        activation: str,
    ) -> None:
        gpu = describe("gated_linear", device)
        self.m, self.n, self.k = m, n, k = math.prod(shape[:-1]), n, shape[-1]
        self.out_shape = (*shape[:-1], n)
        self._write_gate, self._write_gate_gradients = (
            Launch(
                kernel,
                device,
                triton.cdiv(m * k, ELEMENTWISE_BLOCK),
                *(m * k, ELEMENTWISE_BLOCK, activation),
                num_warps=ELEMENTWISE_WARPS,
            )
            for kernel in (write_gate, write_gate_gradients)
        )
        self._gated: Launch | None = None
        self._projection: Launch | None = None
        self._product: Callable[..., torch.Tensor] | None = None
        self._gradient: Launch | None = None
        self.forward_path, self.backward_path = "gate+cublas", "cublas+gate"
        if not can_fuse(gpu, m, n, k):
            return
        if gpu.has_gluon:
            from . import _hopper_plan

        if has_residual and projection_suits_gluon(gpu, m, n):
            self._projection = _hopper_plan.plan_projection(gpu, device, m, n, k)
            self.forward_path = "gate+gluon"
        elif has_bias or has_residual or n <= WIDEST_PLAIN:
            self._projection = plan_projection(device, choose_tile(gpu, m, n), m, n, k, activation)
            self.forward_path = "gate+triton"
        elif gpu.has_gluon:  # It is level with cuBLAS, and takes less of the host's time.
            self._product = plan_product(device, choose_product(gpu, m, n, k), dtype)
            self.forward_path = "gate+matmul"
        if n <= GATED.n:
            self._gated = plan_projection(device, GATED, m, n, k, activation)
            self.forward_path = "fused"
        if gradient_suits_gluon(gpu, m, n, k):
            self._gradient = _hopper_plan.plan_gradient(gpu, device, m, n, k, activation)
            self.backward_path = "gluon+cublas"
        else:
            self._gradient = plan_gradient(device, choose_gradient_tile(gpu, m, n, k), m, n, k, activation)
            self.backward_path = "fused+cublas"

    def forward(
        self, x1: torch.Tensor, x2: torch.Tensor, weight: torch.Tensor, bias: _Addend, residual: _Addend
    ) -> torch.Tensor:
        if self._gated:
            out = x1.new_empty(self.out_shape)
            self._gated(x1, x2, weight, bias, residual, out)
            return out
        return self.linear(self.gate(x1, x2), weight, bias, residual)

    def gate(self, x1: torch.Tensor, x2: torch.Tensor) -> torch.Tensor:
        gate = x1.new_empty((self.m, self.k))
        if gate.numel():
            self._write_gate(x1, x2, gate)
        return gate

    def linear(
        self, gate: torch.Tensor, weight: torch.Tensor, bias: _Addend, residual: _Addend
    ) -> torch.Tensor:
        if self._product:
            out = self._product(gate, weight)
            # Not a view, which autograd would not let the caller change in place.
            return out if len(self.out_shape) == 2 else out.resize_(self.out_shape)
        out = gate.new_empty(self.out_shape)
        if self._projection:
            self._projection(gate, None, weight, bias, residual, out)
            return out
        rows = out.view(self.m, self.n)  # Naming the output also keeps autocast from changing its dtype.
        if bias is None:
            torch.mm(gate, weight.T, out=rows)
        else:
            torch.addmm(bias, gate, weight.T, out=rows)
        return out if residual is None else out.add_(residual)

    def input_gradients(
        self, d_out: torch.Tensor, x1: torch.Tensor, x2: torch.Tensor, weight: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        m, n, k = self.m, self.n, self.k
        d_x1, d_x2 = torch.empty_like(x1), torch.empty_like(x2)
        if self._gradient:
            self._gradient(d_out, weight, x1, x2, d_x1, d_x2)
        elif x1.numel():
            torch.mm(d_out.view(m, n), weight, out=d_x1.view(m, k))
            self._write_gate_gradients(x1, x2, d_x1, d_x2)
        return d_x1, d_x2

    def weight_gradient(self, d_out: torch.Tensor, gate: torch.Tensor) -> torch.Tensor:
        # Autograd's thread runs cold, and each call into torch costs it 10 us or more. So the output is
        # named only where autocast would change its dtype.
        rows = d_out if len(self.out_shape) == 2 else d_out.view(self.m, self.n)
        out = gate.new_empty((self.n, self.k)) if torch._C._is_any_autocast_enabled() else None
        return torch.mm(rows.t(), gate, out=out)


@lru_cache(maxsize=1024)
def plan_for(
    device: torch.device,
    dtype: torch.dtype,
    shape: torch.Size,
    n: int,
    has_bias: bool,
    has_residual: bool,
    activation: str,
) -> Plan:
    """A launch keeps its binary, so each dtype and each set of operands needs a plan of its own."""
    return Plan(device, dtype, shape, n, has_bias, has_residual, activation)
