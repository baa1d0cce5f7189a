"""Writes down what a run sets out to do, so that it can be resumed at the same commits."""

import contextlib
import logging
import socket
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from .. import __version__
from ..config import Config
from ..config.values import FLEET_QUEUE
from ..devices import gpus, leases
from ..errors import NightbenchError, UsageError
from ..local import home
from ..local.locks import shared_between_users
from ..records import Machine, Request, Run, RunManifest, Source, part
from ..store.store import Store, new_run_id
from .plan import Plan, describe_run
from .workspace import Workspace, publishable

log = logging.getLogger(__name__)


def new_manifest(request: Request, run_id: str | None = None) -> RunManifest:
    now, machine = datetime.now(UTC), part(gpus.first_machine(), Machine)
    run = Run(
        **machine, run_id=run_id or new_run_id(now), started_at=now, version=__version__, trial=request.trial
    )
    return RunManifest(run=run, request=request, host=socket.gethostname())


@contextlib.contextmanager
def claim(store: Store, request: Request, *, resume: bool) -> Iterator[RunManifest]:
    """A new run or the one to resume, which no other process can take up meanwhile."""
    manifest = replace(new_manifest(request), nights_before=len(_nights(store)))
    if resume and (unfinished := _latest_unfinished(store, manifest)):
        manifest = unfinished
        log.info("resuming run %s", manifest.run.run_id)
    elif resume:
        log.warning("this host has no unfinished run like this one, so a new run starts")
    with _locked(manifest.run.run_id):
        try:
            yield manifest
        except NightbenchError:
            # It measured nothing, and must not stand between `--resume` and a run that did.
            with contextlib.suppress(NightbenchError):  # The store itself may be what failed.
                if not (_as_stored(store, manifest).fingerprint or store.run(manifest.run.run_id)):
                    store.close(manifest.run.run_id)
            raise


@contextlib.contextmanager
def claim_shard(store: Store, request: Request, run_id: str, index: int, count: int) -> Iterator[RunManifest]:
    """A share of a fleet's run, as far as it has come."""
    with _locked(f"{run_id}-{index}"):
        begun = (manifest for manifest in store.manifests(run_id) if manifest.shard == index)
        yield next(begun, None) or replace(new_manifest(request, run_id), shard=index, shards=count)


def begin_fleet(
    store: Store, request: Request, groups: Sequence[list[str]], commits: Mapping[str, str]
) -> list[RunManifest]:
    """A run for each group of queues. They share their start, by which they are found again."""
    now, nights_before, begun = datetime.now(UTC), len(_nights(store)), []
    for queues in groups:
        run = Run(device="", run_id=new_run_id(now), started_at=now, version=__version__, queues=queues)
        run.sources = [Source(name=name, sha=sha) for name, sha in commits.items()]
        begun.append(RunManifest(run=run, request=request, host=FLEET_QUEUE, nights_before=nights_before))
        store.begin(begun[-1])
    return begun


def unfinished_fleet(store: Store, request: Request) -> list[RunManifest]:
    """The groups of the fleet's latest run, if it is unfinished."""
    found = [m for m in _open(store, request) if m.host == FLEET_QUEUE and m.run.queues and m.shard is None]
    latest = [m for m in found if m.run.started_at == found[-1].run.started_at]
    ids = {manifest.run.run_id for manifest in latest}
    if latest and not any(run.queues and run.run_id not in ids for run in _nights_since(store, latest[0])):
        log.info("resuming run %s", ", ".join(sorted(ids)))
        return latest
    log.warning("the fleet has no unfinished run like this one, so a new run starts")
    return []


@contextlib.contextmanager
def _locked(name: str) -> Iterator[None]:
    # Not in the cache: a service and the person who resumes its run each have their own.
    file = leases.LEASE_FOLDER / f"nightbench-{name}.lock"
    with shared_between_users(file) as held:
        if not held:
            raise UsageError(f"run {name} is still under way, in another process")
        try:
            yield
        finally:
            with contextlib.suppress(OSError):  # It may be another user's.
                file.unlink()


def record_pins(store: Store, manifest: RunManifest, commits: Mapping[str, str]) -> None:
    """Store the commits before they are built, which may take long. A shard's are its fleet's."""
    if manifest.fingerprint is None and manifest.shard is None:
        sources = [Source(name=name, sha=sha) for name, sha in commits.items()]
        store.begin(replace(manifest, run=replace(manifest.run, sources=sources)))


def begin(store: Store, manifest: RunManifest, workspace: Workspace, plan: Plan) -> Run:
    """Describe the run, and store that unless it is being resumed."""
    run, fingerprint = manifest.run, _fingerprint(workspace)
    if manifest.fingerprint not in (None, fingerprint):
        raise UsageError(
            f"run {run.run_id} cannot be resumed: the repos, the [measure] or [rerun] settings or the "
            "toolchain have changed since it began. Run without --resume."
        )
    run = replace(describe_run(workspace, plan, run.run_id, run.started_at), trial=run.trial)
    if manifest.fingerprint is None:
        planned = [] if manifest.shard is None else [row for each in plan.kernels for row in each.rows]
        store.begin(replace(manifest, run=run, fingerprint=fingerprint, planned=planned))
    return run


def failed_to_begin(config: Config, store: Store, manifest: RunManifest, error: NightbenchError) -> Run:
    """A night whose checkout or build failed is still stored, so that the page says so. Others raise."""
    try:
        manifest = _as_stored(store, manifest)
    except NightbenchError:
        raise error from None
    if manifest.fingerprint or manifest.request.pins or isinstance(error, UsageError):
        raise error
    log.error("%s", error)
    return replace(manifest.run, problems=[publishable(str(error), config)])


def _as_stored(store: Store, manifest: RunManifest) -> RunManifest:
    return [manifest, *store.manifests(manifest.run.run_id)][-1]


def _fingerprint(workspace: Workspace) -> str:
    config = workspace.config
    layouts = {name: (repo.benchmarks, repo.pythonpath) for name, repo in config.repos.items()}
    return home.key(workspace.fingerprint, layouts, config.rerun.model_dump())


def _latest_unfinished(store: Store, like: RunManifest) -> RunManifest | None:
    """This host's latest, unless a later night has made it stale."""
    ours = (like.host, like.run.device, None)
    latest = next(
        (m for m in reversed(_open(store, like.request)) if (m.host, m.run.device, m.shard) == ours), None
    )
    since = _nights_since(store, latest) if latest else []
    stale = latest and any(run.device == like.run.device and run.run_id != latest.run.run_id for run in since)
    return None if stale else latest


def _open(store: Store, request: Request) -> list[RunManifest]:
    """Those that `request` may resume, oldest first. `--resume` without options skips trials."""
    found = (manifest for run_id in store.open_run_ids() for manifest in store.manifests(run_id))
    fitting = (m for m in found if request == m.request or (request == Request() and not m.request.trial))
    return sorted(fitting, key=lambda manifest: (manifest.nights_before, manifest.run.started_at))


def _nights(store: Store) -> list[Run]:
    return [run for run in store.runs() if run.is_night]


def _nights_since(store: Store, manifest: RunManifest) -> list[Run]:
    return _nights(store)[manifest.nights_before :]
