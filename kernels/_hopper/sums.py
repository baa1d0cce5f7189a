"""Device code: the fp32 results of wgmma, in the registers of one warp group."""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import warpgroup_mma


@gluon.constexpr_function
def sums_layout(columns: int, operand_bits: int) -> gl.NVMMADistributedLayout:
    """Of every 64 rows and 8 columns, a thread holds two adjacent columns in two rows that are 8 apart."""
    return gl.NVMMADistributedLayout([3, 0], [4, 1], [16, columns, 256 // operand_bits])


@gluon.jit
def zero_sums(COLUMNS: gl.constexpr, OPERAND_BITS: gl.constexpr) -> gl.tensor:
    return gl.zeros((64, COLUMNS), gl.float32, sums_layout(COLUMNS, OPERAND_BITS))


@gluon.jit
def start_product(left: gl.tensor, right: gl.shared_memory_descriptor, spent: gl.tensor) -> gl.base_value:
    """Issue `left @ right.T` into the registers of `spent`, whose values are ignored."""
    return warpgroup_mma(left, right.permute((1, 0)), spent, use_acc=False, is_async=True)


@gluon.jit
def pinned(x: gl.tensor) -> gl.tensor:
    """Compute `x` here. LLVM would put it off, past the wgmma that overwrites what it is computed from."""
    return gl.inline_asm_elementwise("", "=r,0", [x], x.dtype, False, 1)


@gluon.jit
def per_row(values: gl.tensor, x: gl.tensor) -> gl.tensor:
    """A value for each row, as a column that broadcasts against `x`. No data moves."""
    return gl.convert_layout(values, gl.SliceLayout(1, x.type.layout), assert_trivial=True)[:, None]
