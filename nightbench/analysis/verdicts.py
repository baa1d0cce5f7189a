"""Gives a candidate its verdict, and tells its track what the verdict changes."""

import math
from collections.abc import Sequence

from ..records import IMPORTED, Finding, Result, Track, Verdict
from . import noise, tracking
from .moves import MachineDrift, Move
from .observations import Observation, differences


def judge(track: Track, observation: Observation, moves: Sequence[Move], machine: MachineDrift) -> None:
    """Write the verdict into the candidate's result, and what it teaches into `track`."""
    result = observation.result
    if not moves:
        result.verdict = Verdict.NEW
        if track.regression:
            _report(result, Verdict.REGRESSED, track.regression)
    else:
        move = moves[0]
        _describe(result, move)
        changed = differences(track.good, observation.provenance)
        if move.held:
            _held(track, observation, move)
        else:
            _moved(track, observation, moves, machine, changed)
        if result.verdict == Verdict.MACHINE_MOVED:
            result.changed = changed
        tracking.learn(track, observation, moves, machine)
    tracking.take_in(track, observation)


def show_blame(result: Result, finding: Finding) -> None:
    result.first_bad, result.first_bad_repo = finding.first_bad, finding.first_bad_repo
    result.bisect_note = finding.bisect_note


def _describe(result: Result, move: Move) -> None:
    result.threshold = math.expm1(move.threshold)
    if move.level.baseline:
        result.change = math.expm1(move.pairing.ratio - move.level.last)
        result.drift = math.expm1(move.pairing.ratio - move.level.reference)
        if move.level.baseline == result.baseline:
            result.reference_ratio = math.exp(move.level.reference)


def _held(track: Track, observation: Observation, move: Move) -> None:
    result, level = observation.result, move.level
    # A small regression's fix may be too small to confirm, so two nights at the reference close it too.
    at_reference = (
        level.expected - level.our_shift - tracking.CLEARLY_HELD * min(move.threshold, -level.our_shift)
    )
    if (
        track.regression
        and observation.sound
        and level.last_was_sound
        and min(move.pairing.ratio, level.last) > at_reference
    ):
        result.verdict_reason = (
            f"{_times(result, move)}; the regression of run {track.regression.run_id} is gone"
        )
        tracking.shift_ours(track, -level.our_shift, move.threshold)
    if track.regression:
        _report(result, Verdict.REGRESSED, track.regression)
    elif level.finding:
        _report(result, Verdict.BASELINE_MOVED, level.finding)
    elif level.baseline and abs(move.shared) >= noise.UNKNOWN:
        result.verdict, result.verdict_reason = Verdict.MACHINE_MOVED, _times(result, move)
    else:
        result.verdict = Verdict.SAME


def _moved(
    track: Track, observation: Observation, moves: Sequence[Move], machine: MachineDrift, changed: list[str]
) -> None:
    result, move, was_open = observation.result, moves[0], track.regression
    mover, doubt = move.mover(machine), move.doubt(observation)
    finding = Finding(run_id=result.run_id, size=move.size, reason=_times(result, move), changed=changed)
    if doubt or not mover:
        # Nobody is alarmed by a baseline, so where no rerun is possible the times alone may name it.
        theirs = mover == "theirs" and result.timer == IMPORTED and move.level.baseline
        result.verdict, result.changed = Verdict.BASELINE_MOVED if theirs else Verdict.UNSURE, changed
        result.verdict_reason = f"{finding.reason}; {doubt or 'both sides moved, by different amounts'}"
        result.confirmed = not doubt
    elif mover == "theirs":
        _report(result, Verdict.BASELINE_MOVED, finding)
        tracking.shift_theirs(move, finding)
    else:
        _report(result, Verdict.REGRESSED if move.size < 0 else Verdict.IMPROVED, finding)
        if move.size < 0:
            track.regressions = [*track.regressions, finding]
        for other in moves[1:]:
            if abs(other.size) < abs(move.size) / 2:  # It joined after the kernel had moved.
                other.level.reference -= move.size
        if move.level.our_shift + move.size >= move.threshold:
            tracking.anchor(track, observation)
        else:
            tracking.shift_ours(track, move.size, move.threshold)
    if was_open and result.verdict != Verdict.REGRESSED:
        state = "still open" if was_open in track.regressions else "fixed"
        result.verdict_reason = f"{result.verdict_reason}; the regression of run {was_open.run_id} is {state}"


def _report(result: Result, verdict: Verdict, finding: Finding) -> None:
    result.verdict, result.verdict_reason, result.confirmed = verdict, finding.reason, True
    result.since_run, result.changed = finding.run_id, finding.changed
    show_blame(result, finding)


def _times(result: Result, move: Move) -> str:
    ours = (result.impl, move.pairing.theirs - move.pairing.ratio, move.ours)
    theirs = [(move.level.baseline, move.pairing.theirs, move.theirs)] if move.level.baseline else []

    def shown(log_cost: float) -> str:
        return f"{math.exp(-log_cost):.4g} {result.unit}" if result.value else f"{math.exp(log_cost):.2f}us"

    return ", ".join(f"{name} {shown(now - by)} to {shown(now)}" for name, now, by in (ours, *theirs))
