"""Whether a row moved from its reference, and who moved it. Pure functions, in logarithms."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..records import IMPORTED, Reference, Track
from ..stats import MAD_TO_DEVIATION
from . import noise
from .observations import Observation, Pairing

_WORTH_A_RERUN = 0.7  # of the threshold, since a first attempt may understate a move
_SHOWN_BY_A_RERUN = 0.5
_CARDS_TO_KNOW_THEIR_SPREAD = 3
_FEWEST_WITNESSES = 5


class MachineDrift(NamedTuple):
    """How the machine moved the baselines of the rows whose ratios held."""

    move: float = 0
    spread: float = 0


@dataclass(frozen=True)
class Move:
    """A pairing tonight, set against its level."""

    level: Reference
    pairing: Pairing
    threshold: float

    @property
    def size(self) -> float:
        """Of the ratio, from what earlier verdicts lead one to expect. Below 0, the candidate lost."""
        return self.pairing.ratio - self.level.expected

    @property
    def theirs(self) -> float:
        return self.pairing.theirs - self.level.theirs

    @property
    def ours(self) -> float:
        return self.theirs - self.size

    @property
    def shared(self) -> float:
        """As much as both times moved."""
        return min(self.ours, self.theirs, key=abs) if self.ours * self.theirs > 0 else 0

    @property
    def held(self) -> bool:
        return abs(self.size) < self.threshold

    @property
    def suspicious(self) -> bool:
        return abs(self.size) >= _WORTH_A_RERUN * self.threshold

    def mover(self, machine: MachineDrift) -> str | None:
        """The side whose time moved more than twice as far as the other's: "ours", "theirs" or neither."""
        since_before = self.pairing.theirs - self.level.theirs_before
        if (
            self.level.theirs != self.level.theirs_before
            and _mostly(since_before - self.size, since_before) == "ours"
        ):
            return "ours"  # The baseline is back where it was before the machine's last move.
        plain, net = (_mostly(self.ours - shift, self.theirs - shift) for shift in (0, machine.move))
        if abs(machine.move) < self.threshold:
            return plain or net
        # A machine that slows kernels unevenly moves ratios by itself.
        return net if plain in (None, net) and (plain or 2 * machine.spread < abs(self.size)) else None

    def doubt(self, observation: Observation) -> str | None:
        """Why a ratio that did not hold may be noise."""
        reruns = [ratio - self.level.expected for ratio in self.pairing.ratios[1:]]
        if self.level.baseline is None:
            return "no baseline tells the kernel from the machine"
        if self.pairing.across_devices:
            return "its two sides run on different devices, which move apart by themselves"
        if observation.result.timer == IMPORTED:
            return "an imported row cannot be rerun, so this is not confirmed"
        if not (observation.sound and self.level.nights):
            return f"{'its reference' if observation.sound else 'it'} was disturbed"
        if not reruns:
            return "it was not rerun"
        if any(math.copysign(1, self.size) * rerun < _SHOWN_BY_A_RERUN * self.threshold for rerun in reruns):
            return "the reruns disagree"
        return "the intervals overlap" if abs(self.size) <= self.pairing.margin + self.level.margin else None


def moves_of(track: Track, observation: Observation, rows: int) -> list[Move]:
    """Against each baseline that both know. The first is the one that the verdict is about."""
    card = observation.result.device_uuid
    # Cards of one model differ by a few percent, which a history on one or two of them cannot show.
    new_card = card and card not in track.cards and len(track.cards) < _CARDS_TO_KNOW_THEIR_SPREAD
    moves = []
    for level in (level for level in track.levels if level.baseline in observation.pairings):
        pairing, known = (
            observation.pairings[level.baseline],
            noise.threshold(level.steps, level.nights, rows),
        )
        least = (
            noise.UNKNOWN
            if known is None
            else max(known + level.card_gap, pairing.margin, noise.UNKNOWN * bool(new_card))
        )
        moves.append(Move(level, pairing, least))

    def rank(move: Move) -> tuple[bool, ...]:
        # The fastest of last time, so that a peer which goes missing is no gain, or else tonight's.
        was, now = (move.level.baseline == name for name in (track.baseline, observation.result.baseline))
        return was or now, not move.held, was

    return sorted(moves, key=rank, reverse=True)


def machine_drift_of(moves: Sequence[Move]) -> MachineDrift:
    witnesses = [m.theirs for m in moves if m.held and m.level.baseline and not m.pairing.across_devices]
    if len(witnesses) < _FEWEST_WITNESSES:
        return MachineDrift()
    typical = statistics.median(witnesses)
    distance = statistics.median(abs(witness - typical) for witness in witnesses)
    return MachineDrift(typical, MAD_TO_DEVIATION * distance)


def _mostly(ours: float, theirs: float) -> str | None:
    return "ours" if abs(ours) > 2 * abs(theirs) else "theirs" if abs(theirs) > 2 * abs(ours) else None
