"""Gluon device code: a running softmax over scores that a warp group holds as 64 queries by 128 keys."""

from typing import NamedTuple

from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from .._hopper.sums import per_row
from ._splits import LOWEST_PEAK

# A row's peak moves only when a score passes it by this much, in exponents of 2. Weights then reach 256,
# which costs no precision, and most steps leave the mixture as it is.
_SLACK = gl.constexpr(8)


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
    peak, decay = _moved(state.peak, scores, scale)
    weights = gl.exp2(scores * scale - peak[:, None])
    totals = state.totals * per_row(decay, state.totals) + _sums_by_thread(weights)
    return weights, Softmax(peak, totals, decay)


@gluon.jit
def _moved(peak: gl.tensor, scores: gl.tensor, scale: gl.tensor) -> tuple[gl.tensor, gl.tensor]:
    """The new peak and its decay. A warp looks for its rows' maxima only if some score is too high."""
    HELD: gl.constexpr = scores.shape[1] // 2
    operands = [scores, per_row(peak, scores), scale]
    CODE: gl.constexpr = _move_code(HELD)
    peaks, decays = gl.inline_asm_elementwise(CODE, _apart(HELD), operands, (gl.float32,) * 2, True, HELD)
    return _first_column(peaks, peak), _first_column(decays, peak)


@gluon.jit
def _first_column(x: gl.tensor, like: gl.tensor) -> gl.tensor:
    """Of each thread. No data moves."""
    return gl.convert_layout(gl.reduce(x, 1, _left), like.type.layout, assert_trivial=True)


@gluon.jit
def _left(left: gl.tensor, right: gl.tensor) -> gl.tensor:
    return left


@gluon.constexpr_function
def _move_code(held: int) -> str:
    """The results are peaks and decays, of which a thread writes the first in each of its two rows."""
    check, move, scale = [], [], f"${4 * held}"
    for row in (0, 2):
        peak, decay, old = f"${row}", f"${held + row}", f"${3 * held + row}"
        scores = [f"${2 * held + i}" for i in range(held) if i & 2 == row]
        # Positive floats are ordered like integers, of which one instruction compares three.
        check += [
            f"add.f32 limit{row}, {old}, {_SLACK.value}.0; mov.b32 high, 0;",
            *[f"mov.b32 other, {score}; max.s32 high, high, other;" for score in scores],
            f"mul.f32 high, high, {scale}; setp.gtu.or.f32 any, high, limit{row}, any;",
            f"mov.f32 {peak}, {old}; mov.f32 {decay}, 1.0;",
        ]
        move += [
            f"mov.f32 high, {scores[0]};",
            *[f"max.f32 high, high, {score};" for score in scores[1:]],
            *[f"shfl.sync.bfly.b32 other, high, {by}, 31, -1; max.f32 high, high, other;" for by in (1, 2)],
            f"mul.f32 high, high, {scale}; setp.gt.f32 moves, high, limit{row}; @moves mov.f32 {peak}, high;",
            f"sub.f32 high, {old}, {peak}; ex2.approx.ftz.f32 {decay}, high;",
        ]
    start = "{ .reg .pred any, moves; .reg .b32 high, other, limit0, limit2; mov.pred any, 0;"
    skip = "vote.sync.any.pred any, any, -1; @!any bra.uni DONE;"
    return "\n".join([start, *check, skip, *move, "DONE: }"])


@gluon.constexpr_function
def _apart(held: int) -> str:
    """Two results, which share no register with the three operands."""
    return ",".join(["=&f"] * (2 * held) + ["f"] * (3 * held))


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
