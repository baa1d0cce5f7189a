"""Gluon device code: 64 rows of 128 NVFP4 elements, decoded straight into the registers that wgmma reads.

Codes are held as [row, quarter, word]. A quarter of a row is one thread's: four words of eight codes, under a
pair of scales.
"""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl

# Moved into an fp16's fields, a code reads as its value / 2**14. The largest scale leaves room to make up for
# half of that, and the smallest product is still exact, as a subnormal.
GAIN = gl.constexpr(2.0**-7)
_TWICE_128 = gl.constexpr(0x58005800)  # in fp16

_CODES = gl.constexpr(
    gl.DistributedLinearLayout(
        reg_bases=[[0, 0, 1], [0, 0, 2], [8, 0, 0]],
        lane_bases=[[0, 1, 0], [0, 2, 0], [1, 0, 0], [2, 0, 0], [4, 0, 0]],
        warp_bases=[[16, 0, 0], [32, 0, 0]],
        block_bases=[],
        shape=[64, 4, 4],
    )
)
_WORDS = gl.constexpr(gl.SliceLayout(0, gl.SliceLayout(1, _CODES.value)))


@gluon.jit
def places_of_codes(top: gl.tensor, rows: gl.tensor, steps: gl.tensor) -> gl.tensor:
    """The quarters of the first step of the rows from `top`. The last row stands in for later ones."""
    row = top + gl.arange(0, 64, gl.SliceLayout(1, gl.SliceLayout(2, _CODES)))[:, None, None]
    quarter = gl.arange(0, 4, gl.SliceLayout(0, gl.SliceLayout(2, _CODES)))[None, :, None]
    return gl.minimum(row, rows - 1).to(gl.int64) * steps * 4 + quarter


@gluon.jit
def load_codes(
    codes: gl.tensor, scales: gl.tensor, places: gl.tensor, wanted: gl.tensor
) -> tuple[gl.tensor, gl.tensor]:
    word = gl.arange(0, 4, _WORDS)[None, None, :]
    return gl.load(codes + places * 4 + word, wanted), gl.load(scales + places, wanted)


@gluon.jit
def decoded(words: gl.tensor, scale_pairs: gl.tensor, SUMS: gl.constexpr) -> gl.tensor:
    """The values times GAIN, in fp16, as the left operand of a product whose result is laid out as SUMS."""
    scale_codes = scale_pairs.to(gl.int32) >> (gl.arange(0, 4, _WORDS) // 2 * 8)[None, None, :] & 0xFF
    scales = gl.inline_asm_elementwise(
        "{ .reg .b16 codes; .reg .b32 values; cvt.u16.u32 codes, $1;"
        " cvt.rn.f16x2.e4m3x2 values, codes; mul.f16x2 $0, values, $2; }",
        "=r,r,r",
        [scale_codes * 0x101, _TWICE_128],
        gl.int32,
        True,
        1,
    )
    a0, a1 = _two_values(words, scales)
    b0, b1 = _two_values(words >> 4, scales)
    c0, c1 = _two_values(words >> 8, scales)
    d0, d1 = _two_values(words >> 12, scales)
    lows, highs = gl.join(gl.join(a0, c0), gl.join(b0, d0)), gl.join(gl.join(a1, c1), gl.join(b1, d1))
    # Along K, wgmma's threads take turns with two elements each.
    values = gl.join(lows, highs).permute(0, 2, 3, 4, 1, 5).reshape(64, 128)
    return gl.convert_layout(values, gl.DotOperandLayout(0, SUMS, 2), assert_trivial=True)


@gluon.jit
def _two_values(words: gl.tensor, scales: gl.tensor) -> tuple[gl.tensor, gl.tensor]:
    """Of the codes at the bottom of a word's two halves."""
    both = (words & 0x80008) << 12 | (words & 0x70007) << 9
    return gl.inline_asm_elementwise(  # type: ignore[no-any-return]
        "{ .reg .b32 values; mul.f16x2 values, $2, $3; mov.b32 {$0, $1}, values; }",
        "=h,=h,r,r",
        [both, scales],
        (gl.float16, gl.float16),
        True,
        1,
    )
