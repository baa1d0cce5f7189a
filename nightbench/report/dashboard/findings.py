"""What the judge says of each row, in one form: a state, and the steps that tell when and through what."""

import functools
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from ...grouping import grouped
from ...records import FAILURES, Cause, Gap, GapKind, Judgement, Key, MetricMove, Result, Role, Run, Verdict
from ...store.ledger import Finding, Track
from ...store.store import Store
from ..snapshot import Snapshot, losses_of
from .scripts import Entry, filled, moment, shortened

_COMMITS = re.compile(r"(?P<name>.+) (?P<from>[0-9a-f]{12})\.\.(?P<sha>[0-9a-f]{12})", re.DOTALL)
_MOVES = (Verdict.REGRESSED, Verdict.UNSURE, Verdict.BASELINE_MOVED, Verdict.MACHINE_MOVED, Verdict.IMPROVED)
_RunOf = Callable[[str], Run | None]


def by_candidate(store: Store, snapshot: Snapshot) -> dict[tuple[Key, str], list[Entry]]:
    """Those that are gone are among them."""
    run_of = functools.cache(store.run)
    rows = grouped((r for r in snapshot.results if r.role == Role.CANDIDATE), lambda result: result.key)
    results = {(result.key, result.impl): result for own in rows.values() for result in own}
    found: dict[tuple[Key, str], list[Entry]] = defaultdict(list)
    for track in snapshot.tracks:
        found[track.key, track.impl] += _of_track(track, snapshot.run)
    for gap in snapshot.all_gaps:
        impls = [r.impl for r in rows.get(gap.key, ())] if gap.kind == GapKind.BASELINE_LOST else [gap.impl]
        for impl in impls:
            found[gap.key, impl].append(_of_gap(gap, results.get((gap.key, impl)), run_of))
    for candidate, result in results.items():
        listed = {(finding["state"], finding.get("metric")) for finding in found[candidate]}
        latest = _of_result(result, snapshot.run, run_of)
        found[candidate] += [each for each in latest if (each["state"], each.get("metric")) not in listed]
    return {candidate: own for candidate, own in found.items() if own}


def _of_track(track: Track, last: Run) -> Iterator[Entry]:
    """What stays listed from night to night, whatever the row has done since."""
    for losses in losses_of(track):
        for steps in grouped(losses, lambda step: step.verdict).values():
            yield _of_steps(steps, last)
    for moved in track.baseline_moves:
        yield _of_steps([moved], last) | {"baseline": moved.impl}


def _of_steps(steps: Sequence[Finding], last: Run) -> Entry:
    entries = [
        filled(run=step.since_run, at=moment(step.at))
        | _size(step, step, math.expm1(step.size))
        | _causes(step, last)
        for step in steps
    ]
    total = _size(steps[0], steps[-1], math.expm1(sum(step.size for step in steps)))
    return {"state": steps[0].verdict, **total, "steps": entries}


def _of_result(result: Result, last: Run, run_of: _RunOf) -> Iterator[Entry]:
    """What the row's latest result says of itself."""

    def when(since_run: str | None) -> Entry:
        since = (run_of(since_run) if since_run else None) or result
        return {"run": since.run_id, "at": moment(since.started_at)}

    if result.status in FAILURES:
        yield {"state": result.status, "steps": [when(None) | filled(reason=shortened(result.reason))]}
    for move in (result.time_judgement or result, *result.metric_moves):
        told_as_a_gap = move.verdict == Verdict.UNSURE and result.lost_check
        has_passed = move.verdict == Verdict.MACHINE_MOVED and result.run_id != last.run_id
        if move.verdict in _MOVES and not (told_as_a_gap or has_passed):
            step = when(move.since_run) | _causes(move, last)
            yield {"state": move.verdict, **_size(move, move, move.slowdown), "steps": [step]}


def _size(first: Judgement, last: Judgement, slowdown: float | None) -> Entry:
    """Of a move in time, its slowdown. Of one in another metric, its figures before and after."""
    if isinstance(first, MetricMove) and isinstance(last, MetricMove):
        return {"metric": first.metric, "before": first.before, "after": last.after}
    return filled(slowdown=slowdown and round(slowdown, 6))


def _of_gap(gap: Gap, result: Result | None, run_of: _RunOf) -> Entry:
    state, reason = str(gap.kind), gap.reason
    if gap.kind == GapKind.BASELINE_LOST:
        reason = f"{gap.impl}: {reason}"
    elif result and gap.kind in (GapKind.FAILING, GapKind.SKIPPED):
        state, reason = result.status, result.reason or ""
    since, good = run_of(gap.since_run), run_of(gap.good_run) if gap.good_run else None
    step = filled(
        run=gap.since_run,
        at=since and moment(since.started_at),
        reason=shortened(reason),
        commits=good and since and _commits_between(good, since),
    )
    return filled(state=state, known=gap.accepted_because, steps=[step])


def _causes(move: Judgement, last: Run) -> Entry:
    """The pinned repos are taken out of `changed`, since their commits can be linked and searched."""
    urls = {source.name: source.url for source in last.sources}
    commits = {
        change: match.groupdict() | filled(url=urls[match["name"]])
        for change in move.changed
        if (match := _COMMITS.fullmatch(change)) and match["name"] in urls
    }
    return filled(
        cause=move.cause,
        why=move.why,
        reason=move.cause != Cause.COMMIT and _reason(move),
        proof=move.cause == Cause.COMMIT and _reason(move),  # Only the row's own page has room for it.
        commits=list(commits.values()),
        changed=[change for change in move.changed if change not in commits],
        firstBad=move.first_bad,
        firstBadRepo=move.first_bad_repo,
        bisectNote=move.bisect_note,
    )


def _commits_between(earlier: Run, later: Run) -> list[Entry]:
    before = {source.name: source.sha for source in earlier.sources if source.sha}
    moved = (
        source for source in later.sources if source.sha and before.get(source.name, source.sha) != source.sha
    )
    return [filled(name=s.name, sha=s.sha, url=s.url) | {"from": before[s.name]} for s in moved]


def _reason(move: Judgement) -> str | None:
    """One about time begins with that night's times. Beside a size, they would read as a second answer."""
    is_sized = isinstance(move, Finding) or move.slowdown is not None or move.verdict == Verdict.MACHINE_MOVED
    if move.verdict_reason and is_sized and not isinstance(move, MetricMove):
        return move.verdict_reason.partition("; ")[2]
    return move.verdict_reason
