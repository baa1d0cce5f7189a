"""How the programs that share a row learn the sum before their segment, in one pass and in a fixed order.

Each publishes its segment's total, and the last of a group also publishes the group's. A program adds up the
earlier segments of its own group and of the one before, and the totals of all groups before those. So no sum
waits for a chain of others, and none depends on timing: repeated calls agree to the bit.

A slot holds a total beside the number of the launch that wrote it. Every slot is written once in each launch,
so a program reads that number from its own slot, and nothing is ever cleared.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl

_INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)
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


class Segment(NamedTuple):
    slots: tl.tensor  # its row's: one for each segment, and then one for each whole group
    place: tl.tensor
    segments: tl.tensor
    launches: tl.tensor  # before this one, modulo 2**31


@triton.jit
def open_segment(slots: tl.tensor, place: tl.tensor, segments: tl.tensor) -> Segment:
    return Segment(slots, place, segments, tl.load(slots + place).to(tl.int32))


@triton.jit
def publish(segment: Segment, slot: tl.tensor, total: tl.tensor) -> None:
    word = total.to(tl.int32, bitcast=True).to(tl.int64) << 32 | _launch(segment).to(tl.int64)
    tl.atomic_xchg(segment.slots + slot, word, sem="relaxed")


@triton.jit
def look_back(segment: Segment, total: tl.tensor, GROUP: tl.constexpr) -> tl.tensor:
    """The sum before a segment. Programs start in order, so those that it waits for are running."""
    place, segments = segment.place, segment.segments
    group, lane = place // GROUP, tl.arange(0, GROUP)
    own = _read(segment, group * GROUP + lane, lane < place % GROUP)
    previous = _read(segment, (group - 1) * GROUP + lane, group > 0)
    older = _read(segment, segments + lane, lane < group - 1)
    before = _await(segment, own)
    if place % GROUP == GROUP - 1:
        publish(segment, segments + group, tl.sum(before) + total)
    before += _await(segment, previous) + _await(segment, older)
    for first in range(GROUP, group - 1, GROUP):
        before += _await(segment, _read(segment, segments + first + lane, first + lane < group - 1))
    return tl.sum(before)


@triton.jit
def _launch(segment: Segment) -> tl.tensor:
    return (segment.launches + 1) & 0x7FFFFFFF


@triton.jit
def _read(segment: Segment, slots: tl.tensor, wanted: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """The slots' words and addresses. One that is not wanted reads as a total of 0 that has arrived."""
    addresses = segment.slots + slots
    return tl.load(addresses, wanted, other=_launch(segment).to(tl.int64), volatile=True), addresses


@triton.jit
def _await(segment: Segment, read: "tuple[tl.tensor, tl.tensor]") -> tl.tensor:
    words, addresses = read
    if _INTERPRETED:  # It has no assembly, and runs one program after another.
        bits = (words >> 32).to(tl.int32)
    else:
        operands = [words, addresses.to(tl.int64), _launch(segment)]
        bits = tl.inline_asm_elementwise(_AWAIT, "=r,l,l,r", operands, tl.int32, False, 1)
    return bits.to(tl.float32, bitcast=True)
