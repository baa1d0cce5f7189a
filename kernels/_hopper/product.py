"""A B^T in 16 bits on Hopper, in Gluon: a warp loads, and one or two warp groups multiply 64 rows each.

A tile may have any width that is a multiple of 8.
"""

from collections.abc import Callable

import torch
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import fence_async_shared, tma

from .._gemm.jobs import Jobs, count_jobs
from .._gemm.schedule import Schedule
from .._gemm.tiles import choose_lag, choose_staging
from .._launch import Launch
from .alternation import await_turn, pass_turn
from .any_width import PIECE, await_pieces, copying, in_pieces, part_width, start_pieces, zero_pieces
from .layers import locate_tile, make_layers, request_layers, shape_of
from .operands import in_strips
from .pace import keep_pace, with_counter
from .renamed import barrier
from .ring import Ring, make_ring, receive, release
from .strips import Output, make_output, store_pieces, store_split, warm_up
from .sums import pinned


def plan_gluon(device: torch.device, schedule: Schedule) -> Callable[..., None]:
    tile = schedule.tile

    def wrap(
        counter: object,
        out: torch.Tensor,
        sums: object,
        a: torch.Tensor,
        b: torch.Tensor,
        alpha: object = None,
    ) -> tuple[object, ...]:
        left, right = (b, a) if tile.swapped else (a, b)
        return in_pieces(left), in_pieces(right), in_strips(out, tile), sums, alpha, counter

    launch = Launch(
        multiply,
        device,
        schedule.programs,
        *(*schedule.jobs, schedule.inverse),
        *(tile.height, tile.width, tile.k // 64, tile.stages, tile.swapped),
        *(choose_staging(tile), choose_lag(tile)),
        wrap=wrap,
        amend=copying(tile.height, part_width(tile.width)),
    )
    return with_counter(device, schedule, launch)


@gluon.jit(do_not_specialize=[*Jobs._fields, "inverse"])
def multiply(
    left: tma.tensor_descriptor,
    right: tma.tensor_descriptor,
    out: tma.tensor_descriptor,
    sums: gl.tensor | None,
    alpha: gl.tensor | None,
    counter: gl.tensor | None,
    m: gl.tensor,
    n: gl.tensor,
    down: gl.tensor,
    across: gl.tensor,
    band: gl.tensor,
    steps: gl.tensor,
    whole: gl.tensor,
    splits: gl.tensor,
    inverse: gl.tensor | None,
    HEIGHT: gl.constexpr,
    WIDTH: gl.constexpr,
    LAYERS: gl.constexpr,
    STAGES: gl.constexpr,
    SWAPPED: gl.constexpr,
    STAGING: gl.constexpr,
    LAG: gl.constexpr,
) -> None:
    SHAPE: gl.constexpr = shape_of(HEIGHT, WIDTH, LAYERS, SWAPPED, sums is not None)
    DTYPE: gl.constexpr = left.dtype
    ring, pieces = make_ring(STAGES, READERS=HEIGHT // 64), make_layers(left, STAGES, SHAPE)
    fence_async_shared()

    # Handing out roles takes most of a microsecond, so the first loads go before it.
    jobs = Jobs(m, n, down, across, band, steps, whole, splits)
    job = locate_tile(gl.program_id(0), jobs, SHAPE, inverse)
    early = gl.minimum(job.steps, STAGES)
    for step in range(early):
        request_layers(left, right, ring, pieces, job, step, step, SHAPE)
    if HEIGHT == 64:
        gl.warp_specialize(
            [
                (_compute, (ring, jobs, make_output(out, STAGING), sums, alpha, DTYPE, SHAPE, LAG, 0)),
                (_load, (left, right, ring, pieces, jobs, early, counter, SHAPE)),
            ],
            worker_num_warps=[1],
            worker_num_regs=[40],
        )
    else:
        gl.warp_specialize(
            [
                (_compute, (ring, jobs, make_output(out, STAGING), sums, alpha, DTYPE, SHAPE, LAG, 0)),
                (_compute, (ring, jobs, make_output(out, STAGING), sums, alpha, DTYPE, SHAPE, LAG, 1)),
                (_load, (left, right, ring, pieces, jobs, early, counter, SHAPE)),
            ],
            worker_num_warps=[4, 1],
            worker_num_regs=[232, 40],
        )


@gluon.jit
def _load(
    left: tma.tensor_descriptor,
    right: tma.tensor_descriptor,
    ring: Ring,
    pieces: gl.shared_memory_descriptor,
    jobs: Jobs,
    early: gl.tensor,
    counter: gl.tensor | None,
    SHAPE: gl.constexpr,
) -> None:
    turn = 0
    for number in range(gl.program_id(0), count_jobs(jobs), gl.num_programs(0)):
        job = locate_tile(number, jobs, SHAPE)
        keep_pace(counter, number, jobs)
        for step in range(gl.maximum(early - turn, 0), job.steps):
            request_layers(left, right, ring, pieces, job, step, turn + step, SHAPE)
        turn += job.steps


@gluon.jit
def _compute(
    ring: Ring,
    jobs: Jobs,
    out: Output,
    sums: gl.tensor | None,
    alpha: gl.tensor | None,
    DTYPE: gl.constexpr,
    SHAPE: gl.constexpr,
    LAG: gl.constexpr,
    GROUP: gl.constexpr,
) -> None:
    factor = 1.0 if alpha is None else gl.load(alpha)
    totals, turn, stored = zero_pieces(SHAPE.width), 0, 0
    warm_up(out)
    for number in range(gl.program_id(0), count_jobs(jobs), gl.num_programs(0)):
        job = locate_tile(number, jobs, SHAPE)
        row, column = pinned(job.row + 64 * GROUP), pinned(job.first_column)
        totals = _product(totals, ring, turn, job.steps, DTYPE, SHAPE, LAG, GROUP)
        totals = [piece * factor for piece in totals]
        if SHAPE.split and number >= jobs.whole:
            store_split(totals, sums, number - jobs.whole, SHAPE.height, SHAPE.swapped, GROUP)
        else:
            stored = store_pieces(totals, out, stored, row, column, SHAPE.swapped)
        turn += job.steps
    tma.store_wait(0)


@gluon.jit
def _product(
    totals: gl.tuple,
    ring: Ring,
    turn: gl.tensor,
    steps: gl.tensor,
    DTYPE: gl.constexpr,
    SHAPE: gl.constexpr,
    LAG: gl.constexpr,
    GROUP: gl.constexpr,
) -> tuple[gl.tensor, ...]:
    """A tile, in the registers of the last. A step is always in flight, so its stage is released late.

    The second group lets the first finish before it takes its last `LAG` steps. Each then stores its rows
    while the other has the tensor cores.
    """
    last, lags = 0, steps > ring.filled.shape[0]  # Else the first could pass two turns before one is taken.
    for step in range(gl.maximum(steps, 1)):  # ptxas serialises wgmma in a loop that might be skipped.
        if (GROUP == 1 and LAG > 0) and lags & (step == steps - LAG):
            await_turn(GROUP)
        stage = receive(ring.filled, turn + step)
        first = stage * SHAPE.layers * SHAPE.pitch
        left, right = first + 64 * GROUP // PIECE, first + SHAPE.height // PIECE
        totals = await_pieces(
            start_pieces(totals, left, right, step > 0, DTYPE, SHAPE.layers, SHAPE.pitch), 1
        )
        barrier()  # Triton cannot see that the group's other warps were reading.
        release(ring, last, step > 0)
        last = stage
    if (GROUP == 0 and LAG > 0) and lags:
        pass_turn(GROUP)
    totals = await_pieces(totals, 0)
    barrier()
    release(ring, last)
    return totals  # type: ignore[no-any-return]
