from pathlib import Path

from ..config import Config
from ..history.store import Store
from ..host import publish as git_pages
from ..records import Run
from ..report import pages
from .uncached import uncached_task


@uncached_task("report")
def report(store: Store, run: Run) -> list[Path]:
    return pages.write_report(store, run if run.trial else None)


@uncached_task("publish")
def publish(config: Config, store: Store, run: Run) -> git_pages.Publication:
    return git_pages.publish(config, pages.latest_pages(store), run)
