"""Interleaved sampling, until the ratios are tight enough or the budget is spent."""

import itertools
import statistics
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ... import stats
from ...records import Role
from .busy_loop import TURN_S, BusyLoop
from .harness import Call
from .timers.base import Timer

_TIER_GAP, _OUTCLASSED = 10, 1.5
_BRIEF_S, _FEWEST_BRIEF_ROUNDS, _MOST_BRIEF_ROUNDS = 0.01, 3, 16
_LEAST_ROUNDS = 4
_ROUNDS_TO_TRIM, _AGREEING = 6, 0.003
_MOST_ROUNDS = 5000
_SPARE, _MOST_GROWTH = 1.2, 3  # factors on the rounds so far
_FIRST_BATCH_S = 0.01
_MOST_CALLS_A_BATCH = 2000  # keeps a trace well inside the profiler's buffers


@dataclass
class ImplCalls:
    role: Role
    calls: Sequence[Call]  # one for each copy of the inputs


def outclassed(impls: Mapping[str, ImplCalls], times_us: Mapping[str, float]) -> set[str]:
    """The baselines that are too slow to be the one in a ratio."""
    baselines = {name: times_us[name] for name, impl in impls.items() if impl.role == Role.BASELINE}
    return {name for name in baselines if baselines[name] > _OUTCLASSED * min(baselines.values())}


def tiers(impls: Mapping[str, ImplCalls], times_us: Mapping[str, float]) -> list[list[str]]:
    """Groups that take turns, those in ratios first.

    A far slower call would starve and heat the rest, and a launch takes longer right after a CPU's call.
    """
    slow = outclassed(impls, times_us)
    kinds = {name: (name in slow, impl.calls[0].on_cpu) for name, impl in impls.items()}
    groups: list[list[str]] = []
    for name in sorted(impls, key=lambda name: (kinds[name], times_us[name])):
        last = groups[-1][-1] if groups else None
        if last is None or kinds[name] != kinds[last] or times_us[name] > _TIER_GAP * times_us[last]:
            groups.append([])
        groups[-1].append(name)
    return [[name for name in impls if name in group] for group in groups]


def order(names: Sequence[str], round_index: int) -> list[str]:
    """Each round is followed by its mirror image, which cancels drift; each such pair is then rotated."""
    turn = round_index // 2 % len(names)
    rotated = [*names[turn:], *names[:turn]]
    return rotated[::-1] if round_index % 2 else rotated


class Sampler:
    """Samples one tier. Sample i of every implementation comes from round i, on the same inputs."""

    def __init__(self, impls: Mapping[str, ImplCalls], timer: Timer, loops: Mapping[str, BusyLoop]) -> None:
        self._impls, self._timer, self._method = impls, timer, timer.harness.method
        self._loops = loops  # none in a burst
        self.samples: dict[str, list[float]] = {name: [] for name in impls}
        self._rounds = 0

    def sample(self, round_s: float, *, briefly: bool = False) -> str:
        """Sample, given a guess of one round's wall time, and say what ended it."""
        if self._method.repeat:
            while self._rounds < self._method.repeat:
                self._batch(self._method.repeat - self._rounds)
            return "repeat"
        if briefly:
            self._batch(max(_FEWEST_BRIEF_ROUNDS, min(int(_BRIEF_S / round_s), _MOST_BRIEF_ROUNDS)))
            return "outclassed"
        harness, budget_s = self._timer.harness, self._method.seconds_each * len(self._impls)
        began, harness.checking_s = time.perf_counter(), 0.0
        copies = max(len(impl.calls) for impl in self._impls.values())
        self._batch(
            max(
                _LEAST_ROUNDS, _even(min(2 * copies, budget_s / 2 / round_s)), _even(_FIRST_BATCH_S / round_s)
            )
        )
        while (wanted := self._rounds_wanted(copies)) > 0:
            now = time.perf_counter()
            deadline = began + budget_s + min(harness.checking_s, budget_s / 4)  # Checks cost few samples.
            affordable = (deadline - now) * self._rounds / (now - began)
            rounds = _even(min(affordable, wanted, _MOST_ROUNDS - self._rounds))
            if self._rounds < _ROUNDS_TO_TRIM and self._margin() > _AGREEING:
                rounds = max(rounds, 2)  # Even past the budget: so few cannot outvote an outlier.
            if rounds <= 0:
                return "budget"
            self._batch(rounds)
        return "precise"

    def _rounds_wanted(self, copies: int) -> float:
        """How many more would visit each copy and reach the precision. A margin goes as 1/sqrt(rounds)."""
        margin, precision = self._margin(), self._method.precision
        if margin <= precision:
            return 2 * copies - self._rounds
        growth = min(_SPARE * (margin / precision) ** 2, _MOST_GROWTH) if precision else _MOST_GROWTH
        return max(self._rounds * (growth - 1), 2 * copies - self._rounds, 2)

    def _batch(self, rounds: int) -> None:
        rounds = min(rounds, max(2, _even(_MOST_CALLS_A_BATCH / len(self._impls))))
        calls = self._calls(self._rounds, rounds)
        if self._loops:
            for call in calls:
                self._loops[call.name].run(TURN_S)
                self._record([call])
        else:
            self._record(calls)
        self._rounds += rounds

    def _record(self, calls: Sequence[Call]) -> None:
        for call, time_us in zip(calls, self._timer.time(calls), strict=True):
            self.samples[call.name].append(round(time_us, 4))
        if not self._timer.harness.checks_each_call:
            self._timer.harness.check(calls, self._timer.returned)

    def _calls(self, first: int, rounds: int) -> list[Call]:
        return [
            self._impls[name].calls[index // 2 % len(self._impls[name].calls)]
            for index in range(first, first + rounds)
            for name in order(list(self._impls), index)
        ]

    def _margin(self) -> float:
        """The widest interval among the ratios that will be published, or the times where there is none."""
        candidates, baselines = (
            [self.samples[name] for name, impl in self._impls.items() if impl.role == role]
            for role in (Role.CANDIDATE, Role.BASELINE)
        )
        pairs = list(itertools.product(sorted(baselines, key=statistics.median)[:1], candidates))
        if pairs:
            return max(stats.sampled_ratio(*pair, paired=True).margin for pair in pairs)
        return max(stats.level(samples).margin for samples in self.samples.values())


def _even(count: float) -> int:
    return int(count) // 2 * 2
