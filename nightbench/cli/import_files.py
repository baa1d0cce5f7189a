import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from ..words import counted
from .console import errors, output, warn
from .options import ConfigFile, load_config, open_store

if TYPE_CHECKING:
    from ..exchange.runs import ImportedRun


def import_files(
    files: Annotated[
        list[Path],
        Argument(metavar="FILE", help="Tables in markdown, text or CSV, or a benchmark tool's JSON."),
    ],
    config_file: ConfigFile = None,
    units: Annotated[
        list[str] | None,
        Option(
            "--unit",
            metavar="[NAME=]UNIT",
            help="Such as ms, GB/s or MiB; with NAME, for tables that have it in their name. Repeatable.",
        ),
    ] = None,
    candidates: Annotated[
        list[str] | None,
        Option("--candidate", metavar="NAME", help="Yours; the others are baselines. Repeatable."),
    ] = None,
    params: Annotated[
        list[str] | None,
        Option("--param", metavar="COLUMN", help="A size or a setting, and no result. Repeatable."),
    ] = None,
    device: Annotated[str | None, Option(metavar="MODEL", help="The GPU model.")] = None,
    date: Annotated[str | None, Option(metavar="YYYY-MM-DD", help="When it was measured.")] = None,
) -> None:
    """Add other tools' results to history.

    The flags supply only what a file does not say. On a terminal, what is still missing is asked for.
    """
    from ..exchange.formats.files import read_file
    from ..exchange.options import ImportOptions
    from ..exchange.runs import imported_runs
    from ..exchange.storing import store_new
    from ..report.site import write_report

    config = load_config(config_file)
    store = open_store(config)
    options = ImportOptions(
        units=units or (),
        candidates=candidates or [],
        params=params or [],
        device=device,
        date=date,
        prompt=_prompt if sys.stdin and sys.stdin.isatty() and sys.stderr.isatty() else None,
    )
    found = imported_runs(
        [parsed for file in _without_companions(files) for parsed in read_file(file)], options
    )
    flags = {
        "--unit": units,
        "--candidate": candidates,
        "--param": params,
        "--device": device,
        "--date": date,
    }
    for flag in (flag for flag, value in flags.items() if value and flag not in options.used):
        warn(f"{flag} is not used, since the files say it themselves")
    store.place.require_writable()
    for imported, duplicate in store_new(store, found):
        outcome = f"already stored as run {duplicate.run_id}" if duplicate else _describe(imported)
        output.print(f"{imported.parsed.place.file}: {outcome}", soft_wrap=True)
    for page in write_report(store, None, with_dashboard=config.publish.with_dashboard):
        errors.print(f"Page: {page}", soft_wrap=True)


def _without_companions(files: list[Path]) -> list[Path]:
    """`baselines/*.md` also matches the further pages, which repeat their baseline page's rows."""
    from ..report.names import page_of

    names = {file.name for file in files}
    repeats = [file for file in files if page_of(file.name) in names - {file.name}]
    for file in repeats:
        warn(f"{file} is left out, since {page_of(file.name)} has its rows")
    return [file for file in files if file not in repeats]


def _prompt(question: str, offered: str | None) -> str:
    try:
        return str(typer.prompt(question, default=offered, err=True))
    except typer.Abort:
        errors.print("\nNothing was stored.")
        raise typer.Exit(2) from None  # Typer's own code, 1, would read as a wrong kernel.


def _describe(imported: "ImportedRun") -> str:
    """How the file was read, for the user to check."""
    run, attempts = imported.run, imported.attempts
    lines = [f"stored {counted(len(attempts), 'row')} on {run.device} as run {run.run_id}"]
    for kernel in dict.fromkeys(attempt.kernel for attempt in attempts):
        rows = [attempt for attempt in attempts if attempt.kernel == kernel]
        roles = {each.impl: each.role for row in rows for each in row.measurements}
        memory = any(each.peak_bytes for row in rows for each in row.measurements)
        impls = ", ".join(f"{impl} ({role})" for impl, role in roles.items())
        lines.append(f"  {kernel}, {counted(len(rows), 'row')}{' with memory' if memory else ''}: {impls}")
    return "\n".join(lines)
