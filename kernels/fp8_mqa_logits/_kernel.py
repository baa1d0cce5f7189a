"""MQA logits from e4m3 queries and keys, on the FP8 tensor cores."""

from collections.abc import Callable
from functools import lru_cache

import torch
import triton
import triton.language as tl

from .._gpu import describe
from .._mqa.launch import logits_launch
from .._mqa.mainloop import SIZES, first_query, head_rows, key_ranges, own_keys, write_logits
from .._mqa.problem import Problem, check_beside, checked_problem
from .._mqa.tiles import FIRST_FP8_ARCH, choose_tile, suits_gluon

_NAME = "mqa_logits_fp8"


def mqa_logits_fp8(
    q: torch.Tensor,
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
    """`out[i, j] = k_scale[j] * sum over h of weights[i, h] * relu(q[i, h] . k[j])`, for j in row i's range.

    `q` [S, H, D] and `k` [N, D] are e4m3, `k_scale` [N] and `weights` [S, H] are fp32, and `starts` and
    `ends` [S] are int32. The range is `starts[i] <= j < ends[i]`, less any keys that do not exist.

    The result is [S, N]. With `compressed_width` it has that many columns, key j is in column
    `j - starts[i]`, and keys that do not fit are dropped. Outside the ranges it is left unwritten, or with
    `fill` is -inf.
    """
    problem = checked_problem(
        _NAME, torch.float8_e4m3fn, q, k, weights, starts, ends, compressed_width, out_dtype
    )
    if problem.depth not in (32, 64, 128):
        raise ValueError(f"{_NAME}: D must be 32, 64 or 128, not {problem.depth}")
    check_beside(_NAME, q, torch.float32, (problem.keys,), k_scale=k_scale)
    run, out = _plan(problem), problem.output(fill)
    run(q, k, k_scale, weights, starts, ends, out)
    return out


def code_path(q: torch.Tensor) -> str:
    return "gluon" if suits_gluon(describe(_NAME, q.device), *q.shape[1:]) else "portable"


@lru_cache(maxsize=1024)
def _plan(problem: Problem) -> Callable[..., None]:
    gpu = describe(_NAME, problem.device)
    if gpu.arch < FIRST_FP8_ARCH:
        raise ValueError(f"{_NAME} needs sm_89 or later for e4m3, but {problem.device} is sm_{gpu.arch}")
    if problem.is_empty:
        return lambda *_: None
    if suits_gluon(gpu, problem.heads, problem.depth):
        from ._hopper import plan_gluon

        return plan_gluon(gpu, problem)
    return logits_launch(_fp8_logits, gpu, choose_tile(gpu, problem.heads), problem, problem.depth)


@triton.jit(do_not_specialize=SIZES)
def _fp8_logits(
    q: tl.tensor,
    k: tl.tensor,
    k_scale: tl.tensor,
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
    DEPTH: tl.constexpr,
) -> None:
    first = first_query(parts, QUERIES)
    low, high, origin = key_ranges(starts, ends, first + tl.arange(0, QUERIES), m, n, width, compressed)
    rows, present = head_rows(tl.arange(0, QUERIES * HEADS), first, m, heads, QUERIES, RUN)
    values = tl.load(q + rows[:, None] * DEPTH + tl.arange(0, DEPTH)[None, :], present[:, None], other=0.0)
    factors = tl.load(weights + rows, present, other=0.0)
    begin, end = own_keys(low, high, parts, KEYS)
    write_logits(values, factors, k, k_scale, out + origin, low, high, begin, end, KEYS, RUN)
