"""Puts what a fleet's hosts stored together, into one run for each group of like hosts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from uuid import UUID

from .. import __version__
from ..errors import NightbenchError, UsageError
from ..grouping import grouped
from ..records import Attempt, Machine, Run, RunManifest, Status, part
from .store import Store


@dataclass
class Shard:
    queue: str
    run_id: str  # shared by the shards of a group
    index: int
    flow_run_id: UUID
    failure: str | None = None
    refused: bool = False  # It failed because the request or its config is wrong.
    manifest: RunManifest | None = None

    @property
    def problem(self) -> str:
        host = f"host {self.manifest.host} of " if self.manifest else ""
        return f"{host}queue {self.queue} {self.failure}"


def gathered(store: Store, shards: Sequence[Shard], started_at: datetime) -> list[tuple[Run, list[Attempt]]]:
    """Each group's run and attempts. Every run's problems name all hosts that failed."""
    groups = grouped(shards, lambda shard: shard.run_id)
    nights = [night for group in groups.values() if (night := _night(store, group, started_at))]
    problems = [shard.problem for shard in shards if shard.failure]
    if any(shard.refused for shard in shards) and not any(shard.manifest for shard in shards):
        raise UsageError("\n".join(problems))  # A mistyped kernel is no failed night for the page.
    if not nights:
        raise NightbenchError("\n".join(["no host measured anything:", *problems]))
    for run, _ in nights:
        run.problems = [*problems, *run.problems]
    return nights


def _night(store: Store, group: Sequence[Shard], started_at: datetime) -> tuple[Run, list[Attempt]] | None:
    run_id, queues = group[0].run_id, [shard.queue for shard in group]
    manifests = {manifest.shard: manifest for manifest in store.manifests(run_id)}
    for shard in group:
        shard.manifest = manifests.get(shard.index)
        if not (shard.manifest or shard.failure):
            shard.failure = "finished, but stored nothing here; do all hosts have the same store.path?"
    # The others are held to the soundest, so that one broken host does not disqualify them.
    begun = (shard.manifest for shard in group if shard.manifest)
    first = min(
        begun, key=lambda manifest: (len(manifest.run.problems), -len(manifest.planned)), default=None
    )
    if first is None:
        # Only an earlier night can tell whose page should say so.
        last = next((run for run in reversed(store.runs()) if run.queues == queues), None)
        if last is None:
            return None
        machine = part(last, Machine)
        return Run(**machine, run_id=run_id, started_at=started_at, version=__version__, queues=queues), []
    run = replace(first.run, started_at=started_at, queues=queues)
    stored = store.attempts(run_id)
    return run, [attempt for shard in group for attempt in _share(shard, len(group), first, stored)]


def _share(shard: Shard, count: int, first: RunManifest, stored: Sequence[Attempt]) -> list[Attempt]:
    """The shard's attempts, and a failed one for each row that it owes."""
    if shard.manifest and (unlike := _difference(shard.manifest, first)):
        shard.failure, stored = f"has {unlike} than host {first.host}, so its rows are left out", []
    rows = {row.key: row for row in slice_of(first.planned, shard.index, count)}
    attempts = [attempt for attempt in stored if attempt.key in rows]
    for key in rows.keys() - {attempt.key for attempt in attempts}:
        shard.failure = shard.failure or "finished without storing all of its rows"
        failed = [replace(line, status=Status.ERROR, reason=shard.problem) for line in rows[key].measurements]
        machine = part(Machine(device=first.run.device), Machine)
        attempts.append(replace(rows[key], **machine, run_id=shard.run_id, measurements=failed))
    return attempts


def _difference(manifest: RunManifest, first: RunManifest) -> str | None:
    same = {
        "another GPU model": manifest.run.device == first.run.device,
        "other code": manifest.run.sources == first.run.sources,
        "other rows": [row.key for row in manifest.planned] == [row.key for row in first.planned],
    }
    return next((what for what, holds in same.items() if not holds), None)


def slice_of(rows: Sequence[Attempt], index: int, count: int) -> Sequence[Attempt]:
    """Neighbouring rows stay together, so that a host compiles few kernels, and the same ones each night."""
    return rows[len(rows) * index // count : len(rows) * (index + 1) // count]
