import sys
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from ..errors import NightbenchError
from ..records import Status
from .options import ConfigFile, load_config, local_path, open_store


class Format(StrEnum):
    CSV = "csv"
    JSON = "json"
    ACTION = "github-action-benchmark"


def export(
    chosen: Annotated[Format, Option("--format", case_sensitive=False, help="What to write.")],
    config_file: ConfigFile = None,
    run_id: Annotated[
        str | None,
        Option("--run", metavar="ID", help="One run. Default: all; for github-action-benchmark, the latest."),
    ] = None,
    out: Annotated[
        Path | None, Option(parser=local_path, metavar="FILE", help="Default: standard output.")
    ] = None,
) -> None:
    """Write the stored results for other tools."""
    from ..exchange.export import write_csv, write_github_action_benchmark, write_json

    store = open_store(load_config(config_file))
    run_ids = [run.run_id for run in store.runs()]
    if not (run_ids or run_id):
        raise NightbenchError(f"{store} holds no finished run; `nightbench run` or `import` makes one")
    if run_id or chosen == Format.ACTION:
        run_ids = [(store.named_run(run_id) if run_id else store.latest_run()).run_id]
    if chosen == Format.ACTION and not any(
        result.status == Status.OK for result in store.results(run_ids[0])
    ):
        raise NightbenchError(f"run {run_ids[0]} has no time to export")
    forgotten = store.forgotten()
    results = (replace(r, forgotten=forgotten.get(each)) for each in run_ids for r in store.results(each))
    write = {Format.CSV: write_csv, Format.JSON: write_json, Format.ACTION: write_github_action_benchmark}
    try:
        # Standard output is opened afresh, so that it gets the same bytes as a file, whatever the locale.
        with open(out or sys.stdout.fileno(), "w", encoding="utf-8", newline="", closefd=bool(out)) as file:
            write[chosen](results, file)
    except BrokenPipeError:
        pass  # The reader has seen enough.
    except OSError as error:
        raise NightbenchError(f"cannot write {out or 'the output'}: {error.strerror}") from None
