"""How far tonight's times are from their reference. In logarithms, and a move above 0 is a loss."""

import math
import statistics
from collections.abc import Sequence
from functools import partial

from ..metrics import least_slowdown
from ..records import TIME, Attempt, Status
from ..stats import UNKNOWN, Scatter
from ..store.ledger import Track
from .noise import Noise, noise_of
from .observations import Observation, differences

_WORTH_A_RERUN = 0.6  # of the threshold, since a first attempt may understate a move
_GAINS_NEED = 1.5  # times the threshold of a loss, since every suspect costs a rematch
_FEWEST_CANDIDATES = 3  # to speak for the machine


class Move:
    metric = TIME

    def __init__(self, track: Track, seen: Observation, rows: int, attempts: Sequence[Attempt] = ()) -> None:
        self.track, self.seen, tonight, impl = track, seen, seen.sample, track.impl
        on_card = [sample for sample in track.samples if sample.card == tonight.card]
        alike = [sample for sample in on_card if sample.method_version == tonight.method_version]
        quiet = [sample for sample in alike if not sample.disturbed]
        self.new_card, self.new_method = not on_card, bool(on_card and not alike)
        self.quiet_nights = len(quiet)
        samples = quiet or on_card or track.samples
        expected = statistics.median_low(sample.times[impl] for sample in samples)
        self.ours, self.last_night = tonight.times[impl] - expected, track.last.times[impl] - expected

        self.expected_ratios = {
            name: statistics.median(known)
            for name in tonight.times.keys() - {impl}
            if (known := [s.times[name] - s.times[impl] for s in samples if name in s.times])
        }
        ratios = {name: tonight.times[name] - tonight.times[impl] for name in self.expected_ratios}
        # The fastest baseline of the reference or of tonight, whichever moved more.
        fastest = {min(each, key=each.__getitem__) for each in (self.expected_ratios, ratios) if each}
        lost = {name: self.expected_ratios[name] - ratios[name] for name in sorted(fastest)}
        self.baseline = max(lost, key=lambda name: abs(lost[name]), default=None)
        self.ratio = lost[self.baseline] if self.baseline else 0
        self.theirs = self.ours - self.ratio

        ceilings = [sample.ceilings for sample in samples if sample.ceilings]
        self.ceilings = (
            tonight.ceilings - statistics.median(ceilings) if tonight.ceilings and ceilings else None
        )
        self.least = least_slowdown(seen.bounds)
        self.scatter = _scatter(attempts, impl, None)
        noise = partial(noise_of, timer=seen.result.timer, rows=rows, least=self.least)
        self.noise = noise(track.time_changes, tonight=self.scatter)
        self.ratio_noise = noise(track.ratio_changes, tonight=_scatter(attempts, impl, self.baseline))
        self.pins_differ = bool(differences(track.pins, seen.pins))
        self.upgraded = bool(differences(track.good, seen.environment))
        self.reruns = attempts[1:]
        self.lines = [line for attempt in attempts for line in attempt.measurements if line.impl == impl]

    def worth_a_rerun(self, machine: float) -> bool:
        """At the reference's pins there is no rematch, so only a certain move could become a verdict."""
        return any(
            _passes(size, _WORTH_A_RERUN * (noise.suspect if self.pins_differ else noise.certain))
            for size, noise, _ in self._signals(machine)
        )

    def is_suspect(self, machine: float) -> bool:
        """Whether its own time or its ratio has left the reference, and every rerun leans the same way."""
        return bool(self.reruns) and any(
            _passes(size, noise.suspect) and all(rerun / size > 0.1 for rerun in self._rerun(size, over))
            for size, noise, over in self._signals(machine)
        )

    def _signals(self, machine: float) -> list[tuple[float, Noise, str | None]]:
        """Each as its size, its noise, and the baseline that it is taken over."""
        signals: list[tuple[float, Noise, str | None]] = [(self.ours, self.noise, None)]
        if abs(machine) > self.noise.suspect:  # A faster machine can hide a loss.
            signals.append((self.ours - machine, self.noise, None))
        if self.baseline and not self.seen.compares_devices:
            signals.append((self.ratio, self.ratio_noise, self.baseline))
        return signals

    def _rerun(self, size: float, over: str | None) -> list[float]:
        """What each rerun alone would have made of a signal of this size."""
        impl, tonight = self.track.impl, self.seen.sample.times
        apart = (
            {name: time - tonight[name] for name, time in _times(attempt, impl, over).items()}
            for attempt in self.reruns
        )
        return [size + each.get(impl, 0) - each.get(over or "", 0) for each in apart]


def _times(attempt: Attempt, *impls: str | None) -> dict[str, float]:
    lines = (line for line in attempt.measurements if line.impl in impls and line.status == Status.OK)
    return {line.impl: math.log(statistics.median(line.costs)) for line in lines}


def _scatter(attempts: Sequence[Attempt], impl: str, over: str | None) -> Scatter:
    """Of the attempts' times, or ratios."""
    times = (_times(attempt, impl, over) for attempt in attempts)
    found = [each[impl] - each.get(over or "", 0) for each in times if each.keys() == {impl, over or impl}]
    return Scatter.of(found) if found else UNKNOWN


def machine_move(moves: Sequence[Move], witnesses: Sequence[Move]) -> float:
    """As much as the candidates, the baselines and the ceilings all moved. `witnesses` ran unchanged code."""
    witnesses = [move for move in witnesses if not move.seen.compares_devices]
    groups = (
        [move.ours for move in witnesses if len(witnesses) >= _FEWEST_CANDIDATES],
        [move.theirs for move in witnesses if move.baseline],
        [move.ceilings for move in moves if move.ceilings is not None],
    )
    typical = [statistics.median(group) for group in groups if group]
    return min(typical, key=abs) if typical and min(typical) * max(typical) > 0 else 0


def _passes(size: float, threshold: float) -> bool:
    return size >= threshold or size <= -_GAINS_NEED * threshold
