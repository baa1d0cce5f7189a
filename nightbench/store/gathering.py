"""Puts what a fleet's hosts stored together, into one run for each group of like hosts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from uuid import UUID

from .. import __version__
from ..errors import NightbenchError, UsageError
from ..grouping import grouped
from ..records import Attempt, Machine, Row, Run, RunManifest, Share, Status, part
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
    nights: list[tuple[Run, list[Attempt]]] = []
    for group in grouped(shards, lambda shard: shard.run_id).values():
        if (night := _night(store, group, started_at)) and not _repeats_a_model(group, night[0], nights):
            nights.append(night)
    problems = [shard.problem for shard in shards if shard.failure]
    if any(shard.refused for shard in shards) and not any(shard.manifest for shard in shards):
        raise UsageError("\n".join(problems))  # A mistyped kernel is no failed night for the page.
    if not nights:
        raise NightbenchError("\n".join(["no host measured anything:", *problems]))
    for run, _ in nights:
        run.problems = [*problems, *run.problems]
    return nights


def _repeats_a_model(group: Sequence[Shard], run: Run, nights: Sequence[tuple[Run, list[Attempt]]]) -> bool:
    """A second run of one model would take the first one's news off the page."""
    earlier = next((other for other, attempts in nights if attempts and other.device == run.device), None)
    if earlier is None:
        return False
    for shard in group:
        shard.failure = shard.failure or (
            f"has the same GPU model as queue {earlier.queues[0]}, so its rows are left out; "
            "put both in one list within fleet.queues"
        )
    return True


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
        begun,
        key=lambda m: (m.run.version != __version__, len(m.run.problems), -len(m.planned)),
        default=None,
    )
    if first is None:
        # Only an earlier night can tell whose page should say so.
        last = next((run for run in reversed(store.runs()) if run.queues == queues), None)
        if last is None:
            return None
        machine = part(last, Machine)
        return Run(**machine, run_id=run_id, started_at=started_at, version=__version__, queues=queues), []
    shares = [
        Share(
            queue=shard.queue,
            rows=[Row(**part(row, Row)) for row in slice_of(first.planned, shard.index, len(group))],
            ceilings=shard.manifest.run.ceilings,
        )
        for shard in group
        if shard.manifest
    ]
    run = replace(first.run, started_at=started_at, queues=queues, shares=shares)
    stored = store.attempts(run_id)
    return run, [attempt for shard in group for attempt in _attempts(shard, len(group), first, stored)]


def _attempts(shard: Shard, count: int, first: RunManifest, stored: Sequence[Attempt]) -> list[Attempt]:
    """The shard's attempts, and a failed one for each row that it owes."""
    if shard.manifest and (unlike := _difference(shard.manifest, first)):
        shard.failure, stored = f"has {unlike}, so its rows are left out", []
    rows = {row.key: row for row in slice_of(first.planned, shard.index, count)}
    attempts = [attempt for attempt in stored if attempt.key in rows]
    for key in rows.keys() - {attempt.key for attempt in attempts}:
        shard.failure = shard.failure or "finished without storing all of its rows"
        failed = [replace(line, status=Status.ERROR, reason=shard.problem) for line in rows[key].measurements]
        machine = part(Machine(device=first.run.device), Machine)
        attempts.append(replace(rows[key], **machine, run_id=shard.run_id, measurements=failed))
    return attempts


def _difference(manifest: RunManifest, first: RunManifest) -> str | None:
    if manifest.run.version != __version__:  # It may not be able to read the history that it reruns by.
        return f"nightbench {manifest.run.version} where the fleet has {__version__}"
    same = {
        "another GPU model": manifest.run.device == first.run.device,
        "other code": manifest.run.sources == first.run.sources,
        "other rows": [row.key for row in manifest.planned] == [row.key for row in first.planned],
    }
    return next((f"{what} than host {first.host}" for what, holds in same.items() if not holds), None)


def slice_of(rows: Sequence[Attempt], index: int, count: int) -> Sequence[Attempt]:
    """Neighbouring rows stay together, so that a host compiles few kernels, and the same ones each night."""
    return rows[len(rows) * index // count : len(rows) * (index + 1) // count]
