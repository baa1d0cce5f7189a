"""Device code: the main loop on Hopper, in Gluon. Half of the heads is summed while the other is multiplied.

A program is one warp group, which issues its own loads. Two share a multiprocessor, to fill its gaps.
"""

from typing import NamedTuple

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import (
    fence_async_shared,
    mbarrier,
    tma,
    warpgroup_mma_wait,
)

from .._hopper.renamed import barrier, reinterpret, tma_load
from .._hopper.ring import make_barriers, make_blocks, receive
from .._hopper.sums import pinned, start_product, sums_layout
from .mainloop import key_ranges, own_keys, weighted_sums
from .tiles import STRIP

_STRIP = gl.constexpr(STRIP)
_HALF = gl.constexpr(128)  # columns of one product
_PREFETCH = gl.constexpr("{ .reg .pred wanted; setp.ne.b32 wanted, $2, 0; @wanted prefetch.global.L2 [$1]; }")
_PLAIN = gl.constexpr(gl.SwizzledSharedLayout(1, 1, 1, [0]))


class Ranges(NamedTuple):
    out: gl.tensor  # for each query, where its key 0 would lie
    low: gl.tensor
    high: gl.tensor
    begin: gl.tensor  # This program's keys are from `begin` to `end`.
    end: gl.tensor


class Keys(NamedTuple):
    source: tma.tensor_descriptor
    blocks: gl.shared_memory_descriptor
    filled: gl.shared_memory_descriptor


class _Half(NamedTuple):
    """Of the heads of a program's queries."""

    q: gl.shared_memory_descriptor
    weights: gl.tensor


@gluon.constexpr_function
def _logits_layout(queries: int) -> gl.DistributedLinearLayout:
    """How 64 keys by 4 or 8 queries lie in registers once the heads are summed."""
    registers = [[8, 0], [0, 4]] if queries == 8 else [[8, 0]]
    lanes = [[0, 1], [0, 2], [1, 0], [2, 0], [4, 0]]
    return gl.DistributedLinearLayout(registers, lanes, [[16, 0], [32, 0]], [], [64, queries])


@gluon.jit
def load_ranges(
    starts: gl.tensor,
    ends: gl.tensor,
    first: gl.tensor,
    m: gl.tensor,
    n: gl.tensor,
    width: gl.tensor,
    compressed: gl.tensor,
    QUERIES: gl.constexpr,
) -> tuple[gl.tensor, ...]:
    queries = first + gl.arange(0, QUERIES, gl.SliceLayout(0, _logits_layout(QUERIES)))
    return key_ranges(starts, ends, queries, m, n, width, compressed)  # type: ignore[no-any-return]


@gluon.jit
def own_ranges(loaded: gl.tuple, out: gl.tensor, parts: gl.tensor) -> Ranges:
    low, high, origin = loaded
    begin, end = own_keys(low, high, parts, _STRIP)
    return Ranges(out + origin, low, high, _uniform(begin), _uniform(end))


@gluon.jit
def _uniform(x: gl.tensor) -> gl.tensor:
    """Show ptxas that a warp's threads agree. Loops that they might leave apart would spill 64 registers."""
    return gl.inline_asm_elementwise("shfl.sync.idx.b32 $0, $1, 0, 31, -1;", "=r,r", [x], x.dtype, False, 1)


@gluon.jit
def prefetch_scales(k_scale: gl.tensor, n: gl.tensor) -> None:
    """To L2, a line for each thread of the grid. A strip is too short to wait for memory."""
    thread = gl.arange(0, 128, gl.BlockedLayout([1], [32], [4], [0]))
    key = (thread.to(gl.int64) * gl.num_programs(0) + gl.program_id(0)) * 32
    gl.inline_asm_elementwise(
        _PREFETCH, "=r,l,r", [(k_scale + key).to(gl.int64), (key < n).to(gl.int32)], gl.int32, False, 1
    )


@gluon.jit
def first_keys(source: tma.tensor_descriptor, ranges: Ranges, STAGES: gl.constexpr) -> Keys:
    keys = Keys(source, make_blocks(source, STAGES), make_barriers(STAGES, 1))
    fence_async_shared()
    for stage in gl.static_range(STAGES):
        _request(keys, stage, ranges.begin + stage * source.block_shape[0], ranges.end)
    return keys


