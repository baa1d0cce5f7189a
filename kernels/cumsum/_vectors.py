"""Device code: what one thread does with its vectors of 16 bytes.

A block is one vector for each thread, as [warp, 32 vectors]. In reverse, vectors are dealt out from the right
and their elements are listed from the right, so nothing is ever flipped.

`SPACING` is 0 where rows start only between vectors. Otherwise it is a row's length, or at most a vector's.
"""

import triton
import triton.language as tl

WORDS = tl.constexpr(4)  # in a vector


@triton.jit
def first_block(
    WARPS: tl.constexpr, HELD: tl.constexpr, UNITS: tl.constexpr, REVERSE: tl.constexpr
) -> tl.tensor:
    """Where a tile's first block lies, with `UNITS` to a vector. Each warp has `HELD` blocks in a row."""
    warp, place = tl.arange(0, WARPS)[:, None], tl.arange(0, 32 * UNITS)[None, :]
    if REVERSE:
        warp, place = WARPS - 1 - warp, (32 * HELD - 1 - place // UNITS) * UNITS + place % UNITS
    return warp * (32 * HELD * UNITS) + place


@triton.jit
def load_blocks(
    x: tl.tensor,
    vectors: tl.tensor,
    WARPS: tl.constexpr,
    HELD: tl.constexpr,
    REVERSE: tl.constexpr,
) -> tuple[tl.tensor, ...]:
    """A tile, of which `vectors` exist. As 16-bit values, each would take a register from the start."""
    words, places = x.to(tl.pointer_type(tl.int32)), first_block(WARPS, HELD, WORDS, REVERSE)
    blocks = ()  # type: tuple[tl.tensor, ...]
    for held in tl.static_range(HELD):
        shift = (-held if REVERSE else held) * 32 * WORDS
        blocks += (tl.load(words + places + shift, places < vectors * WORDS - shift),)
    return blocks


@triton.jit
def unpack(block: tl.tensor, DTYPE: tl.constexpr, REVERSE: tl.constexpr) -> tuple[tl.tensor, ...]:
    """A vector's elements in fp32, in the order of the scan. Each is [warp, lane]."""
    words = _unzip(block, WORDS)
    elements = ()  # type: tuple[tl.tensor, ...]
    for place in tl.static_range(WORDS):
        word = words[place]
        if tl.float32 == DTYPE:
            more = (word.to(tl.float32, bitcast=True),)  # type: tuple[tl.tensor, ...]
        else:
            low, high = _widen(word, DTYPE)
            more = (high, low) if REVERSE else (low, high)
        elements = more + elements if REVERSE else elements + more
    return elements


@triton.jit
def tail_total(elements: tl.tuple, until: tl.tensor, SPACING: tl.constexpr) -> tl.tensor:
    """The sum of those in the last one's row. The next row starts `until` elements after the first."""
    COUNT: tl.constexpr = len(elements)
    start = tl.where(until < COUNT, until, 0)
    if SPACING > 0 and SPACING < COUNT:
        start += (COUNT - 1 - until) // SPACING * SPACING
    total = elements[COUNT - 1]
    for place in tl.static_range(COUNT - 2, -1, -1):
        more = total + elements[place]
        total = more if SPACING == 0 else tl.where(place >= start, more, total)
    return total


@triton.jit
def running_sums(
    elements: tl.tuple, total: tl.tensor, until: tl.tensor, SPACING: tl.constexpr, REVERSE: tl.constexpr
) -> tl.tensor:
    """The sums from `total` on, as a block. They begin anew with each row."""
    sums = ()  # type: tuple[tl.tensor, ...]
    for place in tl.static_range(len(elements)):
        element, starts = elements[place], until == (place % SPACING if SPACING > 0 else place)
        if SPACING == 0 and place > 0:
            total += element
        elif place < len(elements) - 1:
            total = tl.where(starts, element, total + element)
        else:  # In the other form, LLVM would round the last sum by itself, with a slow instruction.
            total = tl.where(starts, 0.0, total) + element
        sums = (total,) + sums if REVERSE else sums + (total,)  # noqa: RUF005
    return _zip(sums, 0, 1)


@triton.jit
def _widen(word: tl.tensor, DTYPE: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    if tl.bfloat16 == DTYPE:
        low, high = (word << 16).to(tl.float32, bitcast=True), (word & -65536).to(tl.float32, bitcast=True)
    else:
        low = word.to(tl.int16).to(DTYPE, bitcast=True).to(tl.float32)
        high = (word >> 16).to(tl.int16).to(DTYPE, bitcast=True).to(tl.float32)
    return low, high


@triton.jit
def _unzip(block: tl.tensor, COUNT: tl.constexpr) -> tuple[tl.tensor, ...]:
    """Every `COUNT`th column, from each of the first `COUNT`. No data moves."""
    if COUNT == 1:
        parts = (block,)  # type: tuple[tl.tensor, ...]
    else:
        even, odd = block.reshape(block.shape[0], block.shape[1] // 2, 2).split()
        evens, odds, parts = _unzip(even, COUNT // 2), _unzip(odd, COUNT // 2), ()
        for place in tl.static_range(COUNT // 2):
            parts += (evens[place], odds[place])
    return parts


@triton.jit
def _zip(parts: tl.tuple, FIRST: tl.constexpr, STEP: tl.constexpr) -> tl.tensor:
    """The columns of `parts[FIRST::STEP]`, in turns."""
    if len(parts) == STEP:
        block = parts[FIRST]
    else:
        both = tl.join(_zip(parts, FIRST, 2 * STEP), _zip(parts, FIRST + STEP, 2 * STEP))
        block = both.reshape(both.shape[0], 2 * both.shape[1])
    return block
