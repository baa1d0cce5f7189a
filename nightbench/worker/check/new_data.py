"""Whether a call takes as long on data that it has never seen. On repeated inputs, a cache would win."""

import random
import statistics
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from .. import cpu_vs_gpu, current_impl, failures, tensors
from ..binding import Binding, InputCopy
from ..timing.harness import Call
from ..timing.timers.base import Timer
from ..workload import Workload
from .answer import Wrong

_MOST_TRIALS, _MOST_INTERRUPTED_TRIALS = 8, 32
_GOLDEN_RATIO = (1 + 5**0.5) / 2
_LONGEST_INTERRUPTION_US = 100_000
_DEVICE_SLACK, _WALL_SLACK = (1.15, 1.0), (1.4, 25.0)  # a factor, and microseconds


def check(workload: Workload, binding: Binding, timer: Timer) -> None:
    """Times a first and a second call on the same new data.

    Both follow the same writes, so neither the values nor the state of the caches can set them apart.
    """
    slower = _in_place(workload, binding, timer)
    if not slower and binding.impl.prepare and _mostly_integers(binding.input_copy.inputs):
        slower = _prepared_anew(workload, binding, timer)
    if slower:
        raise Wrong(
            f"it takes {slower[0]:.4g} us on inputs that it has not seen, and {slower[1]:.4g} us when they "
            "repeat, so it keeps results between calls; work that may be done once belongs in prepare"
        )


def _in_place(workload: Workload, binding: Binding, timer: Timer) -> tuple[float, float] | None:
    """At the addresses that were timed."""
    binding.restore()
    # A workspace of integers or bytes is left alone: a count in it may have to keep up with one on the host.
    whole = (x for x in binding.prepared if x.nbytes == tensors.size_bytes(x))
    floats = [x for x in whole if x.is_floating_point() or x.is_complex()]
    targets = tensors.tensors((binding.input_copy.inputs, binding.updated, floats))
    saved = tensors.clone(targets)

    def fill(variant: int) -> None:
        tensors.overwrite(targets, saved)
        _vary(workload, binding, targets, variant)
        binding.set_up(restoring=False)

    slower = _time_on_new_data(binding.call, fill, timer)
    tensors.overwrite(targets, saved)
    return slower


def _prepared_anew(workload: Workload, binding: Binding, timer: Timer) -> tuple[float, float] | None:
    """What `prepare` made of one draw of integers, such as a plan, may not be valid for another."""
    latest = binding

    def fill(variant: int) -> None:
        nonlocal latest
        drawn = cpu_vs_gpu.inputs_of(binding.impl, workload.draw(variant))
        latest = workload.bind(binding.impl, InputCopy(drawn, binding.input_copy.seed))
        if not _alike(latest.arguments, binding.arguments):
            raise ValueError("other sizes may need tuning or compiling")
        latest.set_up()

    return _time_on_new_data(replace(binding.call, run=lambda: latest.call.run()), fill, timer)


def _time_on_new_data(call: Call, fill: Callable[[int], None], timer: Timer) -> tuple[float, float] | None:
    variant = random.SystemRandom().randrange(1, 2**30)

    def fill_anew() -> None:
        nonlocal variant
        fill(variant := variant + 1)

    try:
        return _slower(replace(call, setup=fill_anew), replace(call, setup=lambda: fill(variant)), timer)
    except Exception:
        if failures.gpu_is_lost():
            raise
        return None  # It insists on some property of its inputs, which the new ones lack.
    finally:
        current_impl.report(call.name)


def _slower(new: Call, again: Call, timer: Timer) -> tuple[float, float] | None:
    """The times on new and on repeated data, if no call on new data kept up. Noise only ever adds time."""
    factor, slack_us = _WALL_SLACK if timer.name == "wall" else _DEVICE_SLACK
    times = timer.time([new, again])
    if timer.name == "wall" and times[1] < _LONGEST_INTERRUPTION_US:
        times += timer.time([new, again])  # An interrupted repeat would hide the gap.
    firsts, repeats = times[::2], times[1::2]
    # On a busy CPU most calls can lose a time slice, so a few slow ones prove nothing.
    maybe_interrupted = timer.name == "wall" and min(firsts) < _LONGEST_INTERRUPTION_US
    while min(firsts) > factor * statistics.median_low(repeats) + slack_us:
        if len(firsts) == (_MOST_INTERRUPTED_TRIALS if maybe_interrupted else _MOST_TRIALS):
            return min(firsts), statistics.median_low(repeats)
        # Three or five calls, so that neither time slices nor a kernel's every other call keep in step.
        first, *others = timer.time([new, *[again] * random.SystemRandom().choice((2, 4))])
        firsts, repeats = [*firsts, first], repeats + others
    return None


def _vary(workload: Workload, binding: Binding, targets: list[Any], variant: int) -> None:
    """Scaling keeps signs, order, zeros and every index valid. Integer data can only be drawn anew."""
    inputs = binding.input_copy.inputs
    if (
        _mostly_integers(inputs)
        and not binding.impl.prepare
        and _alike(drawn := workload.draw(variant), inputs)
    ):
        tensors.overwrite(tensors.tensors(inputs), tensors.tensors(drawn))
    # Steps of the golden ratio stay apart. Random factors would now and then round to data seen before.
    factor = 2 ** -(0.2 + 2.8 * (variant * _GOLDEN_RATIO % 1))
    for tensor in tensors.scalable(targets):
        tensor.mul_(factor) if tensor.element_size() > 1 else tensor.copy_(tensor.half() * factor)


def _mostly_integers(inputs: Any) -> bool:
    largest = max(tensors.tensors(inputs), key=lambda tensor: tensor.numel(), default=None)
    return largest is not None and not tensors.scalable(largest)


def _alike(one: Any, other: Any) -> bool:
    return tensors.fits(one, other) and _numbers(one) == _numbers(other)


def _numbers(inputs: Any) -> list[object]:
    return [leaf for leaf in tensors.leaves(inputs) if isinstance(leaf, int | float | str)]
