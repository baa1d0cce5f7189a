"""Attention on Hopper, in Gluon: a warp loads, and two warp groups take turns on the tensor cores.

A program is persistent. A tile has 128 rows, of which either group takes 64: consecutive queries, each in
`PACK` heads. Keys are walked from the last block to the first, so that the masked steps come first.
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
from .._hopper.sums import per_row, start_product, sums_layout
from ._jobs import BLOCK, Job, Sizes, count_own_jobs, own_job
from ._softmax import decayed, first_weights, keep_first, next_weights
from ._splits import reciprocal


class _Queue(NamedTuple):
    ring: Ring
    blocks: gl.shared_memory_descriptor


class _Queues(NamedTuple):
    q: _Queue
    kv: _Queue


@gluon.jit(do_not_specialize=Sizes._fields)
def attend(
    q: tma.tensor_descriptor,
    k: tma.tensor_descriptor,
    v: tma.tensor_descriptor,
    out: tma.tensor_descriptor | gl.tensor,
    logarithms: gl.tensor | None,
    scale: gl.tensor,
    batches: gl.tensor,
    queries: gl.tensor,
    keys: gl.tensor,
    kv_heads: gl.tensor,
    group: gl.tensor,
    splits: gl.tensor,
    section: gl.tensor | None,
    HEAD_DIM: gl.constexpr,
    CAUSAL: gl.constexpr,
    IN_PAIRS: gl.constexpr,
    STRADDLES: gl.constexpr,
    STAGES: gl.constexpr,
) -> None:
    """`scale` gives exponents of 2. With `STRADDLES`, a tile's diagonal may cross two blocks of keys.

    Where keys are split, `out` and `logarithms` point to the splits' results, whose rows are `HEAD_DIM` long.
    """
    sizes = Sizes(batches, queries, keys, kv_heads, group, splits, section)
    queues = _Queues(
        _Queue(make_ring(1, READERS=2), make_blocks(q, 1)),
        _Queue(make_ring(STAGES, READERS=2), make_blocks(k, STAGES)),
    )
    if logarithms is None:
        upper, lower = (out, make_blocks(out, 1)), (out, make_blocks(out, 1))
    else:
        upper, lower = (out, logarithms), (out, logarithms)
    fence_async_shared()

    # Handing out roles takes most of a microsecond, so the first loads go before it. No first job is empty.
    SPLIT: gl.constexpr = logarithms is not None
    _request_first(q, k, queues, 0, 0, own_job(0, sizes, q.block_shape[3], CAUSAL, IN_PAIRS, SPLIT))
    gl.warp_specialize(
        [
            (_compute, (queues, upper, scale, sizes, HEAD_DIM, CAUSAL, IN_PAIRS, STRADDLES, 0)),
            (_compute, (queues, lower, scale, sizes, HEAD_DIM, CAUSAL, IN_PAIRS, STRADDLES, 1)),
            (_load, (q, k, v, queues, sizes, CAUSAL, IN_PAIRS, SPLIT)),
        ],
        worker_num_warps=[4, 1],
        worker_num_regs=[240, 24],
    )


@gluon.jit
def _load(
    q: tma.tensor_descriptor,
    k: tma.tensor_descriptor,
    v: tma.tensor_descriptor,
    queues: _Queues,
    sizes: Sizes,
    CAUSAL: gl.constexpr,
    IN_PAIRS: gl.constexpr,
    SPLIT: gl.constexpr,
) -> None:
    """Keys and values share a queue, in the order of their use: the values are a step behind."""
    PACK: gl.constexpr = q.block_shape[3]
    q_turn, turn = 0, 0
    for number in range(count_own_jobs(sizes, PACK, IN_PAIRS)):
        job = own_job(number, sizes, PACK, CAUSAL, IN_PAIRS, SPLIT)
        if job.steps > 0:
            if number > 0:
                _request_first(q, k, queues, q_turn, turn, job)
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
) -> None:
    _request(q, queues.q, q_turn, (job.batch, job.kv_head, job.top, job.head, 0))
    _request(k, queues.kv, turn, (job.batch, job.kv_head, job.last, 0))


@gluon.jit
def _request(x: tma.tensor_descriptor, queue: _Queue, turn: gl.tensor, corner: gl.tuple) -> None:
    stage, filled = claim(queue.ring, turn, x.block_type.nbytes)
    tma_load(x, corner, filled, queue.blocks.index(stage))


@gluon.jit
def _compute(
    queues: _Queues,
    out: gl.tuple,
    scale: gl.tensor,
    sizes: Sizes,
    HEAD_DIM: gl.constexpr,
    CAUSAL: gl.constexpr,
    IN_PAIRS: gl.constexpr,
    STRADDLES: gl.constexpr,
    GROUP: gl.constexpr,
) -> None:
    q_queue, kv_queue = queues
    PACK: gl.constexpr = q_queue.blocks.shape[4]
    SPLIT: gl.constexpr = HEAD_DIM is not None
    SCORES: gl.constexpr = sums_layout(BLOCK, 16)
    q_turn, turn = 0, 0
    begin_turns(GROUP)
    for number in range(count_own_jobs(sizes, PACK, IN_PAIRS)):
        job = own_job(number, sizes, PACK, CAUSAL, IN_PAIRS, SPLIT)
        if job.steps > 0:
            # In registers, the queries cost no bandwidth, and the next job's can be loaded meanwhile.
            stage = receive(q_queue.ring.filled, q_turn)
            query = (
                matrix_in(q_queue.blocks, stage).slice(64 * GROUP, 64).load(gl.DotOperandLayout(0, SCORES, 2))
            )
            release(q_queue.ring, stage)
            top, seen = job.top + 64 // PACK * GROUP, sizes.keys - job.last
            if CAUSAL:
                seen += top + 1 - sizes.queries + gl.arange(0, 64, gl.SliceLayout(1, SCORES))[:, None] // PACK
            result, logarithm = _attend_to_keys(
                query, kv_queue, turn, job.steps, seen, scale, CAUSAL, STRADDLES, GROUP
            )
            if SPLIT:
                _store_split(result, logarithm, out, job, top, sizes, PACK, HEAD_DIM)
            else:
                whole, staging = out
                tma.store_wait(0)
                matrix_in(staging, 0).store(result.to(query.dtype))
                fence_async_shared()
                tma_store(whole, [job.batch, job.kv_head, top, job.head, 0], staging.index(0))
            q_turn, turn = q_turn + 1, turn + 2 * job.steps
    end_turns(GROUP)
    tma.store_wait(0)


@gluon.jit
def _store_split(
    result: gl.tensor,
    logarithm: gl.tensor,
    out: gl.tuple,
    job: Job,
    top: gl.tensor,
    sizes: Sizes,
    PACK: gl.constexpr,
    HEAD_DIM: gl.constexpr,
) -> None:
    results, logarithms = out
    row = gl.arange(0, 64, gl.SliceLayout(1, result.type.layout))
    column = gl.arange(0, result.shape[1], gl.SliceLayout(0, result.type.layout))[None, :]
    query, head = top + row // PACK, job.head + row % PACK
    place = (job.split * sizes.batches + job.batch).to(gl.int64) * sizes.queries + query
    place = (place * sizes.kv_heads + job.kv_head) * sizes.group + head
    present = (query < sizes.queries) & (head < sizes.group)
    gl.store(logarithms + place, gl.convert_layout(logarithm, row.type.layout, assert_trivial=True), present)
    gl.store(results + place[:, None] * HEAD_DIM + column, result, present[:, None] & (column < HEAD_DIM))


@gluon.jit
def _attend_to_keys(
    query: gl.tensor,
    queue: _Queue,
    turn: gl.tensor,
    steps: gl.tensor,
    seen: gl.tensor,
    scale: gl.tensor,
    CAUSAL: gl.constexpr,
    STRADDLES: gl.constexpr,
    GROUP: gl.constexpr,
) -> tuple[gl.tensor, gl.tensor]:
    """The result in fp32, and the logarithms of its denominators. `seen` keys of the first step count."""
    ring, blocks = queue
    MIXTURE: gl.constexpr = sums_layout(query.shape[1], 16)
    WEIGHTS: gl.constexpr = gl.DotOperandLayout(0, MIXTURE, 2)
    # Times 1. Straight from a load, ptxas 13 keeps it where wgmma cannot read, and copies it in every turn.
    query *= (scale > 0).to(query.dtype)
    blank = gl.zeros((64, BLOCK), gl.float32, sums_layout(BLOCK, 16))

    first = receive(ring.filled, turn)
    await_turn(GROUP)
    scoring = start_product(query, matrix_in(blocks, first), blank)
    pass_turn(GROUP)
    scores = warpgroup_mma_wait(0, deps=[scoring])
    release(ring, first)
    if CAUSAL or seen < BLOCK:
        scores = keep_first(scores, seen)
    weights, softmax = first_weights(scores, scale)
    rounded = gl.convert_layout(weights.to(query.dtype), WEIGHTS, assert_trivial=True)
    mixture = gl.zeros(query.shape, gl.float32, MIXTURE)
    coming = receive(ring.filled, turn + 1)

    # A step's softmax runs beside the product of the step before it, and beside the other group's two.
    for step in range(1, steps):
        await_turn(GROUP)
        scoring = start_product(query, matrix_in(blocks, coming), blank)
        mixture = decayed(mixture, softmax.decay)
        values = receive(ring.filled, turn + 2 * step)
        mixing = warpgroup_mma(rounded, matrix_in(blocks, values), mixture, is_async=True)
        pass_turn(GROUP)
        scores = warpgroup_mma_wait(1, deps=[scoring])
        release(ring, coming)
        if STRADDLES and step == 1:
            scores = keep_first(scores, seen + BLOCK)
        weights, softmax = next_weights(scores, scale, softmax)
        # This spins, and so keeps ptxas from moving the wait below it ahead of the softmax.
        coming = receive(ring.filled, turn + 2 * step + 1)
        mixture, rounded, weights = warpgroup_mma_wait(0, deps=[mixing, rounded, weights])
        release(ring, values)
        rounded = gl.convert_layout(weights.to(query.dtype), WEIGHTS, assert_trivial=True)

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
