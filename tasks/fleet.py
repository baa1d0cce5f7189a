import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import cast

from prefect import task
from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import FlowRun
from prefect.deployments import run_deployment
from prefect.exceptions import ObjectNotFound

from nightbench.analysis.night import Night, judge_stored
from nightbench.config import Config
from nightbench.errors import NightbenchError
from nightbench.records import Request
from nightbench.runner.workspace import publishable
from nightbench.store.gathering import Shard, gathered
from nightbench.store.store import Store
from nightbench.tasks.shard_watch import ShardWatch

_SHARD_DEPLOYMENT = "nightbench-shard/shard"
_POLL_S = 2.0


@task(task_run_name="dispatch to {queue}", persist_result=False)
def dispatch(
    queue: str, run_id: str, index: int, count: int, commits: Mapping[str, str], request: Request
) -> Shard:
    selection = {"commits": commits, "kernels": request.kernels, "suite": request.suite}
    try:
        flow_run = run_deployment(
            _SHARD_DEPLOYMENT,
            parameters={"run_id": run_id, "index": index, "count": count, **selection},
            flow_run_name=f"{run_id} on {queue}",
            work_queue_name=queue,
            timeout=0,
        )
    except ObjectNotFound:
        raise NightbenchError(f"Prefect has no deployment {_SHARD_DEPLOYMENT}; deploy prefect.yaml") from None
    return Shard(queue, run_id, index, cast(FlowRun, flow_run).id)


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
    config: Config, store: Store, shards: Sequence[Shard], started_at: datetime, request: Request
) -> list[Night]:
    """One night for each group of queues."""
    shards = [
        replace(shard, failure=shard.failure and publishable(shard.failure, config)) for shard in shards
    ]
    return [
        judge_stored(store, replace(run, trial=request.trial), attempts)
        for run, attempts in gathered(store, shards, started_at)
    ]
