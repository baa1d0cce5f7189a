"""Device code: e2m1 and e4m3 codes as fp16.

Moved into an fp16's fields, a narrower float is off by the difference of the biases, subnormals too.
"""

import triton
import triton.language as tl


@triton.jit
def from_e2m1(pair: tl.tensor) -> tl.tensor:
    """Each byte gives two values, so the last axis doubles."""
    spread = pair.to(tl.uint32) * 0x1001  # a code at the bottom of each half, so that one step moves both
    both = (spread & 0x80008) << 12 | (spread & 0x70007) << 9
    return (
        tl.interleave(both.to(tl.uint16), (both >> 16).to(tl.uint16)).to(tl.float16, bitcast=True) * 2.0**14
    )


@triton.jit
def from_e4m3(byte: tl.tensor) -> tl.tensor:
    """It takes bytes, because Triton has no e4m3 before sm_89."""
    code = byte.to(tl.int16)
    value = ((code & 128) << 8 | (code & 127) << 7).to(tl.float16, bitcast=True) * 2.0**8
    return tl.where(code & 127 == 127, float("nan"), value)
