"""A B^T in NVFP4: on FP4 tensor cores where the card has them, and else exactly, in fp16."""

from collections.abc import Callable
from functools import lru_cache

import torch

from .._checks import check_operands
from .._gemm.operands import check_matrices, check_scales
from .._gemm.persistent import choose_product
from .._gpu import Gpu, describe
from ._emulated import plan_emulated
from ._format import BLOCK
from ._native import plan_native
from ._tiles import choose_fused

_NAME = "matmul_nvfp4"


def matmul_nvfp4(
    a: torch.Tensor, a_scales: torch.Tensor, b: torch.Tensor, b_scales: torch.Tensor, alpha: torch.Tensor
) -> torch.Tensor:
    """`alpha * (A @ B.T)` in bf16, summed in fp32.

    `a` [M, K / 2] and `b` [N, K / 2] are uint8 with two e2m1 values each, the first in the low nibble.
    `a_scales` [M, ceil(K / 16)] and `b_scales` [N, ceil(K / 16)] are e4m3. All four are row-major.
    `alpha` holds one fp32: the reciprocal of the product of the two tensors' global scales.
    """
    check_operands(_NAME, (torch.uint8,), a=a, b=b)
    check_operands(_NAME, (torch.float8_e4m3fn,), a_scales=a_scales, b_scales=b_scales)
    check_operands(_NAME, (torch.float32,), alpha=alpha)
    check_matrices(_NAME, a=a, b=b, a_scales=a_scales, b_scales=b_scales)
    (m, pairs), (n, b_pairs), device = a.shape, b.shape, a.device
    if pairs != b_pairs:
        raise ValueError(f"{_NAME}: a is [{m}, {pairs}], so b must be [N, {pairs}], not [{n}, {b_pairs}]")
    k = 2 * pairs
    if k > 2**30:
        raise ValueError(f"{_NAME}: no side may exceed 2**30, but K is {k}")
    blocks = -(-k // BLOCK)
    check_scales(_NAME, "a_scales", a_scales, (m, blocks), device)
    check_scales(_NAME, "b_scales", b_scales, (n, blocks), device)
    check_scales(_NAME, "alpha", alpha, (1,) * alpha.dim(), device)
    pitches = tuple([x.stride(0) for x in (a, a_scales, b, b_scales)])
    return _plan(device, m, n, k, pitches)(a, a_scales, b, b_scales, alpha)


def code_path(a: torch.Tensor, b: torch.Tensor) -> str:
    """Which way `matmul_nvfp4` takes with contiguous operands like these."""
    gpu = describe(_NAME, a.device)
    if _is_native(gpu):
        return "native"
    if choose_fused(gpu, len(a), len(b), 2 * a.shape[1]):
        return "emulated: gluon, decoding an operand inside an fp16 product"
    return "emulated: decode, then an fp16 product"


def _is_native(gpu: Gpu) -> bool:
    return gpu.arch // 10 == 10


@lru_cache(maxsize=1024)
def _plan(
    device: torch.device, m: int, n: int, k: int, pitches: tuple[int, ...]
) -> Callable[..., torch.Tensor]:
    gpu = describe(_NAME, device)
    if 0 in (m, n, k):
        return lambda a, *_: a.new_zeros((m, n), dtype=torch.bfloat16)
    if _is_native(gpu):
        return plan_native(gpu, device, m, n, k)
    if pitches == (k // 2, k // BLOCK) * 2 and (fused := choose_fused(gpu, m, n, k)):
        from ._hopper import plan_gluon

        return plan_gluon(device, fused)
    return plan_emulated(device, choose_product(gpu, m, n, k), pitches)
