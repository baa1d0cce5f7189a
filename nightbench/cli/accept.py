from collections import Counter
from collections.abc import Sequence
from typing import Annotated

from typer import Option

from ..errors import UsageError, suggestion
from ..records import Row
from ..words import counted
from .console import output, warn
from .options import ConfigFile, Kernels, Only, checked_reason, load_config, open_store


def accept(
    reason: Annotated[str, Option(metavar="TEXT", help="Why, for the page and the record.")],
    config_file: ConfigFile = None,
    run_id: Annotated[
        str | None, Option("--run", metavar="ID", help="Default: each row's latest result.")
    ] = None,
    kernels: Kernels = None,
    only: Only = None,
) -> None:
    """Make results the reference, and mark failing or missing rows as known."""
    from ..analysis import decisions

    config = load_config(config_file)
    reason, store = checked_reason(reason, config), open_store(config)
    store.latest_run()
    run = store.named_run(run_id) if run_id else None

    def wanted(row: Row) -> bool:
        return row.matches(only) and row.kernel in (kernels or [row.kernel])

    accepted = [
        (each.device, row) for each in decisions.accept(store, run, reason, wanted) for row in each.accepted
    ]
    if not accepted:
        rows = [row for each in ([run] if run else reversed(store.runs())) for row in each.catalog]
        raise UsageError(f"nothing was accepted: {_obstacle(rows, kernels or (), only)}")
    counts = Counter((device, row.kernel, row.run_id) for device, row in accepted)
    for (device, kernel, source), count in counts.items():
        if source:
            what = f"{counted(count, 'result')} of run {source} became the reference"
        else:
            what = f"{counted(count, 'failing or missing result')} became known"
        output.print(f"{device}: {kernel}: {what}")
    for kernel in set(kernels or ()) - {row.kernel for _, row in accepted}:
        warn(f"nothing of the kernel {kernel!r} matches")
    output.print("`nightbench publish` puts this on the page now; otherwise the next run does.")


def _obstacle(rows: Sequence[Row], kernels: Sequence[str], only: str | None) -> str:
    names = {row.kernel for row in rows}
    if missing := [name for name in kernels if name not in names]:
        return f"no kernel is named {missing[0]!r}; {suggestion(missing[0], names, 'kernels')}"
    rows = [row for row in rows if row.kernel in (kernels or names)]
    if rows and not any(row.matches(only) for row in rows):
        labels = ", ".join(list(dict.fromkeys(row.config for row in rows))[:8])
        return f"no label matches {only!r}; the configs have labels such as {labels}"
    return "these rows have no time, and no failure that is not known already"
