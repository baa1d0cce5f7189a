"""MQA logits from MXFP4, emulated exactly: in e5m2 where a row's exponents allow it, and else in bf16.

Every program reads the keys, so a first kernel decodes them once. Queries are decoded where they are used.
"""

from collections.abc import Callable
from functools import lru_cache
from math import ceil

import torch
import triton
import triton.language as tl

from .._gpu import describe
from .._launch import Launch
from .._mqa.launch import logits_launch
from .._mqa.mainloop import SIZES, first_query, head_rows, key_ranges, own_keys, write_logits
from .._mqa.problem import Problem, check_beside, checked_problem
from .._mqa.tiles import FIRST_FP8_ARCH, choose_tile, suits_gluon
from ._decode import GROUP, any_wide, any_wide_key, as_bf16, as_e5m2, e5m2_factors, load_words
from ._format import DEPTH

_NAME = "mqa_logits_fp4"


def mqa_logits_fp4(
    q: torch.Tensor,
    q_scale: torch.Tensor,
    k: torch.Tensor,
    k_scale: torch.Tensor,
    weights: torch.Tensor,
    starts: torch.Tensor,
    ends: torch.Tensor,
    *,
    compressed_width: int | None = None,
    fill: bool = False,
    out_dtype: torch.dtype = torch.float32,
) -> torch.Tensor:
    """`out[i, j] = sum over h of weights[i, h] * relu(q[i, h] . k[j])`, for MXFP4 rows of 128 elements.

    `q` [S, H, 64] and `k` [N, 64] are uint8, with element 2j in the low nibble of byte j. `q_scale` [S, H]
    and `k_scale` [N] are int32: byte b, from the lowest, is the ue8m0 scale of the 32 elements from 32b on.
    The other arguments and the result are those of `mqa_logits_fp8`.
    """
    problem = checked_problem(_NAME, torch.uint8, q, k, weights, starts, ends, compressed_width, out_dtype)
    if problem.depth != DEPTH // 2:
        raise ValueError(f"{_NAME}: rows must be 64 bytes, which hold 128 elements, not {problem.depth}")
    if q.storage_offset() % 4 or k.storage_offset() % 4:
        raise ValueError(f"{_NAME}: q and k must start on 4-byte boundaries")
    check_beside(_NAME, q, torch.int32, (problem.queries, problem.heads), q_scale=q_scale)
    check_beside(_NAME, q, torch.int32, (problem.keys,), k_scale=k_scale)
    run, out = _plan(problem), problem.output(fill)
    run(q, q_scale, k, k_scale, weights, starts, ends, out)
    return out


def has_fp8_on(device: torch.device) -> bool:
    return describe(_NAME, device).arch >= FIRST_FP8_ARCH


@lru_cache(maxsize=1024)
def _plan(problem: Problem) -> Callable[..., None]:
    gpu = describe(_NAME, problem.device)
    if problem.is_empty:
        return lambda *_: None
    n, groups, has_fp8 = problem.keys, ceil(problem.keys / GROUP.value), has_fp8_on(problem.device)
    decode = Launch(_decode_keys, problem.device, groups, n, num_warps=4)
    if suits_gluon(gpu, problem.heads, DEPTH):
        from ._hopper import plan_gluon

        multiply = plan_gluon(gpu, problem)
    else:
        multiply = logits_launch(_fp4_logits, gpu, choose_tile(gpu, problem.heads), problem)

    def run(
        q: torch.Tensor, q_scale: torch.Tensor, k: torch.Tensor, k_scale: torch.Tensor, *others: torch.Tensor
    ) -> None:
        k16 = k.new_empty((n, DEPTH), dtype=torch.bfloat16)
        k8 = k8_factors = wide = None
        if has_fp8:
            k8 = k.new_empty((n, DEPTH), dtype=torch.float8_e5m2)
            k8_factors = k.new_empty(n, dtype=torch.float32)
            wide = k.new_empty(groups, dtype=torch.int32)
        decode(k.view(torch.int32), k_scale, k16, k8, k8_factors, wide)
        multiply(q.view(torch.int32), q_scale, k16, k8, k8_factors, wide, *others)

    return run


@triton.jit(do_not_specialize=["n"])
def _decode_keys(
    k: tl.tensor,
    k_scale: tl.tensor,
    k16: tl.tensor,
    k8: "tl.tensor | None",
    k8_factors: "tl.tensor | None",
    wide: "tl.tensor | None",
    n: tl.tensor,
) -> None:
    """Write both forms, since which is needed depends on the queries too."""
    rows = tl.program_id(0).to(tl.int64) * GROUP + tl.arange(0, GROUP)
    word, present = tl.arange(0, 16), rows < n
    words, scales = load_words(k, rows, word, present), tl.load(k_scale + rows, present, other=0)
    places = rows[:, None] * 128 + tl.arange(0, 128)[None, :]
    tl.store(k16 + places, as_bf16(words, scales, word), present[:, None])
    if k8 is not None:
        tl.store(k8 + places, as_e5m2(words, scales, word), present[:, None])
        tl.store(k8_factors + rows, e5m2_factors(scales), present)
        tl.store(wide + tl.program_id(0), any_wide(scales))


@triton.jit(do_not_specialize=SIZES)
def _fp4_logits(
    q: tl.tensor,
    q_scale: tl.tensor,
    k16: tl.tensor,
    k8: "tl.tensor | None",
    k8_factors: "tl.tensor | None",
    wide: "tl.tensor | None",
    weights: tl.tensor,
    starts: tl.tensor,
    ends: tl.tensor,
    out: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    width: tl.tensor,
    compressed: tl.tensor,
    parts: tl.tensor,
    heads: tl.constexpr,
    KEYS: tl.constexpr,
    QUERIES: tl.constexpr,
    HEADS: tl.constexpr,
    RUN: tl.constexpr,
) -> None:
    first = first_query(parts, QUERIES)
    low, high, origin = key_ranges(starts, ends, first + tl.arange(0, QUERIES), m, n, width, compressed)
    rows, present = head_rows(tl.arange(0, QUERIES * HEADS), first, m, heads, QUERIES, RUN)
    word = tl.arange(0, 16)
    words, scales = load_words(q, rows, word, present), tl.load(q_scale + rows, present, other=0)
    factors = tl.load(weights + rows, present, other=0.0)
    begin, end = own_keys(low, high, parts, KEYS)
    out += origin
    if k8 is None or any_wide(scales) | any_wide_key(wide, begin, end, tl.arange(0, 256)):
        # Shared memory is set aside for the larger branch, so this one takes few keys in few stages.
        q16 = as_bf16(words, scales, word)
        write_logits(q16, factors, k16, None, out, low, high, begin, end, KEYS=64, RUN=RUN, STAGES=2)
    else:
        q8, scaled = as_e5m2(words, scales, word), factors * e5m2_factors(scales)
        write_logits(q8, scaled, k8, k8_factors, out, low, high, begin, end, KEYS, RUN)
