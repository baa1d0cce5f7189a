import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from prefect import task

from nightbench.config import Config
from nightbench.errors import NightbenchError
from nightbench.local import caches
from nightbench.publish import notify as messages
from nightbench.publish.commit import Publication, publish_once
from nightbench.records import Run
from nightbench.report import site
from nightbench.repos.git import RETRY_WAITS_S
from nightbench.store.store import Store
from nightbench.tasks.retries import on_network_error

log = logging.getLogger(__name__)


@task(task_run_name="notify", persist_result=False)
def notify(exit_code: int, runs: Sequence[Run], lines: Sequence[str]) -> None:
    titles = {0: "nightbench: something needs a look", 1: "nightbench: a kernel is wrong or slower"}
    title = titles.get(exit_code, messages.INCOMPLETE)
    messages.notify(title, [*(f"Run {run.run_id} on {run.device}" for run in runs), *lines])


@task(task_run_name="report", persist_result=False)
def report(config: Config, store: Store, runs: Sequence[Run]) -> list[Path]:
    write = partial(site.write_report, store, with_dashboard=config.publish.with_dashboard)
    return [page for run in runs for page in write(run)] if runs[0].trial else write(None)


@task(
    task_run_name="publish",
    persist_result=False,
    retries=len(RETRY_WAITS_S),
    retry_delay_seconds=RETRY_WAITS_S,
    retry_condition_fn=on_network_error,
)
def publish(config: Config, store: Store, runs: Sequence[Run], after: object) -> Publication:
    render = partial(site.latest_files, store, with_dashboard=config.publish.with_dashboard)
    return publish_once(config, render, runs[-1])


@task(task_run_name="clean up", persist_result=False)
def clean_up(config: Config, store: Store, runs: Sequence[Run], after: object = None) -> None:
    try:
        for run in runs:
            store.close(run.run_id)
        caches.prune(config.cache.limit_gb)
    except (NightbenchError, OSError) as error:
        log.warning("the clean-up failed: %s", error)
