"""Times implementations against each other: pilot, warm up, sample, and sample again if disturbed."""

from __future__ import annotations

import statistics
from collections.abc import Mapping
from dataclasses import dataclass, field

from ...method import Method
from ...records import Conditions, Role
from .call import Call
from .pace import STEP_OVERHEAD_S
from .rig import Rig
from .sampler import Entrant, Sampler, tiers
from .timers import timer_for
from .timers.base import ProfilerUnavailable, Timer, Untimeable
from .timers.cupti import Cupti
from .timers.traced import TracedTimer, device_time
from .watch import summarise

_MOST_TAKES = 3
_WARMUP_US, _MOST_WARMUP_CALLS = 3000, 10
_EVENT_TIMERS = ("events", "cudagraph")


@dataclass
class Take:
    """One complete sampling of all implementations."""

    timer: str
    notes: list[str]
    conditions: Conditions = field(default_factory=Conditions)
    samples: dict[str, list[float]] = field(default_factory=dict)
    tiers: dict[str, int] = field(default_factory=dict)
    stopped: dict[str, str] = field(default_factory=dict)
    launches: dict[str, list[str]] = field(default_factory=dict)


def interleaved(entrants: Mapping[str, Entrant], rig: Rig) -> list[Take]:
    """Every take in order: the last counts, and those before it were disturbed. Each call has run before."""
    rig.pace.settle(fully=True)
    notes = [rig.note] if rig.note else []
    timer = timer_for(rig.method.timer, rig)
    if rig.method.timer not in (timer.name, Method.timer):
        notes.append(f"timed with {timer.name}, because {rig.method.timer} needs a GPU")
    try:
        return _takes(entrants, timer, notes)
    except ProfilerUnavailable as error:
        note = f"timed with events, because {timer.name} failed: {error}"
        return _takes(entrants, timer_for("events", rig), [*notes, note])


def _warm_up(entrant: Entrant, time_us: float, rig: Rig) -> None:
    # By default a long call gets none: it has been run already, and more would only heat the card.
    asked = rig.method.warmup
    count = min(int(_WARMUP_US / time_us), _MOST_WARMUP_CALLS) if asked is None else asked
    for call in rig.steps([entrant.calls[index % len(entrant.calls)] for index in range(count)]):
        call.once()


def _takes(entrants: Mapping[str, Entrant], timer: Timer, notes: list[str]) -> list[Take]:
    times_us, launches = _pilot([entrant.calls[0] for entrant in entrants.values()], timer)
    takes: list[Take] = []
    while len(takes) < _MOST_TAKES and (not takes or takes[-1].conditions.disturbed):
        takes.append(Take(timer.name, list(notes), launches=launches))
        _sample(takes[-1], entrants, timer, times_us)
    return takes


def _pilot(calls: list[Call], timer: Timer) -> tuple[dict[str, float], dict[str, list[str]]]:
    """Each call's rough time, and the names of what it launches where a profiler can tell."""
    names = [call.name for call in calls]
    if not timer.rig.on_gpu or any(call.on_cpu for call in calls):
        # The least of a few, since one interrupted call would put its implementation in the wrong tier.
        return {call.name: min(timer.time([call] * 2)) for call in calls}, {}
    try:
        traces = (timer if isinstance(timer, TracedTimer) else Cupti(timer.rig)).trace(calls)
    except ProfilerUnavailable:
        if isinstance(timer, TracedTimer):
            raise
        times_us = dict(zip(names, timer.time(calls), strict=True))
        if timer.name in _EVENT_TIMERS:
            nothing_us = statistics.median(timer.time([Call("", lambda: None)] * 5))
            _refuse_unseen(times_us, dict.fromkeys(names, 1.3 * nothing_us), timer)
        return times_us, {}
    times_us = {name: device_time(name, trace) for name, trace in zip(names, traces, strict=True)}
    if timer.name in _EVENT_TIMERS:
        floors_us = {name: 0.7 * time_us for name, time_us in times_us.items()}
        _refuse_unseen(dict(zip(names, timer.time(calls), strict=True)), floors_us, timer)
    return times_us, {name: [a.name for a in trace] for name, trace in zip(names, traces, strict=True)}


def _refuse_unseen(times_us: Mapping[str, float], floors_us: Mapping[str, float], timer: Timer) -> None:
    for name, time_us in times_us.items():
        if time_us < floors_us[name]:
            cause = "it launched nothing, or on a stream that it does not join"
            raise Untimeable(name, f"the {timer.name} timer cannot see the call's work: {cause}")


def _sample(take: Take, entrants: Mapping[str, Entrant], timer: Timer, times_us: Mapping[str, float]) -> None:
    rig = timer.rig
    baselines = sorted(
        (name for name in entrants if entrants[name].role == Role.BASELINE), key=times_us.__getitem__
    )
    in_ratios = {name for name in entrants if entrants[name].role == Role.CANDIDATE} | set(baselines[:1])
    readings = []
    for index, names in enumerate(tiers(times_us)):
        sampler = Sampler({name: entrants[name] for name in names}, timer)
        for name in names:
            _warm_up(entrants[name], times_us[name], rig)
        rig.pace.settle(fully=False)
        if rig.on_gpu and rig.method.regime == "sustained" and not sampler.heat(times_us):
            take.notes.append("the card did not reach a steady state")
        rig.pace.start_readings()
        calls_s = sum(times_us[name] * 1e-6 * (2 + rig.lead_calls.get(name, 0)) for name in names)
        stopped = sampler.sample(calls_s + STEP_OVERHEAD_S * len(names))
        if in_ratios.intersection(names) or not in_ratios:
            readings += rig.pace.end_readings()
        take.samples |= sampler.samples
        take.tiers |= dict.fromkeys(names, index)
        take.stopped |= dict.fromkeys(names, stopped)
    take.conditions = summarise(readings, rig.method.regime)
