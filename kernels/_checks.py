"""Refusals that the kernels share."""

import torch

HALVES = (torch.float16, torch.bfloat16)
FLOATS = (*HALVES, torch.float32)


def check_operands(function: str, dtypes: tuple[torch.dtype, ...], **operands: torch.Tensor) -> None:
    """Refuse anything but dense tensors of one allowed dtype, on one device, that need no gradient."""
    first_name, first = next(iter(operands.items()))
    for name, tensor in operands.items():
        if not isinstance(tensor, torch.Tensor):
            raise TypeError(f"{function}: {name} must be a tensor, not {type(tensor).__name__}")
        if tensor.dtype not in dtypes:
            raise TypeError(f"{function}: {name} must be {' or '.join(map(str, dtypes))}, not {tensor.dtype}")
        if tensor.dtype is not first.dtype:
            raise TypeError(f"{function}: {first_name} is {first.dtype} but {name} is {tensor.dtype}")
        if tensor.layout is not torch.strided:
            raise ValueError(f"{function}: {name} must be dense, not {tensor.layout}")
        if tensor.device != first.device:
            raise ValueError(
                f"{function}: {first_name} is on {first.device} but {name} is on {tensor.device}"
            )
        if tensor.requires_grad and torch.is_grad_enabled():
            raise ValueError(
                f"{function} has no backward pass: detach {name}, or call it under torch.no_grad()"
            )


def check_contiguous(function: str, **operands: torch.Tensor) -> None:
    for name, tensor in operands.items():
        if not tensor.is_contiguous():
            raise ValueError(f"{function}: {name} must be contiguous, but has strides {tensor.stride()}")
