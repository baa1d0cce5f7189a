"""MQA logits from MXFP4 queries and keys, against decoding for an fp8 kernel, torch and DeepGEMM."""

from importlib import import_module

import torch
from torch import Tensor

from nightbench import Requires

from .._mqa import chunked, workload
from ._format import dequantise, has_wide_rows, quantise

_kernels = import_module("..", __package__)  # Its functions import Triton when they are first used.
_IN_FP8 = "emulated: decode, then an fp8 product"
_IN_BF16 = "emulated: decode, then a bf16 product"

# On these inputs every q . k fits the 14 bits that FP8 tensor cores keep, so only the fp32 sum over the heads
# rounds. The worst of 25 million logits is off by 2e-6.
bench = workload.benchmark("fp4_mqa_logits", error=1e-5, row_bytes=64, q_scale_bytes=4)


@bench.inputs
def inputs(s: int, n: int, h: int, d: int, split: str, device: str) -> tuple[Tensor, ...]:
    q, k = torch.randn(s, h, d, device=device), torch.randn(n, d, device=device)
    return *quantise(q), *quantise(k), *workload.weights_and_ranges(s, n, h, split, device)


@bench.reference
def reference(
    q: Tensor, q_scale: Tensor, k: Tensor, k_scale: Tensor, *others: Tensor, width: int | None
) -> Tensor:
    return chunked.exact_logits(dequantise(q, q_scale), dequantise(k, k_scale), *others, width=width)


def path(q: Tensor, q_scale: Tensor, k: Tensor, k_scale: Tensor, *_: Tensor) -> str:
    from ._kernel import has_fp8_on

    if not has_fp8_on(q.device):
        return _IN_BF16
    wide = has_wide_rows(q_scale) or has_wide_rows(k_scale)
    return f"{_IN_FP8}, or bf16 where rows are wide" if wide else _IN_FP8


@bench.candidate("triton", requires=Requires(module="triton", device="cuda", min_arch=80), path=path)
def ours(*arguments: Tensor, width: int | None, out: str) -> object:
    return _kernels.mqa_logits_fp4(*arguments, compressed_width=width, out_dtype=workload.OUT_DTYPES[out])


@bench.baseline(
    "torch",
    requires=Requires(device="cuda"),
    prepare=chunked.planned,
    note=chunked.NOTE,
    path=_IN_BF16,
)
def eager(
    q: Tensor,
    q_scale: Tensor,
    k: Tensor,
    k_scale: Tensor,
    weights: Tensor,
    starts: Tensor,
    chunks: list[chunked.Chunk],
    *,
    width: int | None,
    out: str,
) -> Tensor:
    q, k = dequantise(q, q_scale).bfloat16(), dequantise(k, k_scale).bfloat16()
    dense = chunked.dense_logits(q, k, weights, chunks)
    return chunked.laid_out(dense.to(workload.OUT_DTYPES[out]), starts, width)


def _as_fp8(q: Tensor, q_scale: Tensor, k: Tensor, k_scale: Tensor, weights: Tensor) -> tuple[Tensor, ...]:
    """The operands of an fp8 kernel. A query's factor is positive, so it can pass the relu to its weight."""
    from ._baseline import to_e4m3

    q8, scaled_weights = to_e4m3(q, q_scale, weights)
    return q8, *to_e4m3(k, k_scale), scaled_weights


@bench.baseline(
    "decode-triton",
    requires=Requires(module="triton", device="cuda", min_arch=89),
    note="a pass that decodes to e4m3, which is timed, and then mqa_logits_fp8",
    path=_IN_FP8,
)
def decode_triton(*arguments: Tensor, width: int | None, out: str) -> object:
    operands = (*_as_fp8(*arguments[:5]), *arguments[5:])
    return _kernels.mqa_logits_fp8(*operands, compressed_width=width, out_dtype=workload.OUT_DTYPES[out])


@bench.baseline(
    "decode-deepgemm",
    requires=Requires(module="deep_gemm", device="cuda", min_arch=90, max_arch=90),
    note=f"a pass that decodes to e4m3, which is timed, and then {workload.DEEPGEMM_NOTE}",
    path=_IN_FP8,
)
def decode_deepgemm(*arguments: Tensor, width: int | None, out: str) -> object:
    q, k, k_scale, weights = _as_fp8(*arguments[:5])
    return workload.deepgemm_logits((q, None), (k, k_scale), weights, *arguments[5:], width=width, out=out)


@bench.baseline(
    "deepgemm",
    requires=Requires(module="deep_gemm", device="cuda", min_arch=100, max_arch=109),
    note=workload.DEEPGEMM_NOTE,
    path="native",
)
def deepgemm(
    q: Tensor, q_scale: Tensor, k: Tensor, k_scale: Tensor, *others: Tensor, width: int | None, out: str
) -> object:
    # DeepGEMM takes packed codes as int8.
    q, k = q.view(torch.int8), k.view(torch.int8)
    return workload.deepgemm_logits((q, q_scale), (k, k_scale), *others, width=width, out=out)
