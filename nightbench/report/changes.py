"""What moved and what went missing, in words."""

import math
from collections.abc import Iterable, Iterator, Sequence

from ..grouping import grouped
from ..metrics import METRICS
from ..records import FirstBad, Gap, Judgement, MetricMove, Result, Verdict
from ..store.ledger import Finding
from ..words import and_more, joined
from .notes import MOST_NAMED, row_name

_WORST_FIRST = (Verdict.REGRESSED, Verdict.UNSURE, Verdict.BASELINE_MOVED, Verdict.IMPROVED)


def moves(results: Sequence[Result]) -> list[Result]:
    """The candidates that moved, or whose baseline did. Worst first."""
    moved = (result for result in results if result.verdict in _WORST_FIRST)
    return sorted(moved, key=lambda result: (_WORST_FIRST.index(result.verdict), -abs(result.slowdown or 0)))


def by_commit(results: Sequence[Result]) -> list[tuple[str | None, list[Result]]]:
    """The rows that one commit slowed, under a sentence that names it. Any other row stands alone."""
    groups = grouped(results, lambda result: result.first_bad or (result.key, result.impl)).values()
    return [(_blame(rows[0]) if rows[0].first_bad else None, rows) for rows in groups]


def lines(results: Sequence[Result]) -> Iterator[str]:
    """For a terminal or a message."""
    for commit, rows in by_commit(results):
        if commit:
            yield commit
        for result in rows:
            since = f" since run {result.since_run}" if result.standing else ""
            row = f"{result.kernel} {row_name(result)} {result.impl}"
            yield f"{'  ' * bool(commit)}{result.verdict}{since}: {row}: {describe(result)}"


def describe(result: Result) -> str:
    """Without the first bad commit, which `by_commit` names."""
    of_time, sentences = result.time_judgement or result, list[object]()
    if of_time.verdict != Verdict.SAME:
        earlier = of_time.since_run not in (None, result.run_id)
        sentences += [
            of_time.slowdown is not None and _size(of_time.slowdown, of_time.cause),
            of_time.verdict_reason and f"Nightly times{' then' * earlier}: {of_time.verdict_reason}.",
        ]
    for move in (move for move in result.metric_moves if move.verdict != Verdict.SAME):
        since = f" since run {move.since_run}" * (move.since_run not in (result.run_id, result.since_run))
        sentences += [_figures(move, since), move.first_bad not in (None, result.first_bad) and _blame(move)]
    sentences += [*_context(result), not result.first_bad and result.bisect_note]
    return joined(sentences)


def describe_finding(finding: Finding) -> str:
    sentences: list[object] = [
        _size(math.expm1(finding.size), finding.cause),
        finding.verdict_reason and f"Nightly times then: {finding.verdict_reason}.",
    ]
    if isinstance(finding, MetricMove):
        sentences = [_figures(finding)]
    sentences += [*_context(finding), _blame(finding) if finding.first_bad else finding.bisect_note]
    return joined(sentences)


def total(findings: Sequence[Finding]) -> str:
    steps = f", in {len(findings)} steps" if len(findings) > 1 else ""
    if isinstance(first := findings[0], MetricMove) and isinstance(last := findings[-1], MetricMove):
        return METRICS[first.metric].describe(first.before, last.after) + steps
    return f"{math.expm1(sum(finding.size for finding in findings)):.1%} slower{steps}"


def alike(gaps: Iterable[Gap]) -> list[list[Gap]]:
    """Those that differ only in their rows."""
    groups = grouped(gaps, lambda g: (g.kind, g.kernel, g.impl, g.reason, g.since_run, g.accepted_because))
    return list(groups.values())


def gap_line(gaps: Sequence[Gap]) -> str:
    first, more = gaps[0], and_more(len(gaps) - MOST_NAMED)
    rows = ", ".join(map(row_name, gaps[:MOST_NAMED]))
    return f"{first.kind}: {first.kernel} {rows}{more} {first.impl}: {first.reason}"


def restarts(results: Sequence[Result]) -> list[str]:
    """The candidates whose history starts again, in a line for each benchmark and reason."""
    restarted = (r for r in results if r.verdict == Verdict.NEW and r.verdict_reason)
    worst_first = sorted(restarted, key=lambda result: -(result.slowdown or 0))
    lines = []
    for first, *others in grouped(worst_first, lambda r: (r.kernel, r.impl, r.verdict_reason)).values():
        rows = f"{first.kernel} {row_name(first)}{and_more(len(others))} {first.impl}"
        size = first.slowdown and f"Against its last night, {row_name(first)} is {_size(first.slowdown)}"
        lines.append(
            joined([f"history restarts: {rows}: {first.verdict_reason}, so it is not judged.", size])
        )
    return lines


def _size(slowdown: float, cause: str | None = None) -> str:
    size = f"{slowdown:.1%} slower" if slowdown > 0 else f"{1 / (1 + slowdown) - 1:.1%} faster"
    return f"{size} (cause: {cause})." if cause else f"{size}."


def _figures(move: MetricMove, since: str = "") -> str:
    figures, cause = METRICS[move.metric].describe(move.before, move.after), f" (cause: {move.cause})"
    return f"{figures[0].upper()}{figures[1:]}{since}{cause * bool(move.cause)}; {move.verdict_reason}."


def _context(found: Judgement) -> list[object]:
    return [found.why and f"Why: {found.why}", found.changed and f"Changed: {', '.join(found.changed)}."]


def _blame(found: FirstBad) -> str:
    return f"First bad commit: {found.first_bad_repo} {(found.first_bad or '')[:12]} {found.bisect_note}"
