"""Times implementations against each other: pilot, warm up, sample, and sample again if disturbed."""

import statistics
from collections.abc import Mapping
from dataclasses import dataclass, field

from ...method import Method
from ...records import Conditions
from .busy_loop import TURN_S, BusyLoop
from .cooldown import STEP_OVERHEAD_S
from .harness import Call, Harness
from .monitor import summarise
from .sampler import ImplCalls, Sampler, outclassed, tiers
from .timers import timer_for, tracer_for
from .timers.base import ProfilerUnavailable, Timer, Untimeable
from .timers.traced import TracedTimer, device_time

_MOST_SAMPLE_SETS = 3
_WARMUP_US, _MOST_WARMUP_CALLS = 1000, 10
_SHORT_CPU_US = 200  # A check leaves the CPU's caches cold, which adds microseconds unless a call goes first.
_EVENT_TIMERS = ("events", "cudagraph")


@dataclass
class SampleSet:
    """One complete sampling of all implementations."""

    timer: str
    notes: list[str]
    conditions: Conditions = field(default_factory=Conditions)
    samples: dict[str, list[float]] = field(default_factory=dict)
    tiers: dict[str, int] = field(default_factory=dict)
    stopped: dict[str, str] = field(default_factory=dict)
    launches: dict[str, list[str]] = field(default_factory=dict)
    on_one_stream: set[str] = field(default_factory=set)  # seen to use none but the caller's


def interleaved(impls: Mapping[str, ImplCalls], harness: Harness) -> list[SampleSet]:
    """Every sample set in order: the last counts, and those before it were disturbed."""
    harness.cooldown.wait_for_clock(fully=True)
    notes = [harness.note] if harness.note else []
    timer = timer_for(harness.method.timer, harness)
    if harness.method.timer not in (timer.name, Method.timer):
        notes.append(f"timed with {timer.name}, because {harness.method.timer} needs a GPU")
    try:
        return _sample_sets(impls, timer, notes)
    except ProfilerUnavailable as error:
        note = f"timed with events, because {timer.name} failed: {error}"
        return _sample_sets(impls, timer_for("events", harness), [*notes, note])


def _warm_up(impl: ImplCalls, time_us: float, harness: Harness) -> None:
    # By default a long call gets none: it has been run already, and more would only heat the card.
    asked = harness.method.warmup
    count = min(int(_WARMUP_US / time_us), _MOST_WARMUP_CALLS) if asked is None else asked
    for call in harness.steps([impl.calls[index % len(impl.calls)] for index in range(count)]):
        call.once()


def _sample_sets(impls: Mapping[str, ImplCalls], timer: Timer, notes: list[str]) -> list[SampleSet]:
    times_us, launches, on_one_stream = _pilot([impl.calls[0] for impl in impls.values()], timer)
    sets: list[SampleSet] = []
    while len(sets) < _MOST_SAMPLE_SETS and (not sets or sets[-1].conditions.disturbed):
        sets.append(SampleSet(timer.name, list(notes), launches=launches, on_one_stream=on_one_stream))
        _sample(sets[-1], impls, timer, times_us)
    return sets


def _pilot(calls: list[Call], timer: Timer) -> tuple[dict[str, float], dict[str, list[str]], set[str]]:
    """Each call's rough time and, where a profiler can tell, its launches and whether it uses one stream."""
    names = [call.name for call in calls]
    if not timer.harness.on_gpu or any(call.on_cpu for call in calls):
        # The least of a few, since one interrupted call would put its implementation in the wrong tier.
        return {call.name: min(timer.time([call] * 2)) for call in calls}, {}, set()
    tracer = tracer_for(timer)
    try:
        traces = dict(zip(names, tracer.trace(calls), strict=True))
    except ProfilerUnavailable:
        if isinstance(timer, TracedTimer):
            raise
        times_us = dict(zip(names, timer.time(calls), strict=True))
        if timer.name in _EVENT_TIMERS:
            nothing_us = statistics.median(timer.time([Call("", lambda: None)] * 5))
            _refuse_unseen(times_us, dict.fromkeys(names, 1.3 * nothing_us), timer)
        return times_us, {}, set()
    times_us = {name: device_time(name, trace) for name, trace in traces.items()}
    if timer.name in _EVENT_TIMERS:
        floors_us = {name: 0.7 * time_us for name, time_us in times_us.items()}
        _refuse_unseen(dict(zip(names, timer.time(calls), strict=True)), floors_us, timer)
    launches = {name: [activity.name for activity in trace] for name, trace in traces.items()}
    streams = {name: {activity.stream for activity in trace} for name, trace in traces.items()}
    return times_us, launches, {name for name in names if streams[name] == {tracer.callers_stream}}


def _refuse_unseen(times_us: Mapping[str, float], floors_us: Mapping[str, float], timer: Timer) -> None:
    for name, time_us in times_us.items():
        if time_us < floors_us[name]:
            cause = "it launched nothing, or on a stream that it does not join"
            raise Untimeable(name, f"the {timer.name} timer cannot see the call's work: {cause}")


def _sample(
    sampled: SampleSet, impls: Mapping[str, ImplCalls], timer: Timer, times_us: Mapping[str, float]
) -> None:
    harness, slow, readings = timer.harness, outclassed(impls, times_us), []
    for index, names in enumerate(tiers(impls, times_us)):
        tier, briefly = {name: impls[name] for name in names}, names[0] in slow
        checked = any(impls[name].calls[0].check for name in names)
        if checked and harness.checks_each_call and min(map(times_us.__getitem__, names)) < _SHORT_CPU_US:
            harness.kept_warm |= set(names)
        for name in names:
            _warm_up(impls[name], times_us[name], harness)
        harness.cooldown.wait_for_clock(fully=False)
        loops: dict[str, BusyLoop] = {}
        if harness.on_gpu and harness.method.regime == "sustained" and not impls[names[0]].calls[0].on_cpu:
            loops = {name: BusyLoop(impls[name].calls[0], times_us[name], harness) for name in names}
            sampled.notes += [loop.note for loop in loops.values() if loop.note]
            # A baseline that is in no ratio takes the card as hot as the others have just left it.
            if not briefly:
                loops[names[0]].heat()
        harness.cooldown.start_readings()
        calls_s = sum(times_us[name] * 1e-6 * (2 + (name in harness.kept_warm)) for name in names)
        round_s = calls_s + STEP_OVERHEAD_S * len(names) + TURN_S * len(loops)
        sampler = Sampler(tier, timer, loops)
        stopped = sampler.sample(round_s, briefly=briefly)
        if not briefly:
            readings += harness.cooldown.end_readings()
        sampled.samples |= sampler.samples
        sampled.tiers |= dict.fromkeys(names, index)
        sampled.stopped |= dict.fromkeys(names, stopped)
    sampled.conditions = summarise(readings, harness.method.regime)
