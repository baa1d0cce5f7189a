from pathlib import Path
from typing import Annotated

from typer import Option

from .console import output
from .options import ConfigFile, load_config, local_path, open_store


def report(
    config_file: ConfigFile = None,
    run_id: Annotated[
        str | None, Option("--run", metavar="ID", help="One run alone. Default: the latest rows.")
    ] = None,
    out: Annotated[
        Path | None, Option(parser=local_path, metavar="DIR", help="Default: the store's pages folder.")
    ] = None,
) -> None:
    """Render pages from the stored results."""
    from ..report.site import write_report

    config = load_config(config_file)
    store = open_store(config)
    if run_id is None:
        store.run_to_publish()  # It fails on a store that never had a run.
    run = store.named_run(run_id) if run_id else None
    for page in write_report(store, run, out, with_dashboard=config.publish.with_dashboard):
        output.print(str(page), soft_wrap=True)
