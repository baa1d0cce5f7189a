"""Attention on Hopper, in Gluon: a warp loads, and two or three warp groups take turns on the tensor cores.

A program is persistent. Each group has 64 rows of a tile: consecutive queries, each in `PACK` heads.
Keys are walked from the last block to the first, so that the masked steps come first.
"""

from typing import NamedTuple

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import (
    fence_async_shared,
    tma,
    warpgroup_mma,
    warpgroup_mma_wait,
)

from .._hopper.alternation import await_turn, begin_turns, end_turns, pass_turn
from .._hopper.renamed import tma_load, tma_store
from .._hopper.ring import Ring, claim, make_blocks, make_ring, matrix_in, receive, release
from .._hopper.sums import per_row, pinned, start_product, sums_layout, zero_sums
from ._jobs import BLOCK, Job, Sizes, count_own_jobs, count_split_tiles, form_of, own_job
from ._softmax import decayed, first_weights, keep_first, next_weights
from ._splits import reciprocal


class _Queue(NamedTuple):
    ring: Ring
    blocks: gl.shared_memory_descriptor


class _Queues(NamedTuple):
    q: _Queue
    kv: _Queue


class _Outs(NamedTuple):
    whole: tma.tensor_descriptor
    results: gl.tensor | None  # of the tiles whose keys are split
    logarithms: gl.tensor | None
    places: gl.tensor | None  # where other tiles are not split


@gluon.jit(do_not_specialize=Sizes._fields)
def attend(
    q: tma.tensor_descriptor,
    k: tma.tensor_descriptor,
    v: tma.tensor_descriptor,
    out: tma.tensor_descriptor,
    results: gl.tensor | None,
    logarithms: gl.tensor | None,
    places: gl.tensor | None,
    scale: gl.tensor,
    keys: gl.tensor,
    batches: gl.tensor,
    queries: gl.tensor,
    kv_heads: gl.tensor,
    group: gl.tensor,
    splits: gl.tensor,
    unsplit: gl.tensor,
    section: gl.tensor | None,
    HEAD_DIM: gl.constexpr,
    GROUPS: gl.constexpr,
    PACK: gl.constexpr,
    CAUSAL: gl.constexpr,
    IN_PAIRS: gl.constexpr,
    STRADDLES: gl.constexpr,
    STAGES: gl.constexpr,
) -> None:
    """`scale` gives exponents of 2. Tiles whose keys are split go to `results`, in rows of `HEAD_DIM`."""
    FORM: gl.constexpr = form_of(GROUPS, PACK, CAUSAL, IN_PAIRS, STRADDLES, logarithms is not None)
    Q_STAGES: gl.constexpr = 1 if GROUPS == 2 else 2
    sizes = Sizes(batches, queries, keys, kv_heads, group, splits, unsplit, section)
    queues = _Queues(
        _Queue(make_ring(Q_STAGES, READERS=GROUPS), make_blocks(q, Q_STAGES * GROUPS)),
        _Queue(make_ring(STAGES, READERS=GROUPS), make_blocks(k, STAGES)),
    )
    if 64 % PACK:  # TMA never writes the idle rows, and large scores there would cost time.
        for place in gl.static_range(Q_STAGES * GROUPS):
            matrix_in(queues.q.blocks, place).store(zero_sums(q.block_shape[4], 16).to(q.dtype))
    outs = _Outs(out, results, logarithms, places)
    stagings = ()  # type: tuple[gl.shared_memory_descriptor, ...]
    for _ in gl.static_range(GROUPS):
        # Where every tile is split, nothing is staged, and the memory is better left to L1.
        stagings += (queues.q.blocks if FORM.split and places is None else make_blocks(out, 1),)
    fence_async_shared()

    # Handing out roles takes most of a microsecond, so the first loads go before it. No first job is empty.
    _request_first(q, k, queues, 0, 0, own_job(0, sizes, FORM), FORM)
    if GROUPS == 2:
        gl.warp_specialize(
            [
                (_compute, (queues, outs, stagings[0], scale, sizes, HEAD_DIM, FORM, 0)),
                (_compute, (queues, outs, stagings[1], scale, sizes, HEAD_DIM, FORM, 1)),
                (_load, (q, k, v, queues, sizes, FORM)),
            ],
            worker_num_warps=[4, 1],
            worker_num_regs=[240, 24],
        )
    else:
        gl.warp_specialize(
            [
                (_compute, (queues, outs, stagings[0], scale, sizes, HEAD_DIM, FORM, 0)),
                (_compute, (queues, outs, stagings[1], scale, sizes, HEAD_DIM, FORM, 1)),
                (_compute, (queues, outs, stagings[2], scale, sizes, HEAD_DIM, FORM, 2)),
                (_load, (q, k, v, queues, sizes, FORM)),
            ],
            worker_num_warps=[4, 4, 1],
            worker_num_regs=[160, 160, 32],
        )


