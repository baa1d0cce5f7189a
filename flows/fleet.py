"""A run on several hosts, which share its pins and its store."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated

from prefect import flow
from pydantic import Field

from nightbench import config as configuration
from nightbench.errors import UsageError
from nightbench.flows.delivery import Delivery, deliver, fail_if_bad
from nightbench.flows.measuring import measure_and_judge
from nightbench.flows.runtime import artifacts, unattended
from nightbench.records import Request
from nightbench.runner import manifests
from nightbench.runner.head_start import HeadStart
from nightbench.runner.stopwatch import Stopwatch
from nightbench.store.store import RUN_ID, Store, new_run_id
from nightbench.tasks.checkout import pin
from nightbench.tasks.fleet import await_shards, dispatch, gather
from nightbench.tasks.judge import store_night
from nightbench.tasks.publish import clean_up


@flow(name="nightbench-fleet", persist_result=False, on_crashed=[unattended.tell_of_crash])
def fleet(
    pins: dict[str, str] | None = None,
    kernels: list[str] | None = None,
    suite: str | None = None,
    publish: bool | None = None,
) -> Delivery | None:
    """Measure the same commits on every queue of [fleet], and publish once. A run with pins is a trial."""
    request, started_at = Request.of(pins, kernels, suite, publish), datetime.now(UTC)
    with unattended.attended_to(request) as (config, store):
        if not config.fleet.queues:
            raise UsageError('the config lists no work queues; add [fleet] with queues = ["h100"]')
        if unattended.overtaken(config):
            return None
        commits = {name: pin(config, name, request.refs.get(name)) for name in config.repos}
        groups = {new_run_id(started_at): queues for queues in config.fleet.queues}
        shards = [
            dispatch(queue, run_id, index, len(queues), commits, request)
            for run_id, queues in groups.items()
            for index, queue in enumerate(queues)
        ]
        nights = gather(config, store, await_shards(config, shards), started_at, request)
        runs = [store_night(config, store, night, phases=[]) for night in nights]
        delivery = deliver(config, store, runs, request)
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
    with artifacts.log_shown():
        config = configuration.load()
        config.check_pins(commits)
        if unpinned := config.repos.keys() - commits.keys():
            raise UsageError(f"this host's config has the repo {min(unpinned)}, which the fleet's lacks")
        manifest = manifests.new_manifest(Request.of(commits, kernels, suite, None), run_id)
        manifest = replace(manifest, shard=index, shards=count)
        store = Store(config.store_location)
        try:
            measure_and_judge(config, store, manifest, HeadStart(), Stopwatch())
        finally:
            clean_up(config, store, runs=[])  # The run is the fleet's to close.
