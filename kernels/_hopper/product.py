"""A B^T in 16 bits on Hopper, in Gluon: a warp loads, and one or two warp groups multiply 64 rows each."""

from typing import NamedTuple

import torch
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import (
    fence_async_shared,
    tma,
    warpgroup_mma,
    warpgroup_mma_init,
    warpgroup_mma_wait,
)

from .._gemm.jobs import Job, Jobs, count_jobs, locate
from .._gemm.schedule import Schedule
from .._launch import Launch
from .operands import in_parts, in_strips, in_tiles
from .renamed import tma_load
from .ring import Ring, claim, make_blocks, make_ring, receive, release
from .strips import Output, make_output, store_split, store_strips, warm_up
from .sums import pinned, zero_sums


def plan_gluon(device: torch.device, schedule: Schedule) -> Launch:
    tile = schedule.tile

    def wrap(
        out: torch.Tensor, sums: object, a: torch.Tensor, b: torch.Tensor, alpha: object = None
    ) -> tuple[object, ...]:
        left, right = (b, a) if tile.swapped else (a, b)
        return in_tiles(left, tile.height, tile.k), *in_parts(right, tile), in_strips(out, tile), sums, alpha

    settings = (*schedule.jobs, tile.stages, tile.swapped)
    return Launch(multiply, device, schedule.programs, *settings, wrap=wrap, num_warps=tile.warps)


class _Stages(NamedTuple):
    ring: Ring
    left: gl.shared_memory_descriptor
    parts: gl.tuple  # of the right operand


@gluon.jit(do_not_specialize=Jobs._fields)
def multiply(
    left: tma.tensor_descriptor,
    first: tma.tensor_descriptor,
    second: tma.tensor_descriptor | None,
    out: tma.tensor_descriptor,
    sums: gl.tensor | None,
    alpha: gl.tensor | None,
    m: gl.tensor,
    n: gl.tensor,
    down: gl.tensor,
    across: gl.tensor,
    band: gl.tensor,
    steps: gl.tensor,
    whole: gl.tensor,
    splits: gl.tensor,
    STAGES: gl.constexpr,
    SWAPPED: gl.constexpr,
) -> None:
    """`first` and `second` both describe the right operand, in blocks as high as a tile's parts are wide."""
    GROUPS: gl.constexpr = left.block_shape[0] // 64
    SPLIT: gl.constexpr = sums is not None
    if second is None:
        operands, parts = (left, first), (make_blocks(first, STAGES),)
    else:
        operands, parts = (left, first, second), (make_blocks(first, STAGES), make_blocks(second, STAGES))  # type: ignore[assignment]
    stages = _Stages(make_ring(STAGES, READERS=GROUPS), make_blocks(left, STAGES), parts)
    fence_async_shared()

    # Handing out roles takes most of a microsecond, so the first loads go before it.
    jobs = Jobs(m, n, down, across, band, steps, whole, splits)
    job = _locate(gl.program_id(0), jobs, stages, SWAPPED, SPLIT)
    early = gl.minimum(job.steps, STAGES)
    for step in range(early):
        _request(operands, stages, job, step, step)
    if GROUPS == 1:
        gl.warp_specialize(
            [
                (_compute, (stages, jobs, make_output(out), sums, alpha, SWAPPED, 0)),
                (_load, (operands, stages, jobs, early, SWAPPED, SPLIT)),
            ],
            worker_num_warps=[1],
            worker_num_regs=[40],
        )
    else:
        STAGING: gl.constexpr = 8192 if first.block_shape[0] == 256 and second is not None else 16384
        gl.warp_specialize(
            [
                (_compute, (stages, jobs, make_output(out, STAGING), sums, alpha, SWAPPED, 0)),
                (_compute, (stages, jobs, make_output(out, STAGING), sums, alpha, SWAPPED, 1)),
                (_load, (operands, stages, jobs, early, SWAPPED, SPLIT)),
            ],
            worker_num_warps=[4, 1],
            worker_num_regs=[232, 40],
        )


@gluon.jit
def _locate(
    number: gl.tensor, jobs: Jobs, stages: _Stages, SWAPPED: gl.constexpr, SPLIT: gl.constexpr
) -> Job:
    SECOND: gl.constexpr = stages.parts[1].shape[1] if len(stages.parts) > 1 else 0
    return locate(number, jobs, stages.left.shape[1], stages.parts[0].shape[1], SECOND, SWAPPED, SPLIT)  # type: ignore[no-any-return]


