"""MQA logits from e4m3 queries and keys, against chunked torch and DeepGEMM."""

from importlib import import_module

import torch
from torch import Tensor

from nightbench import Requires

from .._mqa import chunked, workload
from ._format import quantise

_kernels = import_module("..", __package__)  # Its functions import Triton when they are first used.

# Hopper's FP8 tensor cores keep 14 bits of a sum. The worst of 25 million logits is then off by 1e-3, in
# DeepGEMM too, and fresh inputs every night need some room above that.
bench = workload.benchmark("fp8_mqa_logits", error=2e-3, row_bytes=128, q_scale_bytes=0)


@bench.inputs
def inputs(s: int, n: int, h: int, d: int, split: str, device: str) -> tuple[Tensor, ...]:
    q = torch.randn(s, h, d, device=device).to(torch.float8_e4m3fn)
    k, k_scale = quantise(torch.randn(n, d, device=device))
    return q, k, k_scale, *workload.weights_and_ranges(s, n, h, split, device)


@bench.reference
def reference(q: Tensor, k: Tensor, k_scale: Tensor, *others: Tensor, width: int | None) -> Tensor:
    return chunked.exact_logits(q, k.double() * k_scale[:, None], *others, width=width)


@bench.candidate(
    "triton",
    requires=Requires(module="triton", device="cuda", min_arch=89),
    path=lambda q, *_: import_module("._kernel", __package__).code_path(q),
)
def ours(*arguments: Tensor, width: int | None, out: str) -> object:
    return _kernels.mqa_logits_fp8(*arguments, compressed_width=width, out_dtype=workload.OUT_DTYPES[out])


@bench.baseline("torch", requires=Requires(device="cuda"), prepare=chunked.planned, note=chunked.NOTE)
def eager(
    q: Tensor,
    k: Tensor,
    k_scale: Tensor,
    weights: Tensor,
    starts: Tensor,
    chunks: list[chunked.Chunk],
    *,
    width: int | None,
    out: str,
) -> Tensor:
    dense = chunked.dense_logits(q.bfloat16(), k.bfloat16(), weights, chunks).mul_(k_scale)
    return chunked.laid_out(dense.to(workload.OUT_DTYPES[out]), starts, width)


@bench.baseline(
    "deepgemm",
    requires=Requires(module="deep_gemm", device="cuda", min_arch=90, max_arch=109),
    note=workload.DEEPGEMM_NOTE,
)
def deepgemm(q: Tensor, k: Tensor, k_scale: Tensor, *others: Tensor, width: int | None, out: str) -> object:
    return workload.deepgemm_logits((q, None), (k, k_scale), *others, width=width, out=out)
