"""wgmma of any width, in assembly. Triton's own tensors are a power of two on every side.

Sums are a tuple of pieces, each 64 rows by 8 columns. The operands lie in one allocation, in pieces of 8 rows
by 128 bytes, which is the period of TMA's widest swizzle, and are named by the number of their first piece.
Assembly cannot be handed shared memory, so that allocation must be the largest: Triton then puts it first.
"""

from collections.abc import Callable
from typing import Any

import torch
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.nvidia.hopper import TensorDescriptor

from .operands import in_tiles
from .sums import sums_layout, zero_sums

PIECE = gl.constexpr(8)
ROWS = gl.constexpr(gl.SliceLayout(1, sums_layout(PIECE.value, 16)))  # a value for each row of a piece
COLUMNS = gl.constexpr(gl.SliceLayout(0, sums_layout(PIECE.value, 16)))
_ROW_BYTES = 128
_WIDEST = 256  # of one instruction, and of one copy by TMA
_HELD = gl.constexpr(4)  # a thread's share of a piece of the sums
_UNITS = 64  # of 16 bytes, in a piece of an operand
_SWIZZLED = 1 << 30 | _UNITS  # the upper half of wgmma's descriptor of an operand
_KINDS = {"fp16": "k16.f32.f16.f16", "bf16": "k16.f32.bf16.bf16", "fp8e4nv": "k32.f32.e4m3.e4m3"}


def in_pieces(operand: torch.Tensor) -> TensorDescriptor:
    """A descriptor whose block is one piece, a power of two for Triton. `copying` sets its real height."""
    return in_tiles(operand, PIECE.value, _ROW_BYTES // operand.itemsize)


def copying(*rows: int | tuple[int, ...]) -> Callable[[Any], None]:
    """Amend a compiled kernel, so that its first descriptors copy this many rows at a time.

    A tuple gives the sizes of several axes before the last, and an empty one changes nothing.
    """

    def amend(compiled: Any) -> None:
        for layout, count in zip(compiled.metadata.tensordesc_meta, rows, strict=False):
            block, sizes = layout["block_size"], count if isinstance(count, tuple) else (count,)
            layout["block_size"] = [*block[: -1 - len(sizes)], *sizes, block[-1]]

    return amend


@gluon.constexpr_function
def part_width(width: int) -> int:
    """A width that is too much for one instruction is cut into equal parts."""
    return width // -(-width // _WIDEST)


@gluon.jit
def zero_pieces(WIDTH: gl.constexpr) -> tuple[gl.tensor, ...]:
    return (zero_sums(PIECE, 16),) * (WIDTH // PIECE)  # type: ignore[no-any-return]


@gluon.jit
def start_pieces(
    sums: gl.tuple,
    left: gl.tensor,
    right: gl.tensor,
    adds: gl.tensor | None,
    DTYPE: gl.constexpr,
    LAYERS: gl.constexpr = 1,
    PITCH: gl.constexpr = 0,
) -> tuple[gl.tensor, ...]:
    """Issue `left @ right.T`, which is added to `sums` if it `adds`, and else replaces them.

    The operands have `LAYERS` along K, which are `PITCH` pieces apart.
    """
    COUNT: gl.constexpr = len(sums)
    CODE: gl.constexpr = _product_code(COUNT, adds is not None, DTYPE.name, LAYERS, PITCH)
    operands = sums + (left, right, 0 if adds is None else adds.to(gl.int32))  # noqa: RUF005
    return gl.inline_asm_elementwise(CODE, _in_place(COUNT, 3), operands, (gl.float32,) * COUNT, False, _HELD)  # type: ignore[no-any-return]


@gluon.jit
def await_pieces(sums: gl.tuple, PENDING: gl.constexpr) -> tuple[gl.tensor, ...]:
    """Wait until only the last `PENDING` products are in flight."""
    COUNT: gl.constexpr = len(sums)
    CODE: gl.constexpr = _wait_code(PENDING)
    return gl.inline_asm_elementwise(CODE, _in_place(COUNT, 0), sums, (gl.float32,) * COUNT, False, _HELD)  # type: ignore[no-any-return]


@gluon.constexpr_function
def _in_place(pieces: int, others: int) -> str:
    held = pieces * _HELD.value
    return ",".join(["=f"] * held + [str(i) for i in range(held)] + ["r"] * (others * _HELD.value))


@gluon.constexpr_function
def _wait_code(pending: int) -> str:
    return f"wgmma.wait_group.sync.aligned {pending};"


@gluon.constexpr_function
def _product_code(pieces: int, may_add: bool, dtype: str, layers: int, pitch: int) -> str:
    held, width = _HELD.value, part_width(pieces * PIECE.value)
    left, right, adds = [f"${held * (2 * pieces + place)}" for place in range(3)]
    untransposed = "" if dtype == "fp8e4nv" else ", 0, 0"
    lines = [
        ".reg .b32 base, left, right, low; .reg .b64 a, b; .reg .pred adds;",
        "mov.u32 base, global_smem; bfe.u32 base, base, 4, 14;",
        f"mad.lo.u32 left, {left}, {_UNITS}, base; mad.lo.u32 right, {right}, {_UNITS}, base;",
        f"setp.ne.b32 adds, {adds}, 0; wgmma.fence.sync.aligned;",
    ]
    for depth in range(4 * layers):  # An instruction takes two units of each row.
        at = depth // 4 * pitch * _UNITS + depth % 4 * 2
        lines.append(f"add.u32 low, left, {at}; mov.b64 a, {{low, {_SWIZZLED}}};")
        for first in range(0, pieces, width // PIECE.value):
            sums = ", ".join([f"${held * first + i}" for i in range(held * width // PIECE.value)])
            lines.append(
                f"add.u32 low, right, {at + first * _UNITS}; mov.b64 b, {{low, {_SWIZZLED}}};"
                f" wgmma.mma_async.sync.aligned.m64n{width}{_KINDS[dtype]} {{{sums}}}, a, b,"
                f" {1 if depth else 'adds' if may_add else 0}, 1, 1{untransposed};"
            )
    return "{\n" + "\n".join(lines) + "\nwgmma.commit_group.sync.aligned;\n}"
