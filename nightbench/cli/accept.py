from collections import Counter
from collections.abc import Sequence
from typing import Annotated

from typer import Option

from ..errors import UsageError
from ..records import Row
from .console import errors, output
from .options import ConfigFile, Kernels, Only

_LONGEST_REASON = 500


def accept(
    reason: Annotated[str, Option(metavar="TEXT", help="Why, for the page and the record.")],
    config_file: ConfigFile = None,
    run_id: Annotated[
        str | None, Option("--run", metavar="ID", help="Default: each row's latest result.")
    ] = None,
    kernels: Kernels = None,
    only: Only = None,
) -> None:
    """Make a run the reference, which closes its open regressions."""
    from .. import config as configuration
    from ..analysis import accepting
    from ..runner.workspace import publishable
    from ..store.store import Store

    if not 0 < len(reason.strip()) <= _LONGEST_REASON:
        raise UsageError(f"--reason must say why, in up to {_LONGEST_REASON} characters")
    config = configuration.load(config_file)
    store = Store(config.store_location)
    store.latest_run()
    run = store.named_run(run_id) if run_id else None
    if run and run.trial:
        raise UsageError(f"run {run_id} is a trial, and only a run that is part of history can be accepted")

    def wanted(row: Row) -> bool:
        return row.matches(only) and row.kernel in (kernels or [row.kernel])

    accepted = accepting.accept(store, run, publishable(" ".join(reason.split()), config), wanted)
    if not accepted:
        rows = [row for each in ([run] if run else reversed(store.runs())) for row in each.catalog]
        raise UsageError(f"nothing was accepted: {_obstacle(rows, kernels or (), only)}")
    for (device, kernel, source), count in Counter((r.device, r.kernel, r.run_id) for r in accepted).items():
        output.print(f"{device}: {kernel}: {count} of its results in run {source} became the reference")
    for kernel in set(kernels or ()) - {result.kernel for result in accepted}:
        errors.print(f"warning: nothing of the kernel {kernel!r} matches", style="yellow")
    if disturbed := sum(bool(result.disturbed) for result in accepted):
        text = f"warning: {disturbed} were disturbed, and stand in only until an undisturbed run"
        errors.print(text, style="yellow")
    output.print("`nightbench publish` puts this on the page now; otherwise the next run does.")


def _obstacle(rows: Sequence[Row], kernels: Sequence[str], only: str | None) -> str:
    from ..config import suggestion

    names = {row.kernel for row in rows}
    if missing := [name for name in kernels if name not in names]:
        return f"no kernel is named {missing[0]!r}; {suggestion(missing[0], names, 'kernels')}"
    rows = [row for row in rows if row.kernel in (kernels or names)]
    if rows and not any(row.matches(only) for row in rows):
        labels = ", ".join(list(dict.fromkeys(row.config for row in rows))[:8])
        return f"no label matches {only!r}; the configs have labels such as {labels}"
    return (
        "these rows' candidates or baselines failed or were not timed; `--run ID` takes another run's results"
    )
