"""Gives a candidate its verdict: from its rematch if that found a move, and otherwise from its times."""

import json
import math
from collections.abc import Sequence
from dataclasses import replace

from ..records import IMPORTED, Cause, FirstBad, Judgement, Rematch, Result, Verdict, part
from ..store.ledger import Track
from .moves import Move
from .noise import BEYOND_NOISE, MOST_NIGHTS_WAITED
from .observations import Observation, differences

_AS_EXPECTED = (Verdict.SAME, Verdict.MACHINE_MOVED)
_FEWEST_NIGHTS = 3
_CARDS_DIFFER = math.log(1.05)  # Two cards, or two versions of the method, may differ by this much.


def judge(move: Move, rematch: Rematch | None, machine: float, *, suspect: bool) -> None:
    """Write the verdict and its figures into the candidate's result."""
    result, track = move.seen.result, move.track
    proven = (rematch.slowdown or 0) if rematch and rematch.moved else 0
    if rematch and proven:
        found = _moved(proven, f"confirmed side by side, in {rematch.pairs} pairs of processes", Cause.COMMIT)
        found = replace(found, **part(rematch, FirstBad), why=rematch.why)
    else:
        found = _by_times(move, rematch, machine, suspect)
    if move.seen.unchecked and found.verdict != Verdict.REGRESSED:
        found, suspect = _unsure("its result could not be checked"), False
    remarks = [_times(move), found.verdict_reason]

    # The baseline moved alone if it moved against the reference's code, and that code did not.
    held = move.baseline and not move.new_method and abs(move.ours - proven) < move.noise.certain
    ratio_moved = abs(move.ratio - proven) >= max(move.ratio_noise.certain, move.ratio_noise.most_by_chance)
    if held and ratio_moved and (suspect or result.timer == IMPORTED):
        result.baseline_change = math.expm1(proven - move.ratio)
        remarks.append(f"{move.baseline} moved by {result.baseline_change:+.1%}")
        if found.verdict in _AS_EXPECTED:
            found = Judgement(verdict=Verdict.BASELINE_MOVED, since_run=result.run_id, confirmed=suspect)
            found.cause = Cause.BASELINE if suspect else None

    if found.verdict != Verdict.SAME:
        found.verdict_reason = "; ".join(filter(None, remarks))
        found.changed = differences(track.good, move.seen.provenance)
    if found.slowdown is not None:
        told = track.unproven if track.unproven and track.unproven.verdict == found.verdict else None
        no_news = told and math.log1p(found.slowdown) < told.size + move.noise.certain
        found.since_run = told.since_run if told and no_news else result.run_id
    elif found.verdict in _AS_EXPECTED and (listed := track.steps or track.baseline_moves):
        found = listed[-1]
    vars(result).update(part(found, Judgement))
    _describe(result, move, rematch)


def judge_new(seen: Observation, earlier: Sequence[Track]) -> None:
    """For a candidate with no reference. If it has `earlier` tracks, say what changed and by how much."""
    result, tonight = seen.result, json.loads(seen.track_key[2])
    result.verdict = Verdict.NEW
    setups = [(track, json.loads(track.setup)) for track in reversed(earlier)]
    # Under tonight's setup, only the inputs' values can differ. Otherwise the latest measured one counts.
    alike = [(track, setup) for track, setup in setups if setup == tonight]
    measured = [
        (track, setup) for track, setup in setups if IMPORTED not in (setup.get("timer"), result.timer)
    ]
    if not (alike or measured):
        return
    track, setup = (alike or measured)[0]
    changed = [name for name in setup | tonight if setup.get(name) != tonight.get(name)]
    result.verdict_reason = (
        f"its {' and '.join(changed)} changed" if changed else "its inputs hold other values"
    )
    if result.timer != IMPORTED and "unit" not in changed:
        result.slowdown = math.expm1(seen.sample.times[result.impl] - track.last.times[track.impl])


def _by_times(move: Move, rematch: Rematch | None, machine: float, suspect: bool) -> Judgement:
    same_code = not move.pins_differ or bool(rematch and rematch.slowdown is not None)
    no_rematch = rematch.obstacle if rematch else "it had no rematch"
    # Kernels feel a slow machine unevenly, so it explains from a quarter to 1.5 times its own move.
    low, high = sorted((machine / 4, 1.5 * machine))
    least = max(move.noise.certain, _CARDS_DIFFER * (move.new_card or move.new_method))
    if move.new_method and move.ours < high + least:
        return _across_methods(move, None if same_code else no_rematch)
    only_the_card = move.new_card and not move.upgraded
    if low - least < move.ours < high + least or (same_code and (only_the_card or abs(move.ours) < least)):
        return _within_the_machines_move(move, machine, no_rematch if suspect and not same_code else None)
    if same_code and move.ours < 0 and move.quiet_nights < _FEWEST_NIGHTS:
        return Judgement(verdict=Verdict.SAME)  # Noise only slows, so it is the first nights that were off.
    if doubt := _doubt(move, suspect):
        had_no_rematch = suspect and not (rematch and rematch.pairs)
        news = _would_stay_in_doubt(move, same_code, had_no_rematch) and _is_a_lasting_loss(move, least)
        return replace(_unsure(doubt), slowdown=math.expm1(move.ours) if news else None)
    if not same_code:
        return _moved(move.ours - machine, f"judged by its times, since {no_rematch}", None)
    if move.ours * (move.ours - machine) > 0 and move.upgraded:
        return _moved(move.ours, "its code is not the cause", Cause.ENVIRONMENT)
    found = _unsure("neither its code, its environment nor the machine explains that")
    return replace(found, slowdown=math.expm1(move.ours), confirmed=True)


