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
def look_back(segment: Segment, total: tl.tensor, GROUP: tl.constexpr) -> tl.tensor:
    """The sum before a segment. Programs start in order, so those that it waits for are running."""
    slots, place, segments, launches = segment
    launch = (launches + 1) & 0x7FFFFFFF
    _publish(slots + place, total, launch)
    group = place // GROUP
    if place % GROUP == GROUP - 1:
        others = _await_sum(slots + group * GROUP, GROUP - 1, launch, 2 * GROUP)
        _publish(slots + segments + group, others + total, launch)
    older = tl.maximum(group - 1, 0)
    before = _await_sum(slots + segments, older, launch, 2 * GROUP)
    return before + _await_sum(slots + older * GROUP, place - older * GROUP, launch, 2 * GROUP)


@triton.jit
def _await_sum(slots: tl.tensor, count: tl.tensor, launch: tl.tensor, WIDTH: tl.constexpr) -> tl.tensor:
    total, first = 0.0, 0
    while first < count:
        places = first + tl.arange(0, WIDTH)
        words = tl.load(slots + places, places < count, other=0, volatile=True)
        values = (words >> 32).to(tl.int32).to(tl.float32, bitcast=True)
        missing = ((places < count) & (words.to(tl.int32) != launch)).to(tl.int32)
        found, late = tl.reduce((values, missing), 0, _add_both)
        total += tl.where(late == 0, found, 0.0)
        first += tl.where(late == 0, WIDTH, 0)
    return total


@triton.jit
def _publish(slot: tl.tensor, total: tl.tensor, launch: tl.tensor) -> None:
    word = total.to(tl.int32, bitcast=True).to(tl.int64) << 32 | launch.to(tl.int64)
    tl.atomic_xchg(slot, word, sem="relaxed")


@triton.jit
def _add_both(a: tl.tensor, b: tl.tensor, c: tl.tensor, d: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    return a + c, b + d
