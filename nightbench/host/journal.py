"""Writes down what a run sets out to do, so that it can be resumed at the same commits."""

import contextlib
import logging
import socket
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime

from filelock import FileLock, Timeout

from .. import __version__
from ..errors import NightbenchError, UsageError
from ..history.store import Store, new_run_id
from ..local import home
from ..records import Intent, Machine, Request, Run, Source, part
from . import gpus
from .plan import Plan, describe_run
from .workspace import Workspace

log = logging.getLogger(__name__)


def new_intent(request: Request, run_id: str | None = None) -> Intent:
    now, machine = datetime.now(UTC), part(gpus.first_machine(), Machine)
    run = Run(
        **machine, run_id=run_id or new_run_id(now), started_at=now, version=__version__, trial=request.trial
    )
    return Intent(run=run, request=request, host=socket.gethostname())


@contextlib.contextmanager
def claim(store: Store, request: Request, *, resume: bool) -> Iterator[Intent]:
    """A new run or the one to resume, which no other process can take up meanwhile."""
    intent = new_intent(request)
    if resume and (unfinished := _latest_unfinished(store, intent)):
        intent = unfinished
        log.info("resuming run %s", intent.run.run_id)
    elif resume:
        log.warning("this host has no unfinished run like this one, so a new run starts")
    # Not in the cache: a service and the person who resumes its run each have their own.
    file = gpus.LEASE_FOLDER / f"nightbench-{intent.run.run_id}.lock"
    try:
        held = FileLock(file, mode=0o666).acquire(blocking=False)
    except Timeout:
        raise UsageError(f"run {intent.run.run_id} is still under way, in another process") from None
    with held:
        try:
            yield intent
        except NightbenchError:
            # It measured nothing, and must not stand between `--resume` and a run that did.
            if not (intent.fingerprint or store.run(intent.run.run_id)):
                store.close(intent.run.run_id)
            raise
        finally:
            with contextlib.suppress(OSError):  # It may be another user's.
                file.unlink()


def pin(store: Store, intent: Intent, commits: Mapping[str, str]) -> None:
    """Store the commits before they are built, which may take long. A shard's are its fleet's."""
    if intent.fingerprint is None and intent.shard is None:
        intent.run.sources = [Source(name=name, sha=sha) for name, sha in commits.items()]
        store.begin(intent)


def begin(store: Store, intent: Intent, workspace: Workspace, plan: Plan) -> None:
    """Describe the run in `intent`, and store that unless it is being resumed."""
    run, resumed, fingerprint = intent.run, intent.fingerprint is not None, _fingerprint(workspace)
    if resumed and intent.fingerprint != fingerprint:
        raise UsageError(
            f"run {run.run_id} cannot be resumed: the repos, the [measure] or [rerun] settings or the "
            "toolchain have changed since it began. Run without --resume."
        )
    intent.run = replace(describe_run(workspace, plan, run.run_id, run.started_at), trial=run.trial)
    intent.fingerprint = fingerprint
    if intent.shard is not None:
        intent.planned = [row for kernel in plan.kernels for row in kernel.rows]
    if not resumed:
        store.begin(intent)


def _fingerprint(workspace: Workspace) -> str:
    config = workspace.config
    layouts = {name: (repo.benchmarks, repo.pythonpath) for name, repo in config.repos.items()}
    return home.key(workspace.fingerprint, layouts, config.rerun.model_dump())


def _latest_unfinished(store: Store, like: Intent) -> Intent | None:
    """One that a later night has not made stale. A request that asks for anything must match.

    A bare one is for the night that failed, and passes over somebody's trial.
    """
    nights = [run.started_at for run in store.runs() if run.device == like.run.device and not run.trial]
    candidates = (
        intent
        for run_id in store.open_run_ids()
        for intent in store.intents(run_id)[-1:]
        if (intent.host, intent.run.device, intent.shard) == (like.host, like.run.device, None)
        and (like.request == intent.request or (like.request == Request() and not intent.request.trial))
        and all(night <= intent.run.started_at for night in nights)
    )
    return max(candidates, key=lambda intent: intent.run.started_at, default=None)