def _within_the_machines_move(move: Move, machine: float, no_rematch: str | None) -> Judgement:
    if abs(move.ours) >= move.noise.suspect and (abs(machine) >= move.noise.suspect or move.new_card):
        why = "it is another card" if move.new_card else f"the machine moved by {math.expm1(machine):+.1%}"
        return Judgement(
            verdict=Verdict.MACHINE_MOVED, verdict_reason=why, cause=Cause.MACHINE, confirmed=True
        )
    if no_rematch:
        return _unsure(f"that is too little to judge by its times, and {no_rematch}")
    return Judgement(verdict=Verdict.SAME)


def _would_stay_in_doubt(move: Move, same_code: bool, had_no_rematch: bool) -> bool:
    """On a card that is never quiet, or on a row that always scatters, no later night would settle it."""
    disturbed = move.seen.sample.disturbed and (move.upgraded or not same_code)
    scattered = (move.upgraded or had_no_rematch) and move.ours < move.noise.most_by_chance
    return bool(disturbed or scattered)


def _is_a_lasting_loss(move: Move, least: float) -> bool:
    """Whether last night showed it too, and it has not been told as a regression."""
    if move.track.unproven and move.track.unproven.verdict == Verdict.REGRESSED:
        return False
    # With nothing changed, a lucky first night is the likelier cause of a loss within the scatter.
    if move.scatter.freedom and not (move.pins_differ or move.upgraded):
        least = max(least, BEYOND_NOISE * move.scatter.deviation)
    return min(move.ours, move.last_night) >= least


def _across_methods(move: Move, no_rematch: str | None) -> Judgement:
    """Times alone cannot tell a small loss from what a new version of the method does to them."""
    why = "its reference was timed by another version of the method"
    loss = math.expm1(move.ours) if move.ours >= move.noise.certain else None
    if not no_rematch and not (loss and move.upgraded):
        return Judgement(verdict=Verdict.SAME)
    why += f", and {no_rematch or 'its environment changed too'}"
    if move.track.nights_waited < MOST_NIGHTS_WAITED:
        return replace(_unsure(why), slowdown=loss)
    return Judgement(verdict=Verdict.MACHINE_MOVED, verdict_reason=f"{why}; tonight's times replace it")


def _doubt(move: Move, suspect: bool) -> str | None:
    doubts = {
        "an imported row cannot be rerun, so this is not confirmed": move.seen.result.timer == IMPORTED,
        "it was not rerun": not move.reruns,
        "the reruns disagree": not suspect,
        "its times scatter too widely": abs(move.ours) < move.noise.most_by_chance,
        "it was disturbed": move.seen.sample.disturbed,
        "its reference was disturbed": move.ours < 0 and not move.quiet_nights,
    }
    return next((doubt for doubt, holds in doubts.items() if holds), None)


def _moved(size: float, why: str, cause: Cause | None) -> Judgement:
    found = Judgement(verdict_reason=why, slowdown=math.expm1(size), cause=cause, confirmed=bool(cause))
    return replace(found, verdict=Verdict.REGRESSED if size > 0 else Verdict.IMPROVED)


def _unsure(why: str) -> Judgement:
    return Judgement(verdict=Verdict.UNSURE, verdict_reason=why)


def _describe(result: Result, move: Move, rematch: Rematch | None) -> None:
    track, name = move.track, move.baseline
    result.reference_run, result.threshold = track.reference_run, math.expm1(move.noise.suspect)
    if rematch and rematch.slowdown is not None:
        result.rematch = math.expm1(rematch.slowdown)
    if name:
        ratio = move.expected_ratios[name] - move.ratio
        reference = move.expected_ratios[name] + sum(step.size for step in track.steps)
        reference -= sum(moved.size for moved in track.baseline_moves if moved.impl == name)
        result.drift = math.expm1(ratio - reference)
        result.reference_ratio = math.exp(reference) if name == result.baseline else None
        if name in track.last.times:
            result.change = math.expm1(ratio - track.last.times[name] + track.last.times[track.impl])


def _times(move: Move) -> str:
    result, tonight = move.seen.result, move.seen.sample.times

    def shown(log_cost: float) -> str:
        return f"{math.exp(-log_cost):.4g} {result.unit}" if result.value else f"{math.exp(log_cost):.2f}us"

    moved = {result.impl: move.ours} | ({move.baseline: move.theirs} if move.baseline else {})
    return ", ".join(
        f"{name} {shown(tonight[name] - by)} to {shown(tonight[name])}" for name, by in moved.items()
    )
