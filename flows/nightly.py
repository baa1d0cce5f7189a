"""pin -> check out -> check and measure -> rerun -> judge -> bisect -> store -> notify -> render -> commit"""

from prefect import flow

from nightbench.analysis.night import Night
from nightbench.config import Config
from nightbench.flows.delivery import Delivery, deliver
from nightbench.flows.measuring import measure
from nightbench.flows.runtime import unattended
from nightbench.records import Request, RunManifest
from nightbench.runner import manifests
from nightbench.runner.stopwatch import Stopwatch
from nightbench.store.store import Store
from nightbench.tasks.store import find_commits, store_results


# Anyone who may trigger a run sets these parameters, so none of them names a file, a URL or a command.
@flow(name="nightbench-nightly", persist_result=False, on_crashed=[unattended.tell_of_crash])
def nightly(
    pins: dict[str, str] | None = None,
    kernels: list[str] | None = None,
    suite: str | None = None,
    publish: bool | None = None,
    resume: bool = False,
) -> Delivery | None:
    """Measure the configured repos on this host, and publish the page. A run with pins is a trial."""
    stopwatch, request = Stopwatch(), Request.of(pins, kernels, suite, publish)
    with unattended.attended_to(request, resume=resume) as (config, store):
        if unattended.overtaken(config):
            return None
        with manifests.claim(store, request, resume=resume) as manifest:
            if not store.run(manifest.run.run_id):
                _measure_and_judge(config, store, manifest, stopwatch)
            return deliver(config, store, [manifest.run.run_id], manifest.request)


def _measure_and_judge(config: Config, store: Store, manifest: RunManifest, stopwatch: Stopwatch) -> None:
    workspace = None
    with unattended.failure_to_begin_as_a_problem(config, manifest):
        workspace = measure(config, store, manifest, stopwatch)

    def look_into(night: Night) -> None:
        stopwatch.lap("judge")
        if workspace and config.bisect.budget_s and any(result.newly_regressed for result in night.results):
            find_commits(workspace, night)
            stopwatch.lap("bisect")
        night.run.phases = stopwatch.phases

    store_results(config, store, manifest.run, look_into)
