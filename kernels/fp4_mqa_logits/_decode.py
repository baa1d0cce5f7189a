"""Device code: MXFP4 rows as e5m2 or bf16, both exactly.

A row is 16 int32 words of eight codes. Each word comes out as its even elements and then its odd ones,
which leaves the product of two decoded rows as it was. Gluon gives every range a layout, so the caller makes
`word`, the range from 0 to 16.
"""

import triton
import triton.language as tl

from ._format import WIDEST_SPAN

GROUP = tl.constexpr(32)  # keys that one program decodes, and that share a flag for wide rows
_WIDEST_SPAN = tl.constexpr(WIDEST_SPAN)
_TRUE_BIAS = tl.constexpr(14)  # Added to the exponent of a code, this gives the same value in e5m2.
_TOP_BIAS = tl.constexpr(27)  # This takes the largest code to the largest finite exponent.
_TOP_TO_TRUE = tl.constexpr(2.0 ** (_TRUE_BIAS.value - _TOP_BIAS.value))


@triton.jit
def load_words(codes: tl.tensor, rows: tl.tensor, word: tl.tensor, present: tl.tensor) -> tl.tensor:
    return tl.load(codes + rows[:, None] * 16 + word[None, :], present[:, None], other=0)


@triton.jit
def any_wide(scales: tl.tensor) -> tl.tensor:
    """1 if the exponents of any of these rows are too far apart for `as_e5m2`, and else 0."""
    least, most = extremes(scales)
    return tl.max((most - least > _WIDEST_SPAN).to(tl.int32))


@triton.jit
def any_wide_key(wide: tl.tensor, begin: tl.tensor, end: tl.tensor, lanes: tl.tensor) -> tl.tensor:
    """The same of the groups that hold these keys. `lanes` is a range, as long as one step."""
    found, stop = 0 * lanes, tl.cdiv(end, GROUP)
    for step in range(begin // GROUP, stop, lanes.shape[0]):
        found |= tl.load(wide + step + lanes, step + lanes < stop, other=0)
    return tl.max(found)


@triton.jit
def as_e5m2(words: tl.tensor, scales: tl.tensor, word: tl.tensor) -> tl.tensor:
    """The rows, each divided by its `e5m2_factors`."""
    _, most = extremes(scales)
    return _rebiased(words, _exponents(scales, word) - most[:, None] + _TOP_BIAS).to(
        tl.float8e5, bitcast=True
    )


@triton.jit
def e5m2_factors(scales: tl.tensor) -> tl.tensor:
    _, most = extremes(scales)
    return power_of_two(most) * _TOP_TO_TRUE


@triton.jit
def as_bf16(words: tl.tensor, scales: tl.tensor, word: tl.tensor) -> tl.tensor:
    # e5m2 is the upper byte of fp16. sm_80 has no instruction that converts it.
    values = (_rebiased(words, _TRUE_BIAS).to(tl.int16) << 8).to(tl.float16, bitcast=True)
    factors = power_of_two(_exponents(scales, word))
    for _ in tl.static_range(3):
        factors = tl.join(factors, factors)
    return (values.to(tl.float32) * factors.reshape(values.shape)).to(tl.bfloat16)


@triton.jit
def _rebiased(words: tl.tensor, bias: tl.tensor) -> tl.tensor:
    """The codes as the bytes of e5m2, with `bias` added to their exponents, a word at a time."""
    normal = (words >> 1 | words >> 2) & 0x11111111
    nonzero = (normal | words) & 0x11111111
    # The subnormal 0.5 becomes a normal number with exponent 0 and no fraction.
    words ^= nonzero ^ normal
    both = tl.join(_low_nibbles(words, nonzero, bias), _low_nibbles(words >> 4, nonzero >> 4, bias))
    # The last join varies fastest.
    quarters = tl.join(tl.join(both, both >> 16), tl.join(both >> 8, both >> 24))
    return quarters.to(tl.int8).reshape(words.shape[0], 128)


@triton.jit
def _low_nibbles(words: tl.tensor, nonzero: tl.tensor, bias: tl.tensor) -> tl.tensor:
    return (words & 0x08080808) * 16 + (words & 0x07070707) * 2 + (nonzero & 0x01010101) * (bias * 4)


@triton.jit
def _exponents(scales: tl.tensor, word: tl.tensor) -> tl.tensor:
    """The ue8m0 byte that applies to each word of each row."""
    return scales[:, None] >> (word // 4 * 8)[None, :] & 0xFF


@triton.jit
def extremes(scales: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    a, b, c, d = scales & 0xFF, scales >> 8 & 0xFF, scales >> 16 & 0xFF, scales >> 24 & 0xFF
    return tl.minimum(tl.minimum(a, b), tl.minimum(c, d)), tl.maximum(tl.maximum(a, b), tl.maximum(c, d))


@triton.jit
def power_of_two(exponents: tl.tensor) -> tl.tensor:
    # 2**-127 is subnormal in fp32.
    return tl.maximum(exponents << 23, 1 << 22).to(tl.float32, bitcast=True)
