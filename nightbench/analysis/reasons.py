"""Gives a night's moves their `why`: from the rematch, or else from the stored results of the reference."""

import functools
from collections.abc import Callable, Sequence

from ..metrics import METRICS
from ..records import Cause, Judgement, Result, Verdict
from .why import why

Stored = Callable[[str], Sequence[Result]]  # a run's results, by its id


class Reasons:
    def __init__(self, tonight: Sequence[Result], stored: Stored) -> None:
        self._tonight = {(result.key, result.impl): result for result in tonight}
        self._stored = functools.cache(lambda run_id: {(r.key, r.impl): r for r in stored(run_id)})

    def add(self, result: Result, baseline: str | None) -> None:
        """Before the verdicts of its metrics are combined."""
        impl = baseline if baseline and result.cause == Cause.BASELINE else result.impl
        self._add(result, self._tonight[result.key, impl], result.reference_run, [])
        for move in result.metric_moves:
            self._add(
                move, result, move.reference_run, [METRICS[move.metric].describe(move.before, move.after)]
            )

    def _add(self, found: Judgement, after: Result, run_id: str | None, moved: Sequence[str]) -> None:
        has_moved = found.confirmed or found.verdict in (Verdict.REGRESSED, Verdict.IMPROVED)
        # A step that stands has moved the reference, so there is nothing left to compare it with.
        stands = found.confirmed and found.since_run not in (None, after.run_id)
        if has_moved and run_id and not (found.why or stands):
            keys = (
                ((name, *after.key[1:]), after.impl)
                for name in (after.kernel, after.formerly or after.kernel)
            )
            if before := next(filter(None, map(self._stored(run_id).get, keys)), None):
                found.why = why(before, after, moved)
