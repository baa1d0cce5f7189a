from pathlib import Path

from prefect import task
from prefect.cache_policies import NO_CACHE

from ..config import Config
from ..history.store import Store
from ..host import publish as git_pages
from ..records import Run
from ..report import pages


@task(task_run_name="report", cache_policy=NO_CACHE, persist_result=False)
def report(store: Store, run: Run) -> list[Path]:
    return pages.write_report(store, run if run.trial else None)


@task(task_run_name="publish", cache_policy=NO_CACHE, persist_result=False)
def publish(config: Config, store: Store, run: Run) -> git_pages.Publication:
    return git_pages.publish(config, pages.latest_pages(store), run)
