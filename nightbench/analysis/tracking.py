"""Carries a candidate's track from night to night: its references, its noise and its open regressions."""

import math
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from ..records import Finding, Reference, Track
from . import noise
from .moves import MachineDrift, Move
from .observations import Observation

_NIGHTS_POOLED = 10
CLEARLY_HELD = 1 / 3  # of the threshold


def new_track(observation: Observation) -> Track:
    result = observation.result
    return Track(
        kernel=result.kernel,
        config=result.config,
        mode=result.mode,
        impl=result.impl,
        setup=observation.setup,
        as_of=result.started_at,
        latest_start=result.started_at,
    )


def copy_of(track: Track) -> Track:
    return replace(track, levels=[replace(level) for level in track.levels])


def accept(track: Track, observation: Observation, reason: str, at: datetime) -> None:
    anchor(track, observation)
    track.accepted_at, track.accepted_because, track.accepted_start = (
        at,
        reason,
        observation.result.started_at,
    )


def take_in(track: Track, observation: Observation) -> None:
    """Start a level for each baseline that is new to the track."""
    for baseline in observation.pairings.keys() - {level.baseline for level in track.levels}:
        track.levels.append(_level(track, observation, baseline))
    if not track.good_run:
        _mark_good(track, observation)
    track.latest_start, track.baseline = (
        observation.result.started_at,
        observation.result.baseline or track.baseline,
    )


def learn(track: Track, observation: Observation, moves: Sequence[Move], machine: MachineDrift) -> None:
    result = observation.result
    clearly_held = observation.sound and abs(moves[0].size) < CLEARLY_HELD * moves[0].threshold
    stepped = result.since_run == result.run_id  # That is no noise, and the next move starts from here.
    if clearly_held or stepped or not moves[0].level.nights:
        _mark_good(track, observation)
    for move in moves:
        level = move.level
        if observation.sound and level.last_was_sound and not stepped:
            level.steps = [*level.steps, round(move.pairing.ratio - level.last, 6)][-noise.STEPS_KEPT :]
        level.last, level.last_was_sound = move.pairing.ratio, observation.sound
        if level.anchored_by == result.run_id:
            continue
        if observation.sound and not level.nights:
            _restart(level, track, observation)
        elif move.held:
            _follow_machine(move)
            if observation.sound:
                _pool(track, move, result.device_uuid)
        elif observation.sound and move is not moves[0] and move.mover(machine) == "theirs":
            shift_theirs(move, None)
        elif abs(machine.move) >= move.threshold:
            level.theirs = level.theirs_before = level.theirs + machine.move  # as the other rows follow it


def shift_ours(track: Track, by: float, threshold: float) -> None:
    """Expect a confirmed move of the candidate from now on, against every baseline."""
    fixed = by > 0 and all(level.our_shift + by > -threshold for level in track.levels)
    for level in track.levels:
        level.our_shift = 0 if fixed else level.our_shift + by
    # The latest are taken to be undone first.
    left = max(level.our_shift for level in track.levels)
    while track.regressions and (
        fixed or (by > 0 and left > sum(r.size for r in track.regressions[:-1]) - threshold)
    ):
        track.regressions = track.regressions[:-1]


def shift_theirs(move: Move, finding: Finding | None) -> None:
    level, shift = move.level, move.level.their_shift + move.size
    level.their_shift, level.finding = (0, None) if abs(shift) < move.threshold else (shift, finding)
    level.theirs = level.theirs_before = move.pairing.theirs


def anchor(track: Track, observation: Observation) -> None:
    """Make this the reference. Noise stays known, and a baseline that is absent starts afresh later."""
    track.regressions, track.cards = [], []
    track.levels = [level for level in track.levels if level.baseline in observation.pairings]
    for level in track.levels:
        _restart(level, track, observation)
    known = {level.baseline for level in track.levels}
    track.levels += [_level(track, observation, name) for name in observation.pairings if name not in known]
    _mark_good(track, observation)


def _follow_machine(move: Move) -> None:
    level = move.level
    level.theirs_before = level.theirs
    if abs(move.shared) >= move.threshold:
        level.theirs = move.pairing.theirs


def _pool(track: Track, move: Move, card: str | None) -> None:
    """The reference is the mean of its first nights. After those it stands, so that creep adds up."""
    level = move.level
    if level.nights < _NIGHTS_POOLED and not level.our_shift:
        level.margin *= math.sqrt(level.nights / (level.nights + 1))
        if card and track.cards and track.cards != [card]:
            level.card_gap = max(level.card_gap, abs(move.size))
        level.nights += 1
        level.reference += move.size / level.nights
        nudge = move.theirs / level.nights
        level.theirs, level.theirs_before = level.theirs + nudge, level.theirs_before + nudge
        track.cards = list(dict.fromkeys([*track.cards, *filter(None, [card])]))


def _restart(level: Reference, track: Track, observation: Observation) -> None:
    noise_so_far = {"steps": level.steps, "last": level.last, "last_was_sound": level.last_was_sound}
    vars(level).update(vars(_level(track, observation, level.baseline)) | noise_so_far)


def _level(track: Track, observation: Observation, baseline: str | None) -> Reference:
    pairing = observation.pairings[baseline]
    # A baseline that joins while a regression is open must not take the slow kernel as its reference.
    shift = track.levels[0].our_shift if track.regression and track.levels else 0
    track.cards = track.cards or list(filter(None, [observation.result.device_uuid]))
    return Reference(
        baseline=baseline,
        reference=pairing.ratio - shift,
        our_shift=shift,
        nights=int(observation.sound),
        anchored_by=observation.result.run_id,
        margin=pairing.margin,
        theirs=pairing.theirs,
        theirs_before=pairing.theirs,
        last=pairing.ratio,
        last_was_sound=observation.sound,
    )


def _mark_good(track: Track, observation: Observation) -> None:
    track.good, track.good_run = observation.provenance, observation.result.run_id
