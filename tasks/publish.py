import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from prefect import task

from nightbench.analysis.night import Night, exit_code, worst
from nightbench.config import Config
from nightbench.errors import NightbenchError
from nightbench.local import caches
from nightbench.publish import outbox
from nightbench.publish.commit import Publication, publish_once
from nightbench.records import Message, Phase, Request, Run
from nightbench.report import site
from nightbench.report.alerts import alerts_of
from nightbench.store.store import Store
from nightbench.tasks.retries import NETWORK_RETRIES

log = logging.getLogger(__name__)

_TITLES = {0: "nightbench: something needs a look", 1: "nightbench: a kernel is wrong or slower"}


@task(task_run_name="store", persist_result=False)
def store_nights(
    config: Config, store: Store, nights: Sequence[Night], request: Request, phases: Sequence[Phase] = ()
) -> list[Run]:
    """The message is stored first, since a stored run's regressions count as told."""
    judged, runs = [(night.run, night.results) for night in nights], [night.run for night in nights]
    if (lines := alerts_of(judged)) and not request.trial:
        message = Message(
            title=_TITLES.get(worst([exit_code(*night) for night in judged]), outbox.INCOMPLETE),
            lines=[*(f"Run {run.run_id} on {run.device}" for run in runs), *lines],
            link=outbox.link_to_pages(config, [run.device for run in runs]),
            run_ids=[run.run_id for run in runs],
        )
        outbox.post(store, message)
    for run in runs:
        run.phases = list(phases)
    return [night.finish(store, config.schedule) for night in nights]


@task(task_run_name="notify", persist_result=False)
def notify(store: Store, after: object) -> None:
    outbox.flush(store)


@task(task_run_name="report", persist_result=False)
def report(config: Config, store: Store, runs: Sequence[Run]) -> list[Path]:
    write = partial(site.write_report, store, with_dashboard=config.publish.with_dashboard)
    return [page for run in runs for page in write(run)] if runs[0].trial else write(None)


@task(task_run_name="publish", persist_result=False, **NETWORK_RETRIES)
def publish(config: Config, store: Store, runs: Sequence[Run], after: object) -> Publication:
    render = partial(site.latest_files, store, with_dashboard=config.publish.with_dashboard)
    return publish_once(config, render, runs[-1], store.finished_run_ids)


@task(task_run_name="clean up", persist_result=False)
def clean_up(config: Config, store: Store, runs: Sequence[Run], after: object = None) -> None:
    try:
        for run in runs:
            store.close(run.run_id)
        store.close_abandoned()
        caches.prune(config.cache.limit_gb)
    except (NightbenchError, OSError) as error:
        log.warning("the clean-up failed: %s", error)
