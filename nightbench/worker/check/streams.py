"""Whether a call's work on other streams waits for the caller's stream, and is joined to it again."""

import contextlib

import torch

from .. import tensors
from ..binding import Binding
from ..timing.timers import tracer_for
from ..timing.timers.base import ProfilerUnavailable, Timer
from ..timing.timers.traced import Activity
from .answer import Wrong, seen
from .repeats import Repeats

# About 10 ms, in which the host queues the whole call, and 100 ms for a host that took longer.
_BLOCK_CYCLES = (20_000_000, 200_000_000)
# On an H200, joined work ends 1.0 to 1.4 us before the next kernel starts. A short kernel that is not joined
# may end up to 0.4 us before it, on one stream in eight: those seem to share the caller's hardware queue.
_JOIN_US = 0.6


def check(binding: Binding, timer: Timer, repeats: Repeats) -> None:
    """The caller's stream is blocked, and the inputs arrive only behind the block.

    Work that does not wait then reads zeros. Work that is not joined runs into the caller's next kernel.
    """
    for cycles in _BLOCK_CYCLES:
        activities, still_blocked = _behind_a_block(binding, timer, cycles)
        if late := unjoined(activities):
            raise Wrong(
                f"it returned while {late.name[:60]} was still to finish on another stream; "
                "let the caller's stream wait for that one"
            )
        with seen(
            "with its inputs still being written on the caller's stream, "
            "which its other streams must wait for"
        ):
            repeats.compare(binding)
        if still_blocked:
            return


def _behind_a_block(binding: Binding, timer: Timer, cycles: int) -> tuple[list[Activity], bool]:
    """The trace of one call between two marks, and whether the host queued all of it in time."""
    harness, block_ended = timer.harness, torch.Event("cuda")
    still_blocked: bool | None = None

    def work() -> None:
        nonlocal still_blocked
        harness.mark()
        binding.restore()
        binding.reseed()
        inputs = tensors.tensors((binding.input_copy.inputs, binding.arguments))
        with tensors.zeroed([tensor for tensor in inputs if tensor.is_cuda]):
            harness.synchronise()
            torch.cuda._sleep(cycles)
            block_ended.record()
        binding.call.once()
        harness.mark()
        still_blocked = not block_ended.query()
        harness.synchronise()

    activities: list[Activity] = []
    with contextlib.suppress(ProfilerUnavailable):
        activities = sorted(tracer_for(timer).record(work))
    if still_blocked is None:  # The profiler did not start.
        work()
    return activities, bool(still_blocked)


def unjoined(activities: list[Activity]) -> Activity | None:
    """One that the second of two marks did not wait for, if both were recorded."""
    marks = [activity for activity in activities if activity.name == activities[0].name]
    if len(marks) != 2:
        return None
    others = (activity for activity in activities if activity.stream != marks[1].stream)
    return next((activity for activity in others if activity.end_us > marks[1].start_us - _JOIN_US), None)