@gluon.jit
def write_logits(
    q: gl.tensor,
    weights: gl.tensor,
    keys: Keys,
    k_scale: gl.tensor | None,
    ranges: Ranges,
    n: gl.tensor,
    RUN: gl.constexpr,
) -> None:
    """`q` and `weights` are values, in the order of `head_rows`."""
    STRIPS: gl.constexpr = keys.blocks.shape[1] // _STRIP
    COLUMNS: gl.constexpr = gl.SliceLayout(0, sums_layout(_HALF, q.dtype.primitive_bitwidth))
    held = gl.allocate_shared_memory(q.dtype, q.shape, keys.source.layout, q)
    factors = gl.allocate_shared_memory(gl.float32, weights.shape, _PLAIN, weights)
    fence_async_shared()
    barrier()
    first = _Half(held.slice(0, _HALF), factors.slice(0, _HALF).load(COLUMNS))
    second = _Half(held.slice(_HALF, _HALF), factors.slice(_HALF, _HALF).load(COLUMNS))

    strips = gl.cdiv(gl.maximum(ranges.end - ranges.begin, 0), _STRIP)
    steps = strips // STRIPS
    for step in range(steps):
        _write_strips(first, second, keys, k_scale, ranges, n, step, 0, STRIPS, RUN)
    for top in range(strips % STRIPS):
        _write_strips(first, second, keys, k_scale, ranges, n, steps, top, 1, RUN)


@gluon.jit
def _write_strips(
    first: _Half,
    second: _Half,
    keys: Keys,
    k_scale: gl.tensor | None,
    ranges: Ranges,
    n: gl.tensor,
    step: gl.tensor,
    top: gl.tensor,
    COUNT: gl.constexpr,
    RUN: gl.constexpr,
) -> None:
    """`COUNT` strips of a step, from strip `top`. After a whole step, its stage is filled again."""
    STAGES: gl.constexpr = keys.blocks.shape[0]
    KEYS: gl.constexpr = keys.blocks.shape[1]
    QUERIES: gl.constexpr = ranges.out.shape[0]
    SCORES: gl.constexpr = sums_layout(_HALF, keys.blocks.dtype.primitive_bitwidth)
    out, low, high, begin, end = ranges
    stage, start = receive(keys.filled, step), begin + step * KEYS + top * _STRIP
    scores = gl.zeros((_STRIP, _HALF), gl.float32, SCORES)
    other_scores = scores
    strip = _strip(keys, stage, top, SCORES)
    first_half = start_product(strip, first.q, scores)
    for place in gl.static_range(COUNT):
        second_half = start_product(strip, second.q, other_scores)
        key = (
            start + place * _STRIP + gl.arange(0, _STRIP, gl.SliceLayout(1, _logits_layout(QUERIES)))[:, None]
        )
        # With a mask, Triton 3.9 would spill.
        scale = 1.0 if k_scale is None else gl.load(k_scale + gl.minimum(key, n - 1))
        scores = warpgroup_mma_wait(1, deps=[first_half])
        if place + 1 < COUNT:  # Any earlier, Triton 3.9 would spill 30 registers.
            strip = _strip(keys, stage, top + place + 1, SCORES)
        logits = _head_sums(scores, first.weights, QUERIES, RUN)
        if place + 1 < COUNT:
            first_half = start_product(strip, first.q, scores)
            other_scores = warpgroup_mma_wait(1, deps=[second_half])
        else:
            other_scores = warpgroup_mma_wait(0, deps=[second_half])
        if (place + 1) * _STRIP == KEYS:
            barrier()
            _request(keys, stage, start + STAGES * KEYS, end)
        logits += _head_sums(other_scores, second.weights, QUERIES, RUN)
        gl.store(out[None, :] + key, logits * scale, (low[None, :] <= key) & (key < high[None, :]))


@gluon.jit
def _request(keys: Keys, stage: gl.tensor, start: gl.tensor, end: gl.tensor) -> None:
    mbarrier.expect(keys.filled.index(stage), keys.source.block_type.nbytes, start < end)
    tma_load(keys.source, [start, 0], keys.filled.index(stage), keys.blocks.index(stage), start < end)


@gluon.jit
def _strip(keys: Keys, stage: gl.tensor, place: gl.tensor, SCORES: gl.constexpr) -> gl.tensor:
    """64 keys, in registers: both halves of the heads read them."""
    OPERAND: gl.constexpr = gl.DotOperandLayout(0, SCORES, 32 // keys.blocks.dtype.primitive_bitwidth)
    STRIPS: gl.constexpr = keys.blocks.shape[1] // _STRIP
    SHAPE: gl.constexpr = [keys.blocks.shape[0] * STRIPS, _STRIP, keys.blocks.shape[2]]
    strips = reinterpret(keys.blocks, keys.blocks.dtype, SHAPE, keys.source.layout)  # A slice cannot move.
    return strips.index(stage * STRIPS + place).load(OPERAND)


@gluon.jit
def _head_sums(scores: gl.tensor, weights: gl.tensor, QUERIES: gl.constexpr, RUN: gl.constexpr) -> gl.tensor:
    sums = weighted_sums(scores, weights, QUERIES, RUN)
    return pinned(gl.convert_layout(sums, _logits_layout(QUERIES), assert_trivial=True))
