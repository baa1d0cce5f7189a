import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from nightbench.config import Config
from nightbench.errors import NightbenchError
from nightbench.local import caches
from nightbench.publish import commit as git_pages
from nightbench.publish import notify
from nightbench.records import Run
from nightbench.report import site
from nightbench.store.store import Store
from nightbench.tasks.uncached import uncached_task

log = logging.getLogger(__name__)


@uncached_task("report")
def report(config: Config, store: Store, runs: Sequence[Run]) -> list[Path]:
    write = partial(site.write_report, store, with_dashboard=config.publish.with_dashboard)
    return [page for run in runs for page in write(run)] if runs[0].trial else write(None)


@uncached_task("publish")
def publish(config: Config, store: Store, runs: Sequence[Run]) -> git_pages.Publication:
    render = partial(site.latest_files, store, with_dashboard=config.publish.with_dashboard)
    return git_pages.publish(config, render, runs[-1])


@uncached_task("notify")
def tell(exit_code: int, runs: Sequence[Run], lines: Sequence[str]) -> None:
    title = "nightbench: a kernel is wrong or slower" if exit_code == 1 else notify.INCOMPLETE
    notify.notify(title, [*(f"Run {run.run_id} on {run.device}" for run in runs), *lines])


@uncached_task("clean up")
def clean_up(config: Config, store: Store, run_ids: Sequence[str]) -> None:
    try:
        for run_id in run_ids:
            store.close(run_id)
        caches.prune(config.cache.limit_gb)
    except (NightbenchError, OSError) as error:
        log.warning("the clean-up failed: %s", error)
