"""Attention on Hopper, in Gluon: a warp loads, and two warp groups take turns on the tensor cores.

A program is persistent. Each of its jobs is a tile of 128 queries, of which either group takes 64. Keys are
walked from the last block to the first, so that only the first step needs a mask.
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
from .._hopper.ring import Ring, claim, make_blocks, make_ring, receive, release
from .._hopper.sums import per_row, start_product, sums_layout
from ._softmax import decayed, first_weights, keep_first, next_weights

_BLOCK = gl.constexpr(128)  # queries in a job, and keys in a step


class _Sizes(NamedTuple):
    batches: gl.tensor
    queries: gl.tensor
    keys: gl.tensor
    heads: gl.tensor
    group: gl.tensor


class _Queue(NamedTuple):
    ring: Ring
    blocks: gl.shared_memory_descriptor


@gluon.jit(do_not_specialize=_Sizes._fields)
def attend(
    q: tma.tensor_descriptor,
    k: tma.tensor_descriptor,
    v: tma.tensor_descriptor,
    out: tma.tensor_descriptor,
    scale: gl.tensor,
    batches: gl.tensor,
    queries: gl.tensor,
    keys: gl.tensor,
    heads: gl.tensor,
    group: gl.tensor,
    CAUSAL: gl.constexpr,
    STAGES: gl.constexpr,
) -> None:
    """`scale` gives exponents of 2."""
    sizes = _Sizes(batches, queries, keys, heads, group)
    q_queue = _Queue(make_ring(1, READERS=2), make_blocks(q, 1))
    kv_queue = _Queue(make_ring(STAGES, READERS=2), make_blocks(k, STAGES))
    fence_async_shared()
    gl.warp_specialize(
        [
            (_compute, (q_queue, kv_queue, out, make_blocks(out, 1), scale, sizes, CAUSAL, 0)),
            (_compute, (q_queue, kv_queue, out, make_blocks(out, 1), scale, sizes, CAUSAL, 1)),
            (_load, (q, k, v, q_queue, kv_queue, sizes, CAUSAL)),
        ],
        worker_num_warps=[4, 1],
        worker_num_regs=[240, 24],
    )


@gluon.jit
def _count_jobs(sizes: _Sizes, CAUSAL: gl.constexpr) -> gl.tensor:
    TOGETHER: gl.constexpr = 2 if CAUSAL else 1
    lots = sizes.batches * sizes.heads * gl.cdiv(sizes.queries, TOGETHER * _BLOCK)
    return TOGETHER * gl.cdiv(lots - gl.program_id(0), gl.num_programs(0))


@gluon.jit
def _job(number: gl.tensor, sizes: _Sizes, CAUSAL: gl.constexpr) -> tuple[gl.tensor, ...]:
    """This job's batch, head, first query and count of steps."""
    tiles = gl.cdiv(sizes.queries, _BLOCK)
    if CAUSAL:
        # A long tile is dealt out with a short one, so all pairs cost alike. An odd tile's mate has no steps.
        pairs = gl.cdiv(tiles, 2)
        lot = number // 2 * gl.num_programs(0) + gl.program_id(0)
        sequence, pair = lot // pairs, lot % pairs
        tile = gl.where(number % 2 == 0, tiles - 1 - pair, pair - tiles % 2)
        steps = tile + 1
    else:
        lot = number * gl.num_programs(0) + gl.program_id(0)
        sequence, tile, steps = lot // tiles, lot % tiles, gl.cdiv(sizes.keys, _BLOCK)
    return sequence // sizes.heads, sequence % sizes.heads, tile * _BLOCK, steps


@gluon.jit
def _load(
    q: tma.tensor_descriptor,
    k: tma.tensor_descriptor,
    v: tma.tensor_descriptor,
    q_queue: _Queue,
    kv_queue: _Queue,
    sizes: _Sizes,
    CAUSAL: gl.constexpr,
) -> None:
    """Keys and values share a queue, in the order of their use: the values are a step behind."""
    q_turn, turn = 0, 0
    for number in range(_count_jobs(sizes, CAUSAL)):
        batch, head, top, steps = _job(number, sizes, CAUSAL)
        if steps > 0:
            kv_head, last = head // sizes.group, (steps - 1) * _BLOCK
            q_turn = _request(q, q_queue, q_turn, batch, head, top)
            turn = _request(k, kv_queue, turn, batch, kv_head, last)
            for step in range(1, steps):
                turn = _request(k, kv_queue, turn, batch, kv_head, last - step * _BLOCK)
                turn = _request(v, kv_queue, turn, batch, kv_head, last - (step - 1) * _BLOCK)
            turn = _request(v, kv_queue, turn, batch, kv_head, 0)


