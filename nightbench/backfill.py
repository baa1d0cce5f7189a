"""Measures past commits into the store, so that there is a history before the first night."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime, timedelta

from .analysis.history import save_ledger
from .analysis.night import Night
from .config import Config
from .devices import gpus
from .errors import NightbenchError, UsageError
from .local import home
from .records import Attempt, Role, Run
from .repos.ancestry import Ancestry
from .repos.checkout import resolve
from .repos.tree import Tree
from .repos.versions import Pins, held_pins, latest_benchmarks, moving_repo, trees_at
from .runner.leased import LeasedDevices
from .runner.pipeline import Pipeline
from .runner.plan import Selection, describe_run
from .runner.stopwatch import Stopwatch
from .runner.worker import Stopped
from .runner.workspace import Workspace
from .store.ledger import History
from .store.store import Store

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PastCommit:
    sha: str
    subject: str
    at: datetime
    outcome: str
    stored: bool = True
    failed: bool = False


def backfill(
    config: Config, repo: str | None, span: str, steps: int, selection: Selection
) -> Iterator[PastCommit]:
    """Newest first, so that one that is stopped has what matters most. Stored commits are passed over."""
    first, dots, last = span.partition("..")
    if not (first and dots) or last.startswith("."):
        raise UsageError(f"{span!r} is no range of commits, such as v1.0..main or main~50..")
    repo = moving_repo(config, repo, first, *filter(None, [last]))
    ancestry, store = Ancestry(config, repo), Store(config.store_location)
    store.place.require_writable()
    commits = _evenly(_dated_commits(config, repo, first, last), steps)
    held, device = held_pins(config, repo), gpus.first_machine().device
    for index, (sha, at) in enumerate(reversed(commits)):
        log.info("commit %d of %d: %s", index + 1, len(commits), sha[:12])
        # The same request gives the same id, by which it is resumed.
        asked = home.key(sha, device, asdict(selection), asdict(config.measure.method()))
        run_id, step = store.id_for(at, asked), PastCommit(sha, ancestry.subject(sha), at, "stored before")
        if store.run(run_id):
            yield step
            continue
        try:
            newer = latest_benchmarks(config, repo, sha)
            run, attempts = _measure(config, held | {repo: sha}, newer, selection, run_id, at)
        except NightbenchError as error:
            # The newest commit tells a mistake in the options from a benchmark that is yet to come.
            if isinstance(error, Stopped) or (isinstance(error, UsageError) and not index):
                raise
            yield replace(step, outcome=str(error), stored=False, failed=not isinstance(error, UsageError))
            continue
        ours = [line for attempt in attempts for line in attempt.measurements if line.role == Role.CANDIDATE]
        if not any(line.costs for line in ours):
            why = next(
                iter([*run.problems, *filter(None, (line.reason for line in ours))]), "it has no candidate"
            )
            yield replace(step, outcome=f"nothing was timed: {why}", stored=False, failed=bool(run.problems))
            continue
        add_to_history(store, run, attempts)
        timed = len({a.key for a in attempts for m in a.measurements if m.role == Role.CANDIDATE and m.costs})
        outcome = f"{timed} of {len({attempt.key for attempt in attempts})} rows timed"
        yield replace(step, outcome="; ".join([outcome, *run.problems]), failed=bool(run.problems))


def add_to_history(store: Store, run: Run, attempts: Sequence[Attempt]) -> None:
    """Store it with no verdict but `new`. It gives the rows their reference only if no night has."""
    after_nights = any(other.is_night and other.device == run.device for other in store.runs())
    run = replace(run, backfilled_at=datetime.now(UTC), after_nights=after_nights, rerun_times=0)
    attempts = [replace(attempt, run_id=run.run_id) for attempt in attempts]
    # A kill may have left some files of this run. Its samples and its results must agree.
    store.close(run.run_id)
    if not store.attempts(run.run_id):
        store.add_attempts(run.run_id, attempts)
    store.finish(run, Night(run, store.attempts(run.run_id), History(device=run.device)).results)
    save_ledger(store)
    store.close(run.run_id)


def _dated_commits(config: Config, repo: str, first: str, last: str) -> list[tuple[str, datetime]]:
    ancestry, ref = Ancestry(config, repo), config.repos[repo].ref
    oldest, nightly = resolve(config, repo, first), resolve(config, repo, ref)
    newest = resolve(config, repo, last) if last else nightly
    if ancestry.fork(oldest, newest) != oldest:
        raise UsageError(f"{first} is no ancestor of {last or ref}; give the older commit first")
    if ancestry.fork(newest, nightly) != newest:
        raise UsageError(f"{last} is no ancestor of {ref}, which the nights measure, so it is not their past")
    dated, now, before = [], datetime.now(UTC), datetime.min.replace(tzinfo=UTC)
    for sha, at in ancestry.first_parents(oldest, newest):
        # History is in the order of the commits, even where their clocks were wrong or they share a second.
        before = max(min(at, now), before + timedelta(microseconds=1))
        dated.append((sha, before))
    return dated


def _evenly(commits: Sequence[tuple[str, datetime]], count: int) -> list[tuple[str, datetime]]:
    """So many, with the last among them, and the first if there are two."""
    last, count = len(commits) - 1, min(count, len(commits))
    return [commits[last - round(step * last / max(count - 1, 1))] for step in reversed(range(count))]


def _measure(
    config: Config, pins: Pins, newer: Sequence[Tree], selection: Selection, run_id: str, at: datetime
) -> tuple[Run, list[Attempt]]:
    workspace = Workspace(config, trees_at(config, pins, newer=newer), config.measure.method())
    with LeasedDevices(workspace, wait_for_quiet=True) as devices:
        pipeline = Pipeline(devices, Stopwatch())
        plan = pipeline.plan(selection)
        pipeline.compile(plan.kernels)
        attempts = [attempt for own in pipeline.measure(plan.kernels) for attempt in own]
    return describe_run(workspace, plan, run_id, at), attempts
