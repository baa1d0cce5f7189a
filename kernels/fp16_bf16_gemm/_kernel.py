"""A B^T in fp16 or bf16, by the shared persistent kernel."""

from collections.abc import Callable
from functools import lru_cache

import torch

from .._checks import HALVES, check_operands
from .._gemm.operands import check_matrices
from .._gemm.persistent import choose_product, plan_product
from .._gpu import describe


def matmul_nt(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """`a @ b.T` for row-major fp16 or bf16 matrices [M, K] and [N, K], summed in fp32."""
    check_operands("matmul_nt", HALVES, a=a, b=b)
    check_matrices("matmul_nt", a=a, b=b)
    (m, k), (n, b_k) = a.shape, b.shape
    if k != b_k:
        raise ValueError(f"matmul_nt: a is [M, K] = [{m}, {k}], so b must be [N, {k}], not [{n}, {b_k}]")
    return _plan(a.device, a.dtype, m, n, k)(a, b)


@lru_cache(maxsize=1024)
def _plan(device: torch.device, dtype: torch.dtype, m: int, n: int, k: int) -> Callable[..., torch.Tensor]:
    gpu = describe("matmul_nt", device)
    if 0 in (m, n, k):
        return lambda a, b: a.new_zeros((m, n))
    return plan_product(device, choose_product(gpu, m, n, k), dtype)