@gluon.jit
def _load(
    q: tma.tensor_descriptor,
    k: tma.tensor_descriptor,
    v: tma.tensor_descriptor,
    queues: _Queues,
    sizes: Sizes,
    FORM: gl.constexpr,
) -> None:
    """Keys and values share a queue, in the order of their use: the values are a step behind."""
    q_turn, turn = 0, 0
    for number in range(count_own_jobs(sizes, FORM)):
        job = own_job(number, sizes, FORM)
        if job.steps > 0:
            if number > 0:
                _request_first(q, k, queues, q_turn, turn, job, FORM)
            for step in range(1, job.steps):
                _request(
                    k, queues.kv, turn + 2 * step - 1, (job.batch, job.kv_head, job.last - step * BLOCK, 0)
                )
                _request(
                    v, queues.kv, turn + 2 * step, (job.batch, job.kv_head, job.last - (step - 1) * BLOCK, 0)
                )
            q_turn, turn = q_turn + 1, turn + 2 * job.steps
            _request(v, queues.kv, turn - 1, (job.batch, job.kv_head, job.last - (job.steps - 1) * BLOCK, 0))


@gluon.jit
def _request_first(
    q: tma.tensor_descriptor,
    k: tma.tensor_descriptor,
    queues: _Queues,
    q_turn: gl.tensor,
    turn: gl.tensor,
    job: Job,
    FORM: gl.constexpr,
) -> None:
    BYTES: gl.constexpr = FORM.groups * FORM.height * FORM.pack * q.block_type.nbytes // 64
    stage, filled = claim(queues.q.ring, q_turn, BYTES)
    for place in gl.static_range(FORM.groups):
        corner = (job.batch, job.kv_head, job.top + place * FORM.height, job.head, 0)
        tma_load(q, corner, filled, queues.q.blocks.index(stage * FORM.groups + place))
    _request(k, queues.kv, turn, (job.batch, job.kv_head, job.last, 0))


@gluon.jit
def _request(x: tma.tensor_descriptor, queue: _Queue, turn: gl.tensor, corner: gl.tuple) -> None:
    stage, filled = claim(queue.ring, turn, x.block_type.nbytes)
    tma_load(x, corner, filled, queue.blocks.index(stage))


@gluon.jit
def _compute(
    queues: _Queues,
    outs: _Outs,
    staging: gl.shared_memory_descriptor,
    scale: gl.tensor,
    sizes: Sizes,
    HEAD_DIM: gl.constexpr,
    FORM: gl.constexpr,
    GROUP: gl.constexpr,
) -> None:
    q_queue, kv_queue = queues
    q_turn, turn = 0, 0
    begin_turns(GROUP, FORM.groups)
    for number in range(count_own_jobs(sizes, FORM)):
        job = own_job(number, sizes, FORM)
        if job.steps > 0:
            stage = receive(q_queue.ring.filled, q_turn)
            query = matrix_in(q_queue.blocks, stage * FORM.groups + GROUP)
            if FORM.groups == 2:  # Three groups have no registers for the queries.
                query = query.load(gl.DotOperandLayout(0, sums_layout(BLOCK, 16), 2))
                release(q_queue.ring, stage)
                # Times 1. Straight from a load, ptxas 13 keeps it where wgmma cannot read, and copies it
                # in every turn.
                query *= (scale > 0).to(query.dtype)
            top = job.top + GROUP * FORM.height
            seen = sizes.keys - job.last + (top + 1 - sizes.queries if FORM.causal else 0)
            result, logarithm = _attend_to_keys(query, kv_queue, turn, job.steps, seen, scale, FORM, GROUP)
            if FORM.groups > 2:
                release(q_queue.ring, stage)
            if FORM.split and (outs.places is None or job.split_tile >= 0):
                _store_split(result, logarithm, outs, job, sizes, HEAD_DIM, FORM, GROUP)
            else:
                tma.store_wait(0)
                matrix_in(staging, 0).store(result.to(query.dtype))
                fence_async_shared()
                tma_store(outs.whole, [job.batch, job.kv_head, top, job.head, 0], staging.index(0))
            q_turn, turn = q_turn + 1, turn + 2 * job.steps
    end_turns(GROUP)
    tma.store_wait(0)


