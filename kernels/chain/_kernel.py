"""Multiply, add and clamp at zero, in one pass over memory."""

from functools import lru_cache

import torch
import triton
import triton.language as tl

from .._checks import FLOATS, check_contiguous, check_operands
from .._gpu import describe
from .._launch import Launch
from ._tiles import choose_tile


def scale_bias_relu(x: torch.Tensor, scale: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    """`relu(x * scale + bias)` for contiguous fp16, bf16 or fp32 tensors of one shape, computed in fp32."""
    check_operands("scale_bias_relu", FLOATS, x=x, scale=scale, bias=bias)
    check_contiguous("scale_bias_relu", x=x, scale=scale, bias=bias)
    if not x.shape == scale.shape == bias.shape:
        shapes = ", ".join(str(tuple(tensor.shape)) for tensor in (x, scale, bias))
        raise ValueError(f"scale_bias_relu: x, scale and bias must have one shape, not {shapes}")
    size = x.numel()
    launch = _plan(x.device, x.dtype, size)
    out = torch.empty_like(x)
    if size:
        launch(x, scale, bias, out)
    return out


@lru_cache(maxsize=1024)
def _plan(device: torch.device, dtype: torch.dtype, size: int) -> Launch:
    block, warps = choose_tile(describe("scale_bias_relu", device), size, dtype.itemsize)
    return Launch(_scale_bias_relu, device, triton.cdiv(size, block), size, block, num_warps=warps)


@triton.jit
def _scale_bias_relu(
    x: tl.tensor, scale: tl.tensor, bias: tl.tensor, out: tl.tensor, size: tl.tensor, BLOCK: tl.constexpr
) -> None:
    start = tl.program_id(0).to(tl.int64) * BLOCK
    index = start + tl.arange(0, BLOCK)
    # A mask of ragged length rules out 16-byte accesses, so only the last block has one.
    if start + BLOCK <= size:
        _write_block(x, scale, bias, out, index, None)
    else:
        _write_block(x, scale, bias, out, index, index < size)


@triton.jit
def _write_block(
    x: tl.tensor, scale: tl.tensor, bias: tl.tensor, out: tl.tensor, index: tl.tensor, inside: tl.tensor
) -> None:
    value = tl.load(x + index, inside).to(tl.float32)
    value = value * tl.load(scale + index, inside) + tl.load(bias + index, inside)
    tl.store(out + index, tl.maximum(value, 0.0, propagate_nan=tl.PropagateNan.ALL), inside)
