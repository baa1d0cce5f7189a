"""The nightly run on one host."""

from prefect import flow

from nightbench.errors import NightbenchError
from nightbench.flows.delivery import Delivery, deliver, fail_if_bad
from nightbench.flows.measuring import measure_and_judge
from nightbench.flows.runtime import unattended
from nightbench.records import Request
from nightbench.runner import manifests
from nightbench.runner.stopwatch import Stopwatch
from nightbench.tasks.judge import judge
from nightbench.tasks.publish import store_nights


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
    return fail_if_bad(run_night(Request.of(pins, kernels, suite, publish), resume))


def run_night(request: Request, resume: bool) -> Delivery | None:
    with unattended.attended_to(request, resume=resume) as (config, store):
        if unattended.overtaken(config):
            return None
        with manifests.claim(store, request, resume=resume) as manifest:
            run, stopwatch = store.run(manifest.run.run_id), Stopwatch()
            if run is None:  # A resumed run may lack only its delivery.
                try:
                    night = measure_and_judge(config, store, manifest, stopwatch)
                except NightbenchError as error:
                    night = judge(store, manifests.failed_to_begin(config, store, manifest, error), [])
                (run,) = store_nights(config, store, [night], manifest.request, stopwatch.phases)
            return deliver(config, store, [run], manifest.request)
