"""Gluon device code: a running softmax over scores that a warp group holds as 64 queries by 128 keys."""

from typing import NamedTuple

from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from .._hopper.sums import per_row
from ._splits import LOWEST_PEAK

# A row's peak moves only when a score passes it by this much, in exponents of 2. Weights then reach 16,
# which costs no precision, and most steps leave the mixture as it is.
_SLACK = gl.constexpr(4)


class Softmax(NamedTuple):
    peak: gl.tensor  # of the scaled scores
    totals: gl.tensor  # of the weights: one for each thread of a row, since only the last step adds them
    decay: gl.tensor  # what the last move of the peak asks of the mixture


@gluon.jit
def keep_first(scores: gl.tensor, count: gl.tensor) -> gl.tensor:
    """Minus infinity from column `count` on."""
    column = gl.arange(0, scores.shape[1], gl.SliceLayout(0, scores.type.layout))[None, :]
    # Only these two bits of a column differ between threads. The rest are constants, and take no registers.
    by_thread = column & 0b110
    return gl.where((column & ~0b110) < count - by_thread, scores, float("-inf"))


@gluon.jit
def first_weights(scores: gl.tensor, scale: gl.tensor) -> tuple[gl.tensor, Softmax]:
    peak = gl.maximum(gl.max(scores, 1) * scale, LOWEST_PEAK)
    weights = gl.exp2(scores * scale - peak[:, None])
    return weights, Softmax(peak, _sums_by_thread(weights), gl.full_like(peak, 1.0))


@gluon.jit
def next_weights(scores: gl.tensor, scale: gl.tensor, state: Softmax) -> tuple[gl.tensor, Softmax]:
    highest = gl.max(scores, 1) * scale
    peak = gl.where(highest > state.peak + _SLACK, highest, state.peak)
    decay = gl.exp2(state.peak - peak)
    weights = gl.exp2(scores * scale - peak[:, None])
    totals = state.totals * per_row(decay, state.totals) + _sums_by_thread(weights)
    return weights, Softmax(peak, totals, decay)


@gluon.jit
def _sums_by_thread(weights: gl.tensor) -> gl.tensor:
    return gl.sum(gl.sum(weights.reshape(64, 16, 4, 2), 3), 1)


@gluon.jit
def decayed(mixture: gl.tensor, decay: gl.tensor) -> gl.tensor:
    """`mixture * decay`, which a warp skips when all its rows have 1. Gluon's `if` cannot differ by warp."""
    HELD: gl.constexpr = mixture.shape[1] // 2
    operands = [mixture, per_row(decay, mixture)]
    return gl.inline_asm_elementwise(_decay_code(HELD), _in_place(HELD), operands, gl.float32, True, HELD)


@gluon.constexpr_function
def _decay_code(held: int) -> str:
    # The operands are the results, the same registers again, and the factors. Rows alternate in pairs.
    upper, lower = f"${2 * held}", f"${2 * held + 2}"
    products = " ".join([f"mul.f32 ${i}, ${i}, {lower if i & 2 else upper};" for i in range(held)])
    return (
        f"{{ .reg .pred moved; setp.neu.f32 moved, {upper}, 1.0; setp.neu.or.f32 moved, {lower}, 1.0, moved;"
        f" vote.sync.any.pred moved, moved, -1; @!moved bra.uni DONE; {products} DONE: }}"
    )


@gluon.constexpr_function
def _in_place(held: int) -> str:
    return ",".join(["=r"] * held + [str(i) for i in range(held)] + ["r"] * held)
