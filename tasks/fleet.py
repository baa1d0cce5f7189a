import time
from collections.abc import Sequence
from dataclasses import replace

from prefect import task
from prefect.client.orchestration import get_client

from nightbench.analysis.night import Night, judge_stored
from nightbench.config import Config
from nightbench.errors import UsageError
from nightbench.records import RunManifest
from nightbench.runner.workspace import publishable
from nightbench.store.gathering import Shard, gathered
from nightbench.store.store import Store
from nightbench.tasks.shard_watch import ShardWatch, start_shard

_POLL_S = 2.0


@task(task_run_name="dispatch to {queue}", persist_result=False)
def dispatch(queue: str, group: RunManifest, index: int) -> Shard:
    run, request = group.run, group.request
    share = {"run_id": run.run_id, "index": index, "count": len(run.queues), "commits": group.refs}
    flow_run_id = start_shard(queue, share | {"kernels": request.kernels, "suite": request.suite})
    return Shard(queue, run.run_id, index, flow_run_id)


@task(task_run_name="wait for the hosts", persist_result=False)
def await_shards(config: Config, shards: Sequence[Shard]) -> list[Shard]:
    """The shards, each with its failure if it had one."""
    with get_client(sync_client=True) as client:
        waiting = [ShardWatch(client, shard, config.fleet) for shard in shards]
        try:
            while waiting := [watch for watch in waiting if not watch.is_over()]:
                time.sleep(_POLL_S)
        except BaseException:
            for watch in waiting:  # Nobody would gather what they measure.
                watch.cancel()
            raise
    return list(shards)


@task(task_run_name="gather and judge", persist_result=False)
def gather(
    config: Config, store: Store, shards: Sequence[Shard], groups: Sequence[RunManifest]
) -> list[Night]:
    """One night for each group of queues."""
    shards = [
        replace(shard, failure=shard.failure and publishable(shard.failure, config)) for shard in shards
    ]
    try:
        nights, trial = gathered(store, shards, groups[0].run.started_at), groups[0].request.trial
    except UsageError:  # A mistyped request must not be what `resume` takes up.
        for shard in shards:
            store.close(shard.run_id)
        raise
    return [judge_stored(store, replace(run, trial=trial), attempts) for run, attempts in nights]