@gluon.jit
def _store_split(
    result: gl.tensor,
    logarithm: gl.tensor,
    outs: _Outs,
    job: Job,
    sizes: Sizes,
    HEAD_DIM: gl.constexpr,
    FORM: gl.constexpr,
    GROUP: gl.constexpr,
) -> None:
    ROWS: gl.constexpr = FORM.groups * 64
    # Unless it is pinned, all that follows from a row is computed before the first job, and then spills.
    row = pinned(gl.arange(0, 64, gl.SliceLayout(1, result.type.layout)))
    column = gl.arange(0, result.shape[1], gl.SliceLayout(0, result.type.layout))[None, :]
    query, head = job.top + GROUP * FORM.height + row // FORM.pack, job.head + row % FORM.pack
    place = ((job.batch * sizes.queries + query) * sizes.kv_heads + job.kv_head) * sizes.group + head
    present = (row < FORM.height * FORM.pack) & (query < sizes.queries) & (head < sizes.group)
    if outs.places is None:
        slot, slots = place, sizes.batches * sizes.queries * sizes.kv_heads * sizes.group
    else:
        slot, slots = job.split_tile * ROWS + GROUP * 64 + row, count_split_tiles(sizes, FORM) * ROWS
        gl.store(outs.places + slot, gl.where(present, place, -1), job.split == 0)
    slot += job.split * slots  # Splits fill a few waves at most, so 32 bits are enough.
    logarithm = gl.convert_layout(logarithm, row.type.layout, assert_trivial=True)
    gl.store(outs.logarithms + slot, logarithm, present)
    gl.store(outs.results + slot[:, None] * HEAD_DIM + column, result, present[:, None] & (column < HEAD_DIM))


@gluon.jit
def _attend_to_keys(
    query: gl.base_value,
    queue: _Queue,
    turn: gl.tensor,
    steps: gl.tensor,
    seen: gl.tensor,
    scale: gl.tensor,
    FORM: gl.constexpr,
    GROUP: gl.constexpr,
) -> tuple[gl.tensor, gl.tensor]:
    """The result in fp32, and the logarithms of its denominators.

    The first query sees `seen` keys of the first step.
    """
    ring, blocks = queue
    WIDTH: gl.constexpr = query.shape[1]
    WEIGHTS: gl.constexpr = gl.DotOperandLayout(0, sums_layout(WIDTH, 16), 2)
    blank = zero_sums(BLOCK, 16)

    first = receive(ring.filled, turn)
    await_turn(GROUP)
    scoring = start_product(query, matrix_in(blocks, first), blank)
    pass_turn(GROUP, FORM.groups)
    scores = warpgroup_mma_wait(0, deps=[scoring])
    release(ring, first)
    if FORM.causal or seen < BLOCK:
        scores = _masked(scores, seen, FORM)
    weights, softmax = first_weights(scores, scale)
    rounded = _rounded(weights, query.dtype, WEIGHTS)
    mixture = zero_sums(WIDTH, 16)
    coming = receive(ring.filled, turn + 1)

    # A step's softmax runs beside the product of the step before it, and beside the other groups'.
    for step in range(1, steps):
        await_turn(GROUP)
        scoring = start_product(query, matrix_in(blocks, coming), blank)
        mixture = decayed(mixture, softmax.decay)
        values = receive(ring.filled, turn + 2 * step)
        mixing = warpgroup_mma(rounded, matrix_in(blocks, values), mixture, is_async=True)
        pass_turn(GROUP, FORM.groups)
        scores = warpgroup_mma_wait(1, deps=[scoring])
        release(ring, coming)
        if FORM.straddles and seen + step * BLOCK < BLOCK:
            scores = _masked(scores, seen + step * BLOCK, FORM)
        weights, softmax = next_weights(scores, scale, softmax)
        # This spins, and so keeps ptxas from moving the wait below it ahead of the softmax.
        coming = receive(ring.filled, turn + 2 * step + 1)
        mixture, rounded, weights = warpgroup_mma_wait(0, deps=[mixing, rounded, weights])
        release(ring, values)
        rounded = _rounded(weights, query.dtype, WEIGHTS)

    mixture *= per_row(softmax.decay, mixture)
    mixing = warpgroup_mma(rounded, matrix_in(blocks, coming), mixture, is_async=True)
    total = gl.sum(softmax.totals, 1)
    share = reciprocal(total)
    mixture, rounded = warpgroup_mma_wait(0, deps=[mixing, rounded])
    release(ring, coming)
    logarithm = softmax.peak + gl.convert_layout(
        gl.log2(total), softmax.peak.type.layout, assert_trivial=True
    )
    return mixture * per_row(share, mixture), logarithm


@gluon.jit
def _rounded(weights: gl.tensor, DTYPE: gl.constexpr, LAYOUT: gl.constexpr) -> gl.tensor:
    """Held in pairs. LLVM may else carry them round the loop singly, and pack them in every turn."""
    rounded = gl.convert_layout(weights.to(DTYPE), LAYOUT, assert_trivial=True)
    return gl.inline_asm_elementwise("", "=r,0", [rounded], rounded.dtype, True, 2)


@gluon.jit
def _masked(scores: gl.tensor, seen: gl.tensor, FORM: gl.constexpr) -> gl.tensor:
    if FORM.causal:
        seen += gl.arange(0, 64, gl.SliceLayout(1, scores.type.layout))[:, None] // FORM.pack
    return keep_first(scores, seen)
