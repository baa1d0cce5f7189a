"""Carries a candidate's track from night to night, from stored results alone, so that it can be rebuilt."""

import math
from dataclasses import replace

from ..records import Cause, Judgement, Result, Row, Verdict, part
from ..store.ledger import Finding, Sample, Track
from .levels import levels_after
from .moves import Move
from .noise import CHANGES_KEPT, MOST_NIGHTS_WAITED
from .observations import Observation

_SAMPLES_A_CARD = 15


def started(seen: Observation, before: Track | None = None) -> Track:
    """A track with this night as its reference. It keeps the noise of the one `before`."""
    result = seen.result
    return Track(
        **part(result, Row),
        impl=result.impl,
        setup=seen.track_key[2],
        inputs_hash=result.inputs_hash,
        reference_run=result.run_id,
        pins=seen.pins,
        samples=[seen.sample],
        good=seen.provenance,
        last=seen.sample,
        levels=levels_after([], seen),
        time_changes=before.time_changes if before else [],
        ratio_changes=before.ratio_changes if before else [],
    )


def learn(before: Track, seen: Observation) -> Track:
    move, result = Move(before, seen, rows=1), seen.result
    track = replace(before, inputs_hash=before.inputs_hash or result.inputs_hash, accepted_because=None)
    # A verdict against another reference is void: a run was forgotten or accepted since, or two overlapped.
    if result.reference_run not in (None, before.reference_run):
        return track
    track.nights_waited = before.nights_waited + 1 if move.new_method else 0
    listed = any(step.since_run == result.since_run for step in before.steps)
    moved = result.verdict in (Verdict.REGRESSED, Verdict.IMPROVED) and not listed
    size = move.ours if result.slowdown is None else math.log1p(result.slowdown)  # Format 1 has no slowdown.
    if result.baseline_change is not None and move.baseline:
        _shift_baseline(track, move, move.baseline, math.log1p(result.baseline_change))
    if moved and result.confirmed:
        _shift_candidate(track, move, size)
    elif moved or (result.verdict == Verdict.UNSURE and result.slowdown is not None):
        if not (result.standing and before.unproven):
            track.unproven = _finding(result, result.impl, size)
    elif result.verdict != Verdict.UNSURE:
        _add_sample(track, move)
    if not seen.unchecked:
        # An open regression's verdict stands in the place of `machine_moved`.
        far_off = listed and abs(move.ours) >= move.noise.certain
        tonight = replace(seen.sample, machine_moved=result.verdict == Verdict.MACHINE_MOVED or far_off)
        if not moved and result.baseline_change is None:
            _add_noise(track, tonight, move.baseline)
        track.last = tonight
    return track


def _shift_candidate(track: Track, move: Move, size: float) -> None:
    """Expect a proven move from now on. Only its own size is taken in, so nothing else hides behind it."""
    result, told = move.seen.result, track.unproven
    track.samples = _shifted(track.samples, track.impl, size)
    track.reference_run, track.pins, track.good = result.run_id, move.seen.pins, move.seen.provenance
    track.unproven = None
    if size > 0:
        step = _finding(result, track.impl, size)
        track.steps = [*track.steps, replace(step, at=told.at) if told and result.standing else step]
        return
    # The latest steps are taken to be undone first, and what is left of one stays open.
    left, steps = sum(step.size for step in track.steps) + size, []
    for step in track.steps:
        if left >= move.noise.suspect:
            steps.append(replace(step, size=min(step.size, left)))
        left -= step.size
    track.steps = steps


def _shift_baseline(track: Track, move: Move, name: str, size: float) -> None:
    track.samples = _shifted(track.samples, name, size)
    total = size + sum(moved.size for moved in track.baseline_moves if moved.impl == name)
    track.baseline_moves = [moved for moved in track.baseline_moves if moved.impl != name]
    if abs(total) >= move.ratio_noise.certain:
        result = move.seen.result
        moved = Finding(impl=name, at=result.started_at, size=total, since_run=result.run_id, confirmed=True)
        moved.verdict, moved.cause = Verdict.BASELINE_MOVED, Cause.BASELINE
        moved.verdict_reason, moved.changed, moved.why = result.verdict_reason, result.changed, result.why
        track.baseline_moves.append(moved)


def _add_sample(track: Track, move: Move) -> None:
    """Take in a night that was as expected, or that only the machine moved."""
    result, tonight, impl = move.seen.result, move.seen.sample, track.impl
    track.unproven = None
    if result.verdict == Verdict.SAME:
        track.steps = []  # Only in format 1, whose judge closed regressions so.
    # A baseline that is new to the row joins the older samples at tonight's ratio.
    ratios = {name: time - tonight.times[impl] for name, time in tonight.times.items()}
    samples = [
        replace(old, times={name: old.times[impl] + ratio for name, ratio in ratios.items()} | old.times)
        for old in track.samples
    ]
    here = [old for old in samples if old.card == tonight.card]
    same_code = not move.pins_differ or result.rematch is not None
    lasting = same_code and abs(move.ours - move.last_night) < max(abs(move.ours), abs(move.ratio)) / 2
    rematch_due = not (same_code or move.quiet_nights or move.new_method) and len(here) < MOST_NIGHTS_WAITED
    if not rematch_due and (result.rematch is not None or abs(move.ours) < move.noise.suspect / 2):
        track.good = move.seen.provenance
    if tonight.disturbed:
        here = here or [tonight]
    elif rematch_due:  # These times may hold a loss. Until a night counts as quiet, the row stays a suspect.
        here = [*here, replace(tonight, disturbed=True)]
    elif not move.quiet_nights:
        here = [tonight]
    elif abs(move.ours) >= move.noise.certain:
        here = [tonight] if lasting else here  # The machine's speed counts from its second night.
    elif len(here) < _SAMPLES_A_CARD or lasting:  # After that they stand, so that creep adds up.
        here = [*here, tonight][-_SAMPLES_A_CARD:]
    track.samples = [old for old in samples if old.card != tonight.card] + here


def _add_noise(track: Track, tonight: Sample, baseline: str | None) -> None:
    last, impl = track.last, track.impl
    alike = (last.card, last.method_version) == (tonight.card, tonight.method_version)
    if alike and not (last.disturbed or tonight.disturbed):
        changes = {
            name: time - last.times[name] for name, time in tonight.times.items() if name in last.times
        }
        # Taken for the row's own noise, the machine's move would hide losses.
        if not (last.machine_moved or tonight.machine_moved):
            track.time_changes = [*track.time_changes, changes[impl]][-CHANGES_KEPT:]
        if baseline in changes:
            of_ratio = changes[impl] - changes[baseline]
            track.ratio_changes = [*track.ratio_changes, of_ratio][-CHANGES_KEPT:]


def _shifted(samples: list[Sample], name: str, by: float) -> list[Sample]:
    return [replace(s, times={n: time + by * (n == name) for n, time in s.times.items()}) for s in samples]


def _finding(result: Result, impl: str, size: float) -> Finding:
    return Finding(**part(result, Judgement), impl=impl, at=result.started_at, size=size)
