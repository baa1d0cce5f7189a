import shlex
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from .console import output
from .options import ConfigFile, load_config, open_store

if TYPE_CHECKING:
    from ..publish.commit import Publication


def publish(config_file: ConfigFile = None) -> None:
    """Commit the pages of the stored results, and send what waits in the outbox, without measuring."""
    from ..publish import outbox
    from ..publish.commit import publish as publish_pages
    from ..report.site import latest_files

    config = load_config(config_file)
    store = open_store(config)
    latest = store.run_to_publish()
    outbox.flush(store)  # First, as in a run, so that a failed push holds up no message.
    render = partial(latest_files, store, with_dashboard=config.publish.with_dashboard)
    show_publication(publish_pages(config, render, latest, store.finished_run_ids))


def show_publication(publication: "Publication") -> None:
    did = "Committed as" if publication.changed else "Nothing to commit; already at"
    output.print(
        f"{did} {publication.commit[:12]} on branch {publication.branch} of {publication.repo}",
        soft_wrap=True,
    )
    if Path(publication.repo).is_dir():
        pages = (f for f in publication.files if not f.endswith(".svg") and "dashboard" not in Path(f).parts)
        for file in pages:
            command = ["git", "-C", publication.repo, "show", f"{publication.branch}:{file}"]
            output.print(f"  {shlex.join(command)}", style="dim", soft_wrap=True)
