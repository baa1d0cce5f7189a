from typing import Annotated

from typer import Argument, Option

from .console import output
from .options import ConfigFile, checked_reason, load_config, open_store


def forget(
    run_id: Annotated[str, Argument(metavar="RUN_ID", help="The run to take out.")],
    reason: Annotated[str, Option(metavar="TEXT", help="Why, for the record.")],
    config_file: ConfigFile = None,
) -> None:
    """Take a run out of history and the pages. Its files stay."""
    from ..analysis import decisions

    config = load_config(config_file)
    reason, store = checked_reason(reason, config), open_store(config)
    decisions.forget(store, store.named_run(run_id), reason)
    output.print(f"Run {run_id} is out of history, and its files stay in {store}.", soft_wrap=True)
    output.print("`nightbench publish` takes it off the page now; otherwise the next run does.")
