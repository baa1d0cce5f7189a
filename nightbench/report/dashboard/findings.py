"""What the judge says of each row, in one form: a state, and the steps that tell when and through what."""

import functools
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from ...records import FAILURES, Cause, Gap, GapKind, Judgement, Key, Result, Role, Run, Verdict
from ...store.ledger import Finding, Track
from ...store.store import Store
from .. import changes
from ..snapshot import Snapshot
from ..tables import grouped
from .scripts import Entry, filled, moment, shortened

_COMMITS = re.compile(r"(?P<name>.+) (?P<from>[0-9a-f]{12})\.\.(?P<sha>[0-9a-f]{12})", re.DOTALL)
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
    failed = [result for result in results.values() if result.status in FAILURES]
    moved = [result for result in changes.moves(snapshot.results) if not result.lost_check]
    for result in (*failed, *moved, *snapshot.machine_moved):
        own, finding = found[result.key, result.impl], _of_result(result, snapshot.run, run_of)
        if finding["state"] not in (other["state"] for other in own):
            own.append(finding)
    return {candidate: own for candidate, own in found.items() if own}


def _of_track(track: Track, last: Run) -> Iterator[Entry]:
    """What stays listed from night to night, whatever the row has done since."""
    losses = [step for step in (*track.steps, track.unproven) if step and step.size > 0]
    for steps in grouped(losses, lambda step: step.verdict).values():
        yield _of_steps(steps, last)
    for moved in track.baseline_moves:
        yield _of_steps([moved], last) | {"baseline": moved.impl}


def _of_steps(steps: Sequence[Finding], last: Run) -> Entry:
    return filled(
        state=steps[0].verdict,
        slowdown=round(math.expm1(sum(step.size for step in steps)), 6),
        steps=[
            filled(run=step.since_run, at=moment(step.at), slowdown=round(math.expm1(step.size), 6))
            | _causes(step, _without_times(step.verdict_reason), last)
            for step in steps
        ],
    )


def _of_result(result: Result, last: Run, run_of: _RunOf) -> Entry:
    since = run_of(result.since_run) if result.since_run else None
    when = {"run": (since or result).run_id, "at": moment((since or result).started_at)}
    if result.status in FAILURES:
        return {"state": result.status, "steps": [when | filled(reason=shortened(result.reason))]}
    sized = result.slowdown is not None or result.verdict == Verdict.MACHINE_MOVED
    reason = _without_times(result.verdict_reason) if sized else result.verdict_reason
    slowdown = result.slowdown and round(result.slowdown, 6)
    return filled(state=result.verdict, slowdown=slowdown, steps=[when | _causes(result, reason, last)])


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


def _causes(move: Judgement, reason: str | None, last: Run) -> Entry:
    """The pinned repos are taken out of `changed`, since their commits can be linked and searched."""
    urls = {source.name: source.url for source in last.sources}
    commits = {
        change: match.groupdict() | filled(url=urls[match["name"]])
        for change in move.changed
        if (match := _COMMITS.fullmatch(change)) and match["name"] in urls
    }
    return filled(
        cause=move.cause,
        reason=move.cause != Cause.COMMIT and reason,
        proof=move.cause == Cause.COMMIT and reason,  # Only the row's own page has room for it.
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


def _without_times(reason: str | None) -> str | None:
    """A reason begins with that night's times, which would read as a second answer beside the latest."""
    return reason and reason.partition("; ")[2]
