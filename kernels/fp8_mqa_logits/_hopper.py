"""fp8 MQA logits on Hopper, in Gluon: one half of the heads is summed while the other is multiplied.

A program is one warp group, which issues its own loads. Two share a multiprocessor, to fill its gaps.
"""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import (
    fence_async_shared,
    mbarrier,
    tma,
    warpgroup_mma_wait,
)

from .._hopper.renamed import barrier, tma_load
from .._hopper.ring import make_barriers, make_blocks, receive
from .._hopper.strips import strips_of
from .._hopper.sums import pinned, start_product, sums_layout
from .._mqa.mainloop import SIZES, first_query, head_rows, key_ranges, own_keys, relu

_SCORES = gl.constexpr(sums_layout(128, 8))
# How 64 keys by 4 queries lie in registers once the heads are summed.
_LOGITS = gl.constexpr(
    gl.DistributedLinearLayout(
        [[8, 0]], [[0, 1], [0, 2], [1, 0], [2, 0], [4, 0]], [[16, 0], [32, 0]], [], [64, 4]
    )
)
_ROWS = gl.constexpr(gl.BlockedLayout([1, 16], [4, 8], [4, 1], [1, 0]))


@gluon.jit(do_not_specialize=SIZES)
def fp8_logits(
    q: gl.tensor,
    k: tma.tensor_descriptor,
    k_scale: gl.tensor,
    weights: gl.tensor,
    starts: gl.tensor,
    ends: gl.tensor,
    out: gl.tensor,
    m: gl.tensor,
    n: gl.tensor,
    width: gl.tensor,
    compressed: gl.tensor,
    parts: gl.tensor,
    heads: gl.constexpr,
    KEYS: gl.constexpr,
    QUERIES: gl.constexpr,
    HEADS: gl.constexpr,
    RUN: gl.constexpr,
    STAGES: gl.constexpr,
) -> None:
    HALF: gl.constexpr = QUERIES * HEADS // 2
    DEPTH: gl.constexpr = k.block_shape[1]
    blocks, filled = make_blocks(k, STAGES), make_barriers(STAGES, 1)
    fence_async_shared()

    first = first_query(parts, QUERIES)
    queries = first + gl.arange(0, QUERIES, gl.SliceLayout(0, _LOGITS))
    low, high, origin = key_ranges(starts, ends, queries, m, n, width, compressed)
    rows, present = head_rows(gl.arange(0, 2 * HALF, gl.SliceLayout(1, _ROWS)), first, m, heads, QUERIES, RUN)
    places = rows[:, None] * DEPTH + gl.arange(0, DEPTH, gl.SliceLayout(0, _ROWS))[None, :]
    values = gl.load(q + places, present[:, None], other=0.0)
    columns = gl.arange(0, HALF, gl.SliceLayout(0, _SCORES))
    first_weights = _load_weights(weights, columns, first, m, heads, QUERIES, RUN)
    second_weights = _load_weights(weights, HALF + columns, first, m, heads, QUERIES, RUN)
    begin, end = own_keys(low, high, parts, KEYS)
    for ahead in gl.static_range(STAGES):
        _request(k, blocks, filled, ahead, begin + ahead * KEYS, end)
    held = gl.allocate_shared_memory(values.dtype, values.shape, k.layout, values)
    fence_async_shared()
    barrier()

    out += origin
    first_heads, second_heads = held.slice(0, HALF), held.slice(HALF, HALF)
    for step in range(gl.cdiv(end - begin, KEYS)):
        stage, start = receive(filled, step), begin + step * KEYS
        scores = gl.zeros((64, HALF), gl.float32, _SCORES)
        other_scores = scores
        keys = _strip(blocks, stage, 0)
        first_half = start_product(keys, first_heads, scores)
        for top in gl.static_range(0, KEYS, 64):
            second_half = start_product(keys, second_heads, other_scores)
            key = start + top + gl.arange(0, 64, gl.SliceLayout(1, _LOGITS))[:, None]
            scale = gl.load(k_scale + gl.minimum(key, n - 1))  # With a mask, Triton 3.9 would spill.
            if top + 64 < KEYS:
                keys = _strip(blocks, stage, top + 64)
            scores = warpgroup_mma_wait(1, deps=[first_half])
            logits = _head_sums(scores, first_weights, QUERIES, RUN)
            if top + 64 < KEYS:
                first_half = start_product(keys, first_heads, scores)
                other_scores = warpgroup_mma_wait(1, deps=[second_half])
            else:
                other_scores = warpgroup_mma_wait(0, deps=[second_half])
                barrier()
                _request(k, blocks, filled, stage, start + STAGES * KEYS, end)
            logits += _head_sums(other_scores, second_weights, QUERIES, RUN)
            gl.store(out[None, :] + key, logits * scale, (low[None, :] <= key) & (key < high[None, :]))


@gluon.jit
def _load_weights(
    weights: gl.tensor,
    columns: gl.tensor,
    first: gl.tensor,
    m: gl.tensor,
    heads: gl.constexpr,
    QUERIES: gl.constexpr,
    RUN: gl.constexpr,
) -> gl.tensor:
    rows, present = head_rows(columns, first, m, heads, QUERIES, RUN)
    return gl.load(weights + rows, present, other=0.0)


@gluon.jit
def _request(
    k: tma.tensor_descriptor,
    blocks: gl.shared_memory_descriptor,
    filled: gl.shared_memory_descriptor,
    stage: gl.tensor,
    start: gl.tensor,
    end: gl.tensor,
) -> None:
    mbarrier.expect(filled.index(stage), k.block_type.nbytes, start < end)
    tma_load(k, [start, 0], filled.index(stage), blocks.index(stage), start < end)


@gluon.jit
def _strip(blocks: gl.shared_memory_descriptor, stage: gl.tensor, TOP: gl.constexpr) -> gl.tensor:
    """64 keys, in registers: both halves of the heads read them."""
    return blocks.index(stage).slice(TOP, 64).load(gl.DotOperandLayout(0, _SCORES, 4))


@gluon.jit
def _head_sums(scores: gl.tensor, weights: gl.tensor, QUERIES: gl.constexpr, RUN: gl.constexpr) -> gl.tensor:
    """One chain of fused multiply-adds. In Triton 3.9 `sum` is a tree, which fuses only half of them."""
    terms = strips_of(relu(scores), QUERIES * RUN)
    factors = strips_of(gl.broadcast(weights[None, :], scores)[0], QUERIES * RUN)
    total = terms[0] * factors[0]
    for place in gl.static_range(1, len(terms)):
        total = gl.fma(terms[place], factors[place], total)
    return pinned(gl.convert_layout(gl.sum(total.reshape(64, QUERIES, RUN), 2), _LOGITS, assert_trivial=True))
