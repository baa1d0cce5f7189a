"""The launches for one shape, which caches of nearly the same length share."""

from collections.abc import Callable
from functools import lru_cache

import torch
from triton.tools.tensor_descriptor import TensorDescriptor

from .._gemm.operands import Descriptor
from .._gemm.tiles import choose_programs
from .._gpu import Gpu
from .._launch import Launch
from ._device import attend, attend_packed
from ._schedule import (
    Problem,
    Schedule,
    count_lots,
    count_section,
    count_split_tiles,
    is_straddling,
    round_keys,
)
from ._splits import plan_splits
from ._tiles import choose_section, has_tma

ALIGNMENT = 8  # 16 bytes of 16-bit elements


def plan_schedule(
    gpu: Gpu, device: torch.device, dtype: torch.dtype, problem: Problem, schedule: Schedule
) -> Callable[..., torch.Tensor]:
    """A function of q, k, v and the scale, which gives exponents of 2."""
    return _shared_plan(gpu, device, dtype, round_keys(problem), schedule, is_straddling(problem, schedule))


@lru_cache(maxsize=64)  # Few, since a growing cache leaves each one full of stale descriptors.
def _shared_plan(
    gpu: Gpu, device: torch.device, dtype: torch.dtype, problem: Problem, schedule: Schedule, straddles: bool
) -> Callable[..., torch.Tensor]:
    """The problem's keys are rounded, so the kernels are given their true number at each call.

    `dtype` is only a key of the cache: a `Launch` serves one dtype.
    """
    if schedule.tile.in_gluon:
        attend = _plan_gluon(gpu, device, problem, schedule, straddles)
    else:
        attend = (_plan_packed if schedule.tile.packed else _plan_portable)(gpu, device, problem, schedule)
    shape = (problem.batches, problem.queries, problem.kv_heads * problem.group, problem.head_dim)
    placed = count_split_tiles(problem, schedule) * schedule.tile.rows if schedule.unsplit else None
    return plan_splits(device, shape, problem.width, schedule.splits, placed, attend)


def _plan_portable(gpu: Gpu, device: torch.device, problem: Problem, schedule: Schedule) -> Launch:
    (batches, queries, keys, kv_heads, group, head_dim, causal), tile = problem, schedule.tile
    section = min(choose_section(keys, head_dim, group), batches * kv_heads * group)

    def wrap(*operands: torch.Tensor) -> tuple[object, ...]:
        q, k, v, out, *_, scale, true_keys = operands
        tiled = ((q, tile.rows), (k, tile.keys), (v, tile.keys), (out, tile.rows))
        return *(_portable(gpu, x, rows, problem.width) for x, rows in tiled), scale, true_keys

    return Launch(
        attend,
        device,
        count_lots(problem, schedule),
        *(batches, queries, kv_heads * group, group, section),
        *(head_dim, tile.rows, tile.keys, problem.width, causal, has_tma(gpu)),
        wrap=wrap,
        num_warps=tile.warps,
        num_stages=tile.stages,
    )


def _plan_packed(gpu: Gpu, device: torch.device, problem: Problem, schedule: Schedule) -> Launch:
    tile = schedule.tile

    def wrap(*operands: torch.Tensor) -> tuple[object, ...]:
        q, k, v, out, results, logarithms, _, scale, keys = operands
        cache = (_portable(gpu, x, tile.keys, problem.width) for x in (k, v))
        return q.contiguous(), *cache, results if schedule.splits > 1 else out, logarithms, scale, keys

    return Launch(
        attend_packed,
        device,
        count_lots(problem, schedule),
        *(problem.batches, problem.queries, problem.kv_heads, problem.group, schedule.splits),
        *(problem.head_dim, tile.rows, tile.keys, problem.width, problem.causal, has_tma(gpu)),
        wrap=wrap,
        num_warps=tile.warps,
        num_stages=tile.stages,
    )


def _plan_gluon(
    gpu: Gpu, device: torch.device, problem: Problem, schedule: Schedule, straddles: bool
) -> Launch:
    from .._hopper.any_width import copying
    from .._hopper.operands import swizzled
    from . import _hopper

    (tile, splits, pack, in_pairs, _, unsplit), width = schedule, problem.width

    def wrap(
        q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, out: torch.Tensor, *others: object
    ) -> tuple[object, ...]:
        return (
            swizzled(_by_group(q, problem)),
            *(swizzled(_by_head(x, tile.keys, width)) for x in (k, v)),
            swizzled(_by_group(out, problem)),
            *others,
        )

    lots, rows = count_lots(problem, schedule), (64 // pack, pack)
    # Lots of one cost need no more programs than make the waves even.
    even = (in_pairs or not problem.causal) and not unsplit
    return Launch(
        _hopper.attend,
        device,
        choose_programs(gpu, lots) if even else min(lots, gpu.multiprocessors),
        *(problem.batches, problem.queries, problem.kv_heads, problem.group, splits, unsplit),
        count_section(problem, schedule) if schedule.sections > 1 else None,
        *(problem.head_dim if splits > 1 else None, tile.rows // 64, pack),
        *(problem.causal, in_pairs, straddles, tile.stages),
        wrap=wrap,
        amend=copying(rows, (), (), rows),
        num_warps=tile.warps,
    )


def _portable(gpu: Gpu, x: torch.Tensor, rows: int, width: int) -> TensorDescriptor | torch.Tensor:
    return _by_head(x, rows, width) if has_tma(gpu) else x.contiguous()


def _by_head(x: torch.Tensor, rows: int, width: int) -> TensorDescriptor:
    """`x` as [B, H, S, D]."""
    x = _aligned(x)
    (batches, length, heads, head_dim), (per_batch, per_row, per_head, _) = x.shape, x.stride()
    return Descriptor(
        x, [batches, heads, length, head_dim], [per_batch, per_head, per_row, 1], [1, 1, rows, width]
    )


def _by_group(x: torch.Tensor, problem: Problem) -> TensorDescriptor:
    """`x` as [B, G, S, H / G, D], in blocks of 64 rows, which are shared out among heads after compiling."""
    x = _aligned(x)
    per_batch, per_row, per_head, _ = x.stride()
    return Descriptor(
        x,
        [problem.batches, problem.kv_heads, problem.queries, problem.group, problem.head_dim],
        [per_batch, per_head * problem.group, per_row, per_head, 1],
        [1, 1, 64, 1, problem.width],
    )


def _aligned(x: torch.Tensor) -> torch.Tensor:
    """`x`, or a copy where TMA cannot follow its strides."""
    if x.data_ptr() % 16 or any(stride % ALIGNMENT or not stride for stride in x.stride()[:3]):
        return x.clone(memory_format=torch.contiguous_format)
    return x
