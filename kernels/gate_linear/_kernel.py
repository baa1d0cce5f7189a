"""`gated_linear`: what it takes."""

import torch

from .._checks import HALVES, WITH_BACKWARD, check_contiguous, check_operands
from ._autograd import with_gradients
from ._plan import plan_for

_ACTIVATIONS = ("silu", "relu", "sigmoid", "none")


def gated_linear(
    x1: torch.Tensor,
    x2: torch.Tensor,
    weight: torch.Tensor,
    *,
    bias: torch.Tensor | None = None,
    residual: torch.Tensor | None = None,
    activation: str = "silu",
) -> torch.Tensor:
    """`(f(x1) * x2) @ weight.T + bias + residual` for contiguous fp16 or bf16 tensors, each with a gradient.

    `x1` and `x2` are [..., K], `weight` is [N, K], `bias` [N] and `residual` [..., N].
    `activation` names f: "silu", "relu", "sigmoid" or "none".
    """
    operands = {"x1": x1, "x2": x2, "weight": weight}
    if bias is not None:
        operands["bias"] = bias
    if residual is not None:
        operands["residual"] = residual
    needs_gradient = check_operands("gated_linear", HALVES, WITH_BACKWARD, **operands)
    check_contiguous("gated_linear", **operands)
    _check_shapes(operands)
    if activation not in _ACTIVATIONS:
        raise ValueError(f"gated_linear: activation is one of {_ACTIVATIONS}, not {activation!r}")
    plan = plan_for(
        x1.device, x1.dtype, x1.shape, weight.shape[0], bias is not None, residual is not None, activation
    )
    if needs_gradient:
        return with_gradients(plan, x1, x2, weight, bias, residual)
    return plan.forward(x1, x2, weight, bias, residual)


def _check_shapes(operands: dict[str, torch.Tensor]) -> None:
    x, weight = operands["x1"].shape, operands["weight"].shape
    if len(weight) != 2 or x[-1:] != weight[1:]:
        raise ValueError(
            f"gated_linear: x1 must be [..., K] and weight [N, K], but they are {list(x)} and {list(weight)}"
        )
    for name, shape in (("x2", x), ("bias", weight[:1]), ("residual", x[:-1] + weight[:1])):
        if name in operands and operands[name].shape != shape:
            raise ValueError(f"gated_linear: {name} must be {list(shape)}, not {list(operands[name].shape)}")
