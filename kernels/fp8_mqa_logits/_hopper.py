"""fp8 MQA logits on Hopper, in Gluon."""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import tma

from .._gpu import Gpu
from .._hopper.operands import in_tiles
from .._launch import Launch
from .._mqa.hopper import first_keys, load_ranges, own_ranges, prefetch_scales, write_logits
from .._mqa.launch import logits_launch
from .._mqa.mainloop import SIZES, first_query, head_rows
from .._mqa.problem import Problem
from .._mqa.tiles import gluon_tile

_ROWS = gl.constexpr(gl.BlockedLayout([1, 16], [4, 8], [4, 1], [1, 0]))
_WEIGHTS = gl.constexpr(gl.BlockedLayout([2], [32], [4], [0]))


def plan_gluon(gpu: Gpu, problem: Problem) -> Launch:
    tile = gluon_tile(problem.heads)
    return logits_launch(
        fp8_logits,
        gpu,
        tile,
        problem,
        tile.stages,
        wrap=lambda q, k, *others: (q, in_tiles(k, tile.keys, problem.depth), *others),
    )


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
    COLUMNS: gl.constexpr = QUERIES * HEADS
    DEPTH: gl.constexpr = k.block_shape[1]
    first = first_query(parts, QUERIES)
    loaded = load_ranges(starts, ends, first, m, n, width, compressed, QUERIES)
    prefetch_scales(k_scale, n)
    rows, present = head_rows(gl.arange(0, COLUMNS, gl.SliceLayout(1, _ROWS)), first, m, heads, QUERIES, RUN)
    places = rows[:, None] * DEPTH + gl.arange(0, DEPTH, gl.SliceLayout(0, _ROWS))[None, :]
    values = gl.load(q + places, present[:, None], other=0.0)
    rows, present = head_rows(gl.arange(0, COLUMNS, _WEIGHTS), first, m, heads, QUERIES, RUN)
    factors = gl.load(weights + rows, present, other=0.0)
    ranges = own_ranges(loaded, out, parts)
    write_logits(values, factors, first_keys(k, ranges, STAGES), k_scale, ranges, n, RUN)
