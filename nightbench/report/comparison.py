"""A comparison or a bisection: in words and columns, as markdown, and as JSON."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

from ..compare.metric_changes import described
from ..compare.results import Bisection, Comparison, Version
from ..compare.speedups import MOVED, Change
from ..metrics import METRICS
from ..records import TIME, Role, Source, Verdict
from ..words import and_more, joined
from . import templating
from .cells import Column, column_of, microseconds, significant
from .notes import STOPPED, describe_source

# In the order of their urgency.
_PHRASES = {
    Verdict.WRONG: "wrong",
    Verdict.REGRESSED: "regressed",
    Verdict.FAILED: "failed",
    Verdict.UNSURE: "unsure",
    Verdict.IMPROVED: "improved",
    Verdict.FIXED: "fixed",
    Verdict.NOT_COMPARABLE: "not comparable",
    Verdict.NEW: "new",
    Verdict.REMOVED: "removed",
    Verdict.SKIPPED: "skipped",
    Verdict.SAME: "the same",
}


def headline(comparison: Comparison) -> str:
    counts = Counter(change.verdict for change in comparison.candidates)
    told = ", ".join(f"{counts[verdict]} {words}" for verdict, words in _PHRASES.items() if counts[verdict])
    moved = sum(change.verdict == Verdict.BASELINE_MOVED for change in comparison.changes)
    slower = sum(change.is_unproven_loss for change in comparison.changes)
    dropped = sum(change.no_longer_runs for change in comparison.candidates)
    sentences = [
        comparison.stopped and STOPPED,
        told and f"Candidates, from A to B: {told}.",
        comparison.unchecked and f"Could not be checked in B: {comparison.unchecked}.",
        dropped and f"Ran in A, and skipped in B: {dropped}.",
        slower and f"Slower, but not proved: {slower}.",
        moved and f"Baselines: {moved} moved.",
        (comparison.a.problems or comparison.b.problems) and "A benchmark file did not load.",
        not comparison.timed and "No candidate was timed in B.",
    ]
    return joined(sentences)


def finding(bisection: Bisection) -> str:
    blame, followed = bisection.blame, bisection.followed
    if not (blame.sha and followed):
        return blame.note
    kind = "wrong" if followed.verdict == Verdict.WRONG else "slow"
    kind = kind if bisection.metric == TIME else "bad"
    return f"The first {kind} commit of {blame.repo} is {blame.sha}. {blame.note}"


def as_markdown(found: Comparison | Bisection) -> str:
    bisection, comparison = (found, found.ends) if isinstance(found, Bisection) else (None, found)
    shown = shown_changes(comparison)
    news = sorted((c for c in shown if c.verdict != Verdict.SAME), key=_urgency)
    return templating.render(
        "comparison.md.j2",
        headline=finding(bisection) if bisection else headline(comparison),
        bisection=bisection,
        followed=bisection and bisection.followed and name_of(bisection.followed),
        steps=bisection and bisection.steps and step_columns(bisection),
        news=news and change_columns(news),
        same=(same := [change for change in shown if change.verdict == Verdict.SAME])
        and change_columns(same),
        notes=notes_on(comparison),
        provenance=provenance_of(comparison),
    )


def bisection_document(bisection: Bisection) -> dict[str, Any]:
    blame = bisection.blame
    return {
        "first_bad": blame.sha,
        "repo": bisection.ends.repo,
        "subject": blame.subject,
        "note": blame.note,
        "suspects": blame.suspects,
        "followed": bisection.followed and asdict(bisection.followed),
        "metric": bisection.metric,
        "steps": [asdict(step) for step in bisection.steps],
        "ends": [asdict(change) for change in bisection.ends.changes],
    }


def has_figure(change: Change) -> bool:
    """Whether either side has a time or a rate."""
    return bool(change.a_us or change.b_us or change.a_value or change.b_value)


def shown_changes(comparison: Comparison) -> list[Change]:
    """What ran on neither side is left to the notes."""
    return [c for c in comparison.changes if c.verdict != Verdict.SKIPPED or has_figure(c)]


def _urgency(change: Change) -> tuple[bool, int, float]:
    return (
        change.role != Role.CANDIDATE,
        [*_PHRASES, change.verdict].index(change.verdict),
        change.speedup or 0,
    )


def name_of(change: Change) -> str:
    return f"{change.kernel} {change.config} {change.mode} {change.impl}"


def change_columns(changes: Sequence[Change]) -> list[Column]:
    def figure(time_us: float | None, value: float | None, unit: str | None) -> str:
        return f"{significant(value)} {unit or ''}".strip() if value else microseconds(time_us)

    column = partial(column_of, changes)
    return [
        column("kernel", lambda c: c.kernel, numeric=False, optional=True),
        column("config", lambda c: c.config, numeric=False),
        column("mode", lambda c: c.mode, numeric=False, optional=True),
        column("impl", lambda c: c.impl, numeric=False),
        column("A", lambda c: figure(c.a_us, c.a_value, c.unit)),
        column("B", lambda c: figure(c.b_us, c.b_value, c.unit)),
        column("A/B", lambda c: c.speedup and f"{c.speedup:.3f}"),
        column("95% interval", lambda c: c.speedup and f"{c.speedup_low:.3f}-{c.speedup_high:.3f}"),
        column("runs", lambda c: c.runs),
        column("verdict", _verdict, numeric=False),
    ]


def _verdict(change: Change) -> str:
    lost = change.regressed_metrics
    return f"{change.verdict} ({', '.join(lost)})" if set(lost) - {TIME} else change.verdict


def step_columns(bisection: Bisection) -> list[Column]:
    steps, metric = bisection.steps, METRICS.get(bisection.metric)
    figures = Column("speedup", [f"{step.speedup:.3f}" if step.speedup else "" for step in steps])
    if metric:
        figures = Column(
            metric.words, ["" if s.figure is None else metric.form.format(s.figure) for s in steps]
        )
    return [
        Column("commit", [step.sha[:12] for step in steps], numeric=False),
        Column("subject", [step.subject for step in steps], numeric=False),
        figures,
        Column("verdict", [step.verdict for step in steps], numeric=False),
    ]


def notes_on(comparison: Comparison) -> list[tuple[str, str]]:
    """Each remark once, with what it is about."""
    remarks: dict[tuple[str, str, str], list[Change]] = {}
    for change in sorted(comparison.changes, key=_urgency):
        unchecked = change.role == Role.CANDIDATE and change.b_us and not change.checked_against
        about = Verdict.UNSURE if TIME in change.unsure_metrics else change.verdict.replace("_", " ")
        for text in (
            change.reason and f"{about}, {change.reason}",
            *(
                f"{v}, {words}"
                for v in MOVED
                for words in described(change, [v])
                if words not in (change.why or "")
            ),
            *(f"unsure, {words}, which was not confirmed" for words in described(change, [Verdict.UNSURE])),
            change.why and f"why: {change.why}",
            change.disturbed and f"disturbed, {change.disturbed}",
            change.lost_check and "nothing in B gives the right answer, so it may be wrong",
            unchecked and not change.lost_check and "its result was not checked",
        ):
            if text:
                remarks.setdefault((change.kernel, change.impl, text), []).append(change)
    sides = {"A": comparison.a, "B": comparison.b}
    return [(f"in {name}", problem) for name, side in sides.items() for problem in side.problems] + [
        (name_of(first) + and_more(len(others)), text) for (_, _, text), (first, *others) in remarks.items()
    ]


def provenance_of(comparison: Comparison) -> list[tuple[str, str]]:
    a, b = comparison.a, comparison.b
    shared = [source for source in a.sources if source in b.sources and source.name != comparison.repo]

    def own(name: str, side: Version) -> list[tuple[str, str]]:
        sources = sorted(
            (s for s in side.sources if s not in shared), key=lambda s: s.name != comparison.repo
        )
        return [
            (f"{name}, {source.name}{where(side, source)}", describe_source(source)) for source in sources
        ]

    def where(side: Version, source: Source) -> str:
        if source.name != comparison.repo or (side.ref and (source.sha or "").startswith(side.ref)):
            return ""
        return f" at {side.ref}" if side.ref else ", the working tree"

    lines = [*own("A", a), *own("B", b), *((f"both, {s.name}", describe_source(s)) for s in shared)]
    if sample := comparison.sample:
        settings = ("timer", "cache", "regime", "warmup", "repeat", "python", "cuda", "cudnn", "driver")
        told = [f"{name}={value}" for name in settings if (value := getattr(sample, name)) is not None]
        lines.append((sample.device, " ".join(told)))
    return lines
