"""How a program learns the sum before its tile from the others, in one pass and in a fixed order.

Each publishes its tile's total, and adds up those of the earlier tiles in its row, with a thread for each.
Where a row has more tiles than that, the last of each group also publishes the group's total, which stands
for its tiles from the group after next. So no sum waits for a chain of others, and none depends on timing:
repeated calls agree to the bit.

A slot holds a total beside the number of the launch that wrote it. Every slot is written once in each launch,
so a program reads that number from its own slot, and nothing is ever cleared.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl

from ._threads import sum_of_all

_INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)  # It has no assembly, and runs programs in turn.
# Triton's own atomic would first move the word to another thread, through shared memory.
_PUBLISH = tl.constexpr("""{
    .reg .b64 old; .reg .pred chosen;
    setp.eq.b32 chosen, $3, 0;
    @chosen atom.relaxed.gpu.global.exch.b64 old, [$1], $2;
}""")
# Each thread waits for its own slot, so none that has arrived is read again.
_AWAIT = tl.constexpr("""{
    .reg .b64 word; .reg .b32 tag; .reg .pred arrived;
    mov.b64 word, $1;
AGAIN:
    mov.b64 {tag, $0}, word;
    setp.eq.b32 arrived, tag, $3;
    @arrived bra DONE;
    ld.relaxed.gpu.global.b64 word, [$2];
    bra AGAIN;
DONE:
}""")


class Slots:
    """Launches on one stream follow each other, so each stream needs one set."""

    def __init__(self, device: torch.device, count: int) -> None:
        self._device, self._count = device, count
        self._by_stream: dict[int, torch.Tensor] = {}

    def current(self) -> torch.Tensor:
        stream = 0
        if self._device.type == "cuda":
            with torch.cuda.device(self._device):
                if torch.cuda.is_current_stream_capturing():  # A graph may be replayed on any stream.
                    return self._new()
            stream = triton.runtime.driver.active.get_current_stream(self._device.index)
        if stream not in self._by_stream:
            self._by_stream[stream] = self._new()
        return self._by_stream[stream]

    def _new(self) -> torch.Tensor:
        return torch.zeros(self._count, dtype=torch.int64, device=self._device)


class Link(NamedTuple):
    slots: tl.tensor  # one for each tile, and then one for each whole group
    number: tl.tensor
    tiles: tl.tensor
    launches: tl.tensor  # before this one, modulo 2**31
    pause: tl.tensor


@triton.jit
def open_link(slots: tl.tensor, number: tl.tensor, tiles: tl.tensor, pause: tl.tensor) -> Link:
    return Link(slots, number, tiles, tl.load(slots + number).to(tl.int32), pause)


@triton.jit
def publish(link: Link, slot: tl.tensor, total: tl.tensor) -> None:
    """Every thread has the `total`, and the first writes it."""
    thread = tl.arange(0, total.shape[0])[:, None] * 32 + tl.arange(0, 32)[None, :]
    word = total.to(tl.int32, bitcast=True).to(tl.int64) << 32 | _launch(link).to(tl.int64)
    if _INTERPRETED:
        tl.store(link.slots + slot + thread, word, thread == 0)
    else:
        operands = [(link.slots + slot).to(tl.int64), word, thread]
        tl.inline_asm_elementwise(_PUBLISH, "=r,l,l,r", operands, tl.int32, False, 1)


@triton.jit
def look_back(
    link: Link, first: tl.tensor, total: tl.tensor, is_unbroken: tl.tensor, GROUPED: tl.constexpr
) -> tl.tensor:
    """The sum of the tiles' totals from `first` to this one. Programs start in order, so those are running.

    `total` is this tile's. If it `is_unbroken`, the same row goes on after it.
    """
    WARPS: tl.constexpr = total.shape[0]
    GROUP: tl.constexpr = 16 * WARPS
    thread, group = tl.arange(0, 2 * GROUP), link.number // GROUP
    if not _INTERPRETED and link.pause > 0:
        tl.inline_asm_elementwise("nanosleep.u32 $1;", "=r,r", [link.pause], tl.int32, False, 1)
    if GROUPED:
        near, far = (group - 1) * GROUP + thread, first // GROUP + thread
        groups = _read(link, link.tiles + far, far < group - 1)
    else:
        near = first + thread
    sums = _await(link, _read(link, near, (first <= near) & (near < link.number)))
    if GROUPED:
        if link.number % GROUP == GROUP - 1:
            own = sum_of_all(tl.where(is_unbroken & (thread >= GROUP), sums, 0.0), WARPS)
            publish(link, link.tiles + group, own + total)
        sums += _await(link, groups)
        for top in range(first // GROUP + 2 * GROUP, group - 1, 2 * GROUP):
            sums += _await(link, _read(link, link.tiles + top + thread, top + thread < group - 1))
    return sum_of_all(sums, WARPS)


@triton.jit
def _launch(link: Link) -> tl.tensor:
    return (link.launches + 1) & 0x7FFFFFFF


@triton.jit
def _read(link: Link, slots: tl.tensor, wanted: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """The slots' words and addresses. One that is not wanted reads as a total of 0 that has arrived."""
    addresses = link.slots + slots
    return tl.load(addresses, wanted, other=_launch(link).to(tl.int64), volatile=True), addresses


@triton.jit
def _await(link: Link, read: "tuple[tl.tensor, tl.tensor]") -> tl.tensor:
    words, addresses = read
    if _INTERPRETED:
        bits = (words >> 32).to(tl.int32)
    else:
        operands = [words, addresses.to(tl.int64), _launch(link)]
        bits = tl.inline_asm_elementwise(_AWAIT, "=r,l,l,r", operands, tl.int32, False, 1)
    return bits.to(tl.float32, bitcast=True)
