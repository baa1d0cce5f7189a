"""A run on several hosts, which share its pins and its store."""

from typing import Annotated

from prefect import flow
from pydantic import Field

from nightbench import config as configuration
from nightbench.errors import UsageError
from nightbench.flows.delivery import Delivery, deliver, fail_if_bad
from nightbench.flows.measuring import measure_and_judge
from nightbench.flows.runtime import heartbeat, unattended
from nightbench.flows.runtime.logs import log_shown
from nightbench.records import Request
from nightbench.runner import manifests
from nightbench.runner.stopwatch import Stopwatch
from nightbench.store.store import RUN_ID, Store
from nightbench.tasks.checkout import pin
from nightbench.tasks.fleet import await_shards, dispatch, gather
from nightbench.tasks.publish import clean_up, store_nights


@flow(name="nightbench-fleet", persist_result=False, on_crashed=[unattended.tell_of_crash])
def fleet(
    pins: dict[str, str] | None = None,
    kernels: list[str] | None = None,
    suite: str | None = None,
    publish: bool | None = None,
    resume: bool = False,
) -> Delivery | None:
    """Measure the same commits on every queue of [fleet], and publish once. A run with pins is a trial."""
    request = Request.of(pins, kernels, suite, publish)
    with unattended.attended_to(request, resume=resume, measuring=False) as (config, store):
        if not config.fleet.queues:
            raise UsageError('the config lists no work queues; add [fleet] with queues = ["h100"]')
        if unattended.overtaken(config):
            return None
        groups = manifests.unfinished_fleet(store, request) if resume else []
        if not groups:
            commits = {name: pin(config, name, request.refs.get(name)) for name in config.repos}
            groups = manifests.begin_fleet(store, request, config.fleet.queues, commits)
        request, stored = groups[0].request, list(filter(None, (store.run(g.run.run_id) for g in groups)))
        shards = [
            dispatch(queue, group, index)
            for group in groups
            if group.run.run_id not in {run.run_id for run in stored}
            for index, queue in enumerate(group.run.queues)
        ]
        nights = gather(config, store, await_shards(config, shards), groups) if shards else []
        delivery = deliver(config, store, [*stored, *store_nights(config, store, nights, request)], request)
    return fail_if_bad(delivery)


@flow(name="nightbench-shard", persist_result=False)
def shard(
    run_id: Annotated[str, Field(pattern=RUN_ID)],
    index: Annotated[int, Field(ge=0)],
    count: Annotated[int, Field(ge=1)],
    commits: dict[str, str],
    kernels: list[str] | None = None,
    suite: str | None = None,
) -> None:
    """One host's share of a fleet's run. The fleet flow starts it, and publishes what it stores."""
    with log_shown():
        config = configuration.load()
        config.check_pins(commits)
        if unpinned := config.repos.keys() - commits.keys():
            raise UsageError(f"this host's config has the repo {min(unpinned)}, which the fleet's lacks")
        store, request = Store(config.store_location), Request.of(commits, kernels, suite, None)
        with (
            heartbeat.beating(config.fleet),
            manifests.claim_shard(store, request, run_id, index, count) as manifest,
        ):
            try:
                measure_and_judge(config, store, manifest, Stopwatch())
            finally:
                clean_up(config, store, runs=[])  # The run is the fleet's to close.