@gluon.jit
def _request(
    x: tma.tensor_descriptor,
    queue: _Queue,
    turn: gl.tensor,
    batch: gl.tensor,
    head: gl.tensor,
    top: gl.tensor,
) -> gl.tensor:
    stage, filled = claim(queue.ring, turn, x.block_type.nbytes)
    tma.async_copy_global_to_shared(x, [batch, head, top, 0], filled, queue.blocks.index(stage))
    return turn + 1


@gluon.jit
def _compute(
    q_queue: _Queue,
    kv_queue: _Queue,
    out: tma.tensor_descriptor,
    staging: gl.shared_memory_descriptor,
    scale: gl.tensor,
    sizes: _Sizes,
    CAUSAL: gl.constexpr,
    GROUP: gl.constexpr,
) -> None:
    SCORES: gl.constexpr = sums_layout(_BLOCK, 16)
    q_turn, turn = 0, 0
    begin_turns(GROUP)
    for number in range(_count_jobs(sizes, CAUSAL)):
        batch, head, top, steps = _job(number, sizes, CAUSAL)
        if steps > 0:
            # In registers, the queries cost no bandwidth, and the next job's can be loaded meanwhile.
            stage = receive(q_queue.ring.filled, q_turn)
            query = (
                _matrix(q_queue.blocks, stage).slice(64 * GROUP, 64).load(gl.DotOperandLayout(0, SCORES, 2))
            )
            release(q_queue.ring, stage)
            if CAUSAL:
                seen = 64 * GROUP + 1 + gl.arange(0, 64, gl.SliceLayout(1, SCORES))[:, None]
            else:
                seen = sizes.keys - (steps - 1) * _BLOCK
            result = _attend_to_keys(query, kv_queue, turn, steps, seen, scale, CAUSAL, GROUP)
            tma.store_wait(0)
            _matrix(staging, 0).store(result)
            fence_async_shared()
            tma.async_copy_shared_to_global(out, [batch, head, top + 64 * GROUP, 0], staging.index(0))
            q_turn, turn = q_turn + 1, turn + 2 * steps
    end_turns(GROUP)
    tma.store_wait(0)


@gluon.jit
def _attend_to_keys(
    query: gl.tensor,
    queue: _Queue,
    turn: gl.tensor,
    steps: gl.tensor,
    seen: gl.tensor,
    scale: gl.tensor,
    CAUSAL: gl.constexpr,
    GROUP: gl.constexpr,
) -> gl.tensor:
    """`seen` is how many keys of the first step count."""
    ring, blocks = queue
    MIXTURE: gl.constexpr = sums_layout(query.shape[1], 16)
    WEIGHTS: gl.constexpr = gl.DotOperandLayout(0, MIXTURE, 2)
    blank = gl.zeros((64, _BLOCK), gl.float32, sums_layout(_BLOCK, 16))

    first = receive(ring.filled, turn)
    await_turn(GROUP)
    scoring = start_product(query, _matrix(blocks, first), blank)
    pass_turn(GROUP)
    scores = warpgroup_mma_wait(0, deps=[scoring])
    release(ring, first)
    if CAUSAL or seen < _BLOCK:
        scores = keep_first(scores, seen)
    weights, softmax = first_weights(scores, scale)
    rounded = gl.convert_layout(weights.to(query.dtype), WEIGHTS, assert_trivial=True)
    mixture = gl.zeros(query.shape, gl.float32, MIXTURE)
    coming = receive(ring.filled, turn + 1)

    # A step's softmax runs beside the product of the step before it, and beside the other group's two.
    for step in range(1, steps):
        await_turn(GROUP)
        scoring = start_product(query, _matrix(blocks, coming), blank)
        mixture = decayed(mixture, softmax.decay)
        values = receive(ring.filled, turn + 2 * step)
        mixing = warpgroup_mma(rounded, _matrix(blocks, values), mixture, is_async=True)
        pass_turn(GROUP)
        scores = warpgroup_mma_wait(1, deps=[scoring])
        release(ring, coming)
        weights, softmax = next_weights(scores, scale, softmax)
        # This spins, and so keeps ptxas from moving the wait below it ahead of the softmax.
        coming = receive(ring.filled, turn + 2 * step + 1)
        mixture, rounded, weights = warpgroup_mma_wait(0, deps=[mixing, rounded, weights])
        release(ring, values)
        rounded = gl.convert_layout(weights.to(query.dtype), WEIGHTS, assert_trivial=True)

    mixture *= per_row(softmax.decay, mixture)
    mixing = warpgroup_mma(rounded, _matrix(blocks, coming), mixture, is_async=True)
    share = 1 / gl.sum(softmax.totals, 1)
    mixture, rounded = warpgroup_mma_wait(0, deps=[mixing, rounded])
    release(ring, coming)
    return (mixture * per_row(share, mixture)).to(query.dtype)


@gluon.jit
def _matrix(blocks: gl.shared_memory_descriptor, stage: gl.tensor) -> gl.shared_memory_descriptor:
    """A block without its axes of one batch and one head."""
    return blocks.index(stage).reshape([blocks.shape[3], blocks.shape[4]])
