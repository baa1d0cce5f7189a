import time
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import cast

from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import FlowRun
from prefect.deployments import run_deployment
from prefect.exceptions import ObjectNotFound

from nightbench.analysis import night
from nightbench.config import Config
from nightbench.errors import NightbenchError
from nightbench.records import Request
from nightbench.runner.workspace import publishable
from nightbench.store.gathering import Shard, gathered
from nightbench.store.store import Store
from nightbench.tasks.shard_watch import ShardWatch
from nightbench.tasks.uncached import uncached_task

_SHARD_DEPLOYMENT = "nightbench-shard/shard"
_POLL_S = 2.0


@uncached_task("dispatch to {queue}")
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


@uncached_task("wait for the hosts")
def await_shards(config: Config, shards: Sequence[Shard]) -> None:
    with get_client(sync_client=True) as client:
        waiting = [ShardWatch(client, shard, config.fleet) for shard in shards]
        try:
            while waiting := [watch for watch in waiting if not watch.is_over()]:
                time.sleep(_POLL_S)
        except BaseException:
            for watch in waiting:  # Nobody would gather what they measure.
                watch.cancel()
            raise


@uncached_task("gather, judge and store")
def gather(
    config: Config, store: Store, shards: Sequence[Shard], started_at: datetime, request: Request
) -> list[str]:
    """Finish one run for each group of queues, and give their ids."""
    for shard in shards:
        shard.failure = shard.failure and publishable(shard.failure, config)
    nights = gathered(store, shards, started_at)
    for run, attempts in nights:
        run.trial = request.trial
        night.finish(store, run, attempts, config.schedule)
    return [run.run_id for run, _ in nights]
