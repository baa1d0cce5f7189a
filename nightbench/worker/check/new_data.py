"""Whether a call takes as long on data that it has never seen. On repeated inputs, a cache would win."""

import random
import statistics
from collections.abc import Callable
from typing import Any

from .. import current_impl, failures, tensors
from ..binding import Binding
from ..timing.harness import Call
from ..timing.timers.base import Timer
from ..workload import Workload
from .answer import Wrong

_MOST_TRIALS = 8
_GOLDEN_RATIO = (1 + 5**0.5) / 2
_LONGEST_INTERRUPTION_US = 100_000
_DEVICE_SLACK, _WALL_SLACK = (1.15, 1.0), (1.4, 25.0)  # a factor, and microseconds


def check(workload: Workload, binding: Binding, timer: Timer) -> None:
    """Times a first and a second call on the same new data, at the addresses that were timed.

    Both follow the same writes, so neither the values nor the state of the caches can set them apart.
    """
    binding.restore()
    # A workspace of integers or bytes is left alone: a count in it may have to keep up with one on the host.
    whole = (x for x in binding.prepared if x.nbytes == tensors.size_bytes(x))
    floats = [x for x in whole if x.is_floating_point() or x.is_complex()]
    targets = tensors.tensors((binding.input_copy.inputs, binding.updated, floats))
    saved, variant = tensors.clone(targets), random.SystemRandom().randrange(1, 2**30)

    def fill(*, new: bool) -> None:
        nonlocal variant
        variant += new
        tensors.overwrite(targets, saved)
        _vary(workload, binding, targets, variant)
        binding.set_up(restoring=False)

    def call(setup: Callable[[], None]) -> Call:
        return Call(binding.call.name, binding.call.run, setup, binding.call.on_cpu)

    try:
        slower = _slower(call(lambda: fill(new=True)), call(lambda: fill(new=False)), timer)
    except Exception:
        if failures.gpu_is_lost():
            raise
        slower = None  # It insists on some property of its inputs, which scaling does not keep.
    finally:
        current_impl.report(binding.call.name)
    tensors.overwrite(targets, saved)
    if slower:
        raise Wrong(
            f"it takes {slower[0]:.4g} us on inputs that it has not seen, and {slower[1]:.4g} us when they "
            "repeat, so it keeps results between calls; work that may be done once belongs in prepare"
        )


def _slower(new: Call, again: Call, timer: Timer) -> tuple[float, float] | None:
    """The times on new and on repeated data, if no call on new data kept up. Noise only ever adds time."""
    factor, slack_us = _WALL_SLACK if timer.name == "wall" else _DEVICE_SLACK
    times = timer.time([new, again])
    if timer.name == "wall" and times[1] < _LONGEST_INTERRUPTION_US:
        times += timer.time([new, again])  # An interrupted repeat would hide the gap.
    firsts, repeats = times[::2], times[1::2]
    while min(firsts) > factor * statistics.median_low(repeats) + slack_us:
        if len(firsts) == _MOST_TRIALS:
            return min(firsts), statistics.median_low(repeats)
        # Three calls, so that a kernel which is slower on every other call does not keep in step.
        first, *others = timer.time([new, again, again])
        firsts, repeats = [*firsts, first], repeats + others
    return None


def _vary(workload: Workload, binding: Binding, targets: list[Any], variant: int) -> None:
    """Scaling keeps signs, order, zeros and every index valid. Integer data can only be drawn anew."""
    inputs = binding.input_copy.inputs
    largest = max(tensors.tensors(inputs), key=lambda tensor: tensor.numel(), default=None)
    if largest is not None and not tensors.scalable(largest) and not binding.impl.prepare:
        drawn = workload.draw(variant)
        if tensors.fits(drawn, inputs) and _numbers(drawn) == _numbers(inputs):
            tensors.overwrite(tensors.tensors(inputs), tensors.tensors(drawn))
    # Steps of the golden ratio stay apart. Random factors would now and then round to data seen before.
    factor = 2 ** -(0.2 + 2.8 * (variant * _GOLDEN_RATIO % 1))
    for tensor in tensors.scalable(targets):
        tensor.mul_(factor) if tensor.element_size() > 1 else tensor.copy_(tensor.half() * factor)


def _numbers(inputs: Any) -> list[object]:
    return [leaf for leaf in tensors.leaves(inputs) if isinstance(leaf, int | float | str)]
