"""The backward pass. The gate is freed before the gradients of x1 and x2 are allocated."""

from typing import Any, cast

import torch
from torch.autograd.function import once_differentiable

from ._plan import Plan


class GatedLinear(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        plan: Plan,
        x1: torch.Tensor,
        x2: torch.Tensor,
        weight: torch.Tensor,
        bias: torch.Tensor | None,
        residual: torch.Tensor | None,
    ) -> torch.Tensor:
        gate, ctx.plan = plan.gate(x1, x2), plan
        inputs = (x1, x2, weight) if x1.requires_grad or x2.requires_grad else ()
        ctx.save_for_backward(gate if weight.requires_grad else None, *inputs)
        return plan.linear(gate, weight, bias, residual)

    @staticmethod
    def backward(ctx: Any, d_out: torch.Tensor) -> Any:
        # `once_differentiable` costs host time, and matters only when the backward pass is itself recorded.
        return (_recorded_gradients if torch.is_grad_enabled() else _gradients)(ctx, d_out)


def _gradients(ctx: Any, d_out: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
    plan, d_out = ctx.plan, d_out.contiguous()
    *_, for_bias, for_residual = ctx.needs_input_grad
    gate, *inputs = ctx.saved_tensors
    ctx.maybe_clear_saved_tensors()  # Unless the graph is retained, `gate` is now the last reference.
    d_weight = None if gate is None else plan.weight_gradient(d_out, gate)
    del gate
    d_bias = d_out.view(plan.m, plan.n).sum(0) if for_bias else None
    d_x1, d_x2 = plan.input_gradients(d_out, *inputs) if inputs else (None, None)
    return None, d_x1, d_x2, d_weight, d_bias, d_out if for_residual else None


_recorded_gradients = once_differentiable(_gradients)
_apply_directly = super(torch.autograd.Function, GatedLinear).apply


def with_gradients(plan: Plan, *operands: torch.Tensor | None) -> torch.Tensor:
    """`GatedLinear.apply`. Its Python half serves only `torch.func`, and takes longer than our launches."""
    apply = GatedLinear.apply if torch._C._are_functorch_transforms_active() else _apply_directly
    return cast(torch.Tensor, apply(plan, *operands))  # type: ignore[no-untyped-call]
