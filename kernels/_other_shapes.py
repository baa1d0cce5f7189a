"""The GEMM families and attention on more shapes than the listed ones: ragged, skinny and batched."""

from collections.abc import Callable
from typing import Any

from nightbench import Benchmark

from .flash_attention4 import bench as attention
from .fp8_blockwise_gemm import bench as fp8
from .fp16_bf16_gemm import bench as halves
from .nvfp4_gemm import bench as nvfp4

# M, N and K: layers of language models, from decoding a few tokens to training, and ragged batches.
_ANY_SIDES = (
    *((16, 4096, 4096), (64, 14336, 4096), (128, 4096, 14336), (512, 6144, 4096), (1000, 3000, 5000)),
    *((2048, 11008, 4096), (3333, 5120, 1280), (4096, 4096, 11008), (8192, 50257, 768), (16384, 1024, 8192)),
)
# cuBLAS takes blockwise scales only where M is a multiple of 4, N of 16 and K of 512.
_WHOLE_BLOCKS = (
    *((16, 7168, 2048), (64, 4096, 7168), (128, 24576, 1536), (256, 7168, 16384), (1000, 3072, 5120)),
    *((2048, 14336, 4096), (3332, 1552, 3584), (4096, 4096, 14336), (8192, 1280, 8192), (16384, 5120, 2560)),
)
_SEQUENCES = (
    {"dtype": "bf16", "batch": 4, "s": 2048, "heads": 32, "kv_heads": 8, "head_dim": 128},
    {"dtype": "fp16", "batch": 8, "s": 1024, "heads": 16, "kv_heads": 16, "head_dim": 64},
    {"dtype": "fp16", "batch": 1, "s": 3000, "heads": 40, "kv_heads": 8, "head_dim": 128},
    {"dtype": "bf16", "batch": 2, "s": 1537, "heads": 12, "kv_heads": 12, "head_dim": 64},
    {"dtype": "bf16", "batch": 16, "s": 333, "heads": 28, "kv_heads": 4, "head_dim": 128},
)


def _again(family: Benchmark, configs: list[dict[str, Any]], label: str | Callable[..., str]) -> Benchmark:
    known = family.definition
    bench = Benchmark(f"{family.name}_other", configs, label, rtol=known.rtol, atol=known.atol)
    bench.definition.hooks, bench.definition.implementations = known.hooks, known.implementations
    return bench


def _products(sides: tuple[tuple[int, int, int], ...], **others: str) -> list[dict[str, Any]]:
    return [{**others, "m": m, "n": n, "k": k} for m, n, k in sides]


_again(halves.bench, _products(_ANY_SIDES, dtype="bf16"), "{dtype}_{m}x{n}x{k}")
_again(fp8.bench, _products(_WHOLE_BLOCKS), "{m}x{n}x{k}")
_again(nvfp4.bench, _products(_WHOLE_BLOCKS), "{m}x{n}x{k}")
_again(
    attention.bench,
    [{**sequences, "causal": causal} for sequences in _SEQUENCES for causal in (False, True)],
    lambda dtype, batch, s, heads, kv_heads, head_dim, causal: (
        f"{dtype}_b{batch}_s{s}_h{heads}kv{kv_heads}_d{head_dim}{'_causal' if causal else ''}"
    ),
)