@gluon.jit
def _load(
    operands: gl.tuple,
    stages: _Stages,
    jobs: Jobs,
    early: gl.tensor,
    SWAPPED: gl.constexpr,
    SPLIT: gl.constexpr,
) -> None:
    turn = 0
    for number in range(gl.program_id(0), count_jobs(jobs), gl.num_programs(0)):
        job = _locate(number, jobs, stages, SWAPPED, SPLIT)
        for step in range(gl.maximum(early - turn, 0), job.steps):
            _request(operands, stages, job, step, turn + step)
        turn += job.steps


@gluon.jit
def _request(operands: gl.tuple, stages: _Stages, job: Job, step: gl.tensor, turn: gl.tensor) -> None:
    SECOND_BYTES: gl.constexpr = operands[2].block_type.nbytes if len(operands) > 2 else 0
    BYTES: gl.constexpr = operands[0].block_type.nbytes + operands[1].block_type.nbytes + SECOND_BYTES
    depth = (job.begin + step) * stages.left.shape[2]
    stage, filled = claim(stages.ring, turn, BYTES)
    tma_load(operands[0], [job.row, depth], filled, stages.left.index(stage))
    tma_load(operands[1], [job.first_column, depth], filled, stages.parts[0].index(stage))
    if len(operands) > 2:
        tma_load(operands[2], [job.second_column, depth], filled, stages.parts[1].index(stage))


@gluon.jit
def _compute(
    stages: _Stages,
    jobs: Jobs,
    out: Output,
    sums: gl.tensor | None,
    alpha: gl.tensor | None,
    SWAPPED: gl.constexpr,
    GROUP: gl.constexpr,
) -> None:
    factor = 1.0 if alpha is None else gl.load(alpha)
    turn, stored = 0, 0
    warm_up(out)
    for number in range(gl.program_id(0), count_jobs(jobs), gl.num_programs(0)):
        job = _locate(number, jobs, stages, SWAPPED, sums is not None)
        row, columns = pinned(job.row + 64 * GROUP), (pinned(job.first_column), pinned(job.second_column))
        totals = _product(stages, turn, job.steps, factor, GROUP)
        if sums is not None and number >= jobs.whole:
            store_split(totals, sums, number - jobs.whole, stages.left.shape[1], SWAPPED, GROUP)
        else:
            for part in gl.static_range(len(totals)):
                stored = store_strips(totals[part], out, stored, row, columns[part], SWAPPED)
        turn += job.steps
    tma.store_wait(0)


@gluon.jit
def _product(
    stages: _Stages, turn: gl.tensor, steps: gl.tensor, factor: gl.tensor, GROUP: gl.constexpr
) -> tuple[gl.tensor, ...]:
    """The sums of each part, times `factor`. A step is always in flight, so its stage is released late."""
    PARTS: gl.constexpr = len(stages.parts)
    totals = ()  # type: tuple[gl.tensor, ...]
    for part in gl.static_range(PARTS):
        totals += (warpgroup_mma_init(zero_sums(stages.parts[part].shape[1], 16)),)
    last = 0
    for step in range(gl.maximum(steps, 1)):  # ptxas serialises wgmma in a loop that might be skipped.
        stage = receive(stages.ring.filled, turn + step)
        left = stages.left.index(stage).slice(64 * GROUP, 64)
        adding = ()  # type: tuple[gl.tensor, ...]
        for part in gl.static_range(PARTS):
            right = stages.parts[part].index(stage).permute((1, 0))
            adding += (warpgroup_mma(left, right, totals[part], use_acc=step > 0, is_async=True),)
        totals = ()
        for part in gl.static_range(PARTS):
            totals += (warpgroup_mma_init(warpgroup_mma_wait(PARTS, deps=[adding[part]])),)
        release(stages.ring, last, step > 0)
        last = stage
    finished = ()  # type: tuple[gl.tensor, ...]
    for part in gl.static_range(PARTS):
        finished += (warpgroup_mma_wait(0, deps=[totals[part]]) * factor,)
    release(stages.ring, last)
    return finished
