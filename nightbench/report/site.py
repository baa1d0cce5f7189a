"""All the files that are rendered from a store: the pages and the dashboard."""

import functools
from collections.abc import Mapping
from pathlib import Path

from ..errors import NightbenchError
from ..records import Run
from ..store.store import Store
from . import dashboard, pages
from .names import page_name, stale
from .snapshot import snapshot_of


def latest_files(store: Store, *, with_dashboard: bool) -> Mapping[str, str]:
    """Text by file name. Empty text means: remove this page, since all its runs are forgotten."""
    return _rendered(store, store.state(), with_dashboard)


@functools.lru_cache(maxsize=1)
def _rendered(store: Store, _state: object, with_dashboard: bool) -> Mapping[str, str]:
    """A run writes them and then publishes them, and seldom does another finish in between."""
    gone = {page_name(run.device): "" for run in map(store.run, store.forgotten()) if run}
    return gone | pages.latest_pages(store) | (dashboard.files(store) if with_dashboard else {})


def write_report(
    store: Store, run: Run | None, folder: Path | None = None, *, with_dashboard: bool
) -> list[Path]:
    """Write the pages of one run, trial or not, or else the latest. Give those that a person would open."""
    alone = run and snapshot_of(run, store.results(run.run_id))
    files = pages.pages_of(alone) if alone else latest_files(store, with_dashboard=with_dashboard)
    folder = folder or store.folder / "pages" / (run.run_id if run else "")
    written = list(filter(files.get, files))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in written:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(files[name], encoding="utf-8")
        present = [*folder.iterdir(), *folder.glob("dashboard/**/*")]
        for name in stale((path.relative_to(folder).as_posix() for path in present), files):
            (folder / name).unlink(missing_ok=True)
    except OSError as error:
        raise NightbenchError(f"cannot write pages to {folder}: {error.strerror}") from None
    return [folder / name for name in written if name.endswith((".md", ".html"))]
