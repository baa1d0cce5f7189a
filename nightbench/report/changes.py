"""What moved, in words: tonight's news, what is still open, and what was accepted."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime

from ..records import Finding, Result, Track, Verdict
from .tables import grouped

Acceptance = tuple[tuple[datetime | None, str], list[Track]]  # when, why, and of which rows
_WORST_FIRST = (Verdict.REGRESSED, Verdict.UNSURE, Verdict.BASELINE_MOVED, Verdict.IMPROVED)


def moves(results: Sequence[Result]) -> list[Result]:
    """The candidates whose ratio has moved, worst first."""
    return [result for verdict in _WORST_FIRST for result in results if result.verdict == verdict]


def with_acceptances(results: Iterable[Result], tracks: Iterable[Track]) -> list[Result]:
    """A move that an `accept` has settled since it was judged reads "accepted", with the reason."""
    settled = {(t.key, t.impl): t for t in sorted(tracks, key=lambda t: t.as_of) if t.accepted_start}

    def now(result: Result) -> Result:
        track = settled.get((result.key, result.impl))
        if not (track and track.accepted_start) or track.accepted_start < result.started_at:
            return result
        if result.verdict not in _WORST_FIRST:
            return result
        return replace(
            result,
            verdict=Verdict.ACCEPTED,
            verdict_reason=track.accepted_because,
            since_run=None,
            drift=None,
            reference_ratio=None,
        )

    return list(map(now, results))


def unmentioned_regressions(
    results: Sequence[Result], tracks: Sequence[Track]
) -> list[tuple[Track, Finding]]:
    """Open ones that no row's latest verdict names: it failed, is in doubt, or has regressed again."""
    rows = {result.key for result in results}
    named = {(r.key, r.impl, r.since_run) for r in results if r.verdict == Verdict.REGRESSED}
    found = ((track, finding) for track in tracks if track.key in rows for finding in track.regressions)
    return [
        (track, finding) for track, finding in found if (track.key, track.impl, finding.run_id) not in named
    ]


def acceptances(tracks: Sequence[Track], since: datetime | None) -> list[Acceptance]:
    recent = (t for t in tracks if t.accepted_at and (since is None or t.accepted_at > since))
    return sorted(grouped(recent, lambda track: (track.accepted_at, track.accepted_because or "")).items())


def describe(result: Result) -> str:
    threshold = f", where {result.threshold:.1%} counts" if result.threshold and not result.standing else ""
    blamed = f"First bad commit: {result.first_bad_repo} {result.first_bad[:12]} " if result.first_bad else ""
    sentences = [
        result.drift is not None and f"ratio {result.drift:+z.1%} from its reference{threshold}.",
        result.verdict_reason and f"{'Times then' if result.standing else 'Times'}: {result.verdict_reason}.",
        result.changed and f"Changed: {', '.join(result.changed)}.",
        result.bisect_note and blamed + result.bisect_note,
    ]
    return " ".join(str(sentence) for sentence in sentences if sentence)
