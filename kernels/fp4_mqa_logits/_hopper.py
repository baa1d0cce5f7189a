"""MXFP4 MQA logits on Hopper, in Gluon. Both the e5m2 and the bf16 branch run the shared main loop."""

import torch
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import tma

from .._gpu import Gpu
from .._hopper.operands import in_tiles
from .._launch import Launch
from .._mqa.hopper import first_keys, load_ranges, own_ranges, write_logits
from .._mqa.launch import logits_launch
from .._mqa.mainloop import SIZES, first_query, head_rows
from .._mqa.problem import Problem
from .._mqa.tiles import WIDE_KEYS, gluon_tile
from ._decode import any_wide, any_wide_key, as_bf16, as_e5m2, e5m2_factors, load_words
from ._format import DEPTH

_WORDS = gl.constexpr(gl.BlockedLayout([1, 4], [8, 4], [4, 1], [1, 0]))  # A thread takes one scale's block.
_FLAGS = gl.constexpr(gl.BlockedLayout([1], [32], [4], [0]))


def plan_gluon(gpu: Gpu, problem: Problem) -> Launch:
    tile = gluon_tile(problem.heads)

    def wrap(*operands: torch.Tensor) -> tuple[object, ...]:
        q, q_scale, k16, k8, *others = operands
        return q, q_scale, in_tiles(k16, WIDE_KEYS, DEPTH), in_tiles(k8, tile.keys, DEPTH), *others

    return logits_launch(fp4_logits, gpu, tile, problem, tile.stages, wrap=wrap)


@gluon.jit(do_not_specialize=SIZES)
def fp4_logits(
    q: gl.tensor,
    q_scale: gl.tensor,
    k16: tma.tensor_descriptor,
    k8: tma.tensor_descriptor,
    k8_factors: gl.tensor,
    wide: gl.tensor,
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
    first = first_query(parts, QUERIES)
    loaded = load_ranges(starts, ends, first, m, n, width, compressed, QUERIES)
    columns = gl.arange(0, QUERIES * HEADS, gl.SliceLayout(1, _WORDS))
    rows, present = head_rows(columns, first, m, heads, QUERIES, RUN)
    word = gl.arange(0, 16, gl.SliceLayout(0, _WORDS))
    words, scales = load_words(q, rows, word, present), gl.load(q_scale + rows, present, other=0)
    factors = gl.load(weights + rows, present, other=0.0)
    ranges = own_ranges(loaded, out, parts)
    if any_wide_key(wide, ranges.begin, ranges.end, gl.arange(0, 512, _FLAGS)) | any_wide(scales):
        wide_keys = first_keys(k16, ranges, STAGES)
        write_logits(as_bf16(words, scales, word), factors, wide_keys, None, ranges, n, RUN)
    else:
        keys, scaled = first_keys(k8, ranges, STAGES), factors * e5m2_factors(scales)
        write_logits(as_e5m2(words, scales, word), scaled, keys, k8_factors, ranges, n, RUN)
