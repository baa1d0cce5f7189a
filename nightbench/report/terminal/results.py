"""Results as a terminal shows them."""

from collections.abc import Sequence

from rich.console import Console

from ...records import SELF_TIMED, Result, Role, Run, Status
from ...words import and_more, counted
from .. import changes, notes
from ..cells import Column
from ..cpu_vs_gpu.page import show_break_evens
from ..marks import external_timer
from ..snapshot import Snapshot, snapshot_of
from ..tables import RatioTable, tables
from .grid import grid

_LOG_LINES = 12


def show_results(console: Console, run: Run, results: Sequence[Result]) -> None:
    snapshot = snapshot_of(run, results)
    dropped: dict[str, None] = {}
    for table in tables(results):
        fitted = _fitted(table.columns, console.width)
        dropped |= {column.title: None for column in table.columns if column not in fitted}
        console.print(_title(table), style="bold")
        console.print(grid(fitted), "")
    if dropped:
        console.print(f"A wider terminal, or a pipe, also shows: {', '.join(dropped)}\n", style="dim")
    show_break_evens(console, results)
    _show_changes(console, snapshot)
    for label in sorted(set(filter(None, map(external_timer, results)))):
        console.print(
            f"{label}: nightbench neither took these figures nor checked the outputs", style="yellow"
        )
    # Of a self-timed row, the note is the adapter's, and says what was left out.
    left_out = notes.authors_notes([result for result in results if result.timer == SELF_TIMED])
    for note in (*notes.caveats(results), *left_out):
        console.print(_sentence(note), style="yellow")
    for line in (*run.problems, *map(_sentence, notes.failures(results))):
        console.print(line, style="red")
    _show_first_log(console, results)
    measured = notes.passed(results)
    if not any(result.role == Role.CANDIDATE for result in measured):
        console.print("No candidate was timed.", style="red")
    methods = [
        f"{method} on rows of {', '.join(users)}" if index else method
        for index, (method, users) in enumerate(notes.methods(measured).items())
    ]
    for line in (*notes.devices(measured), *methods, *notes.software(measured)):
        console.print(line, style="dim")
    for origin in notes.provenance(results, run.sources):
        users = f"; used by {', '.join(origin.users)}" if origin.users else ""
        console.print(f"{origin.source.name}: {notes.describe_source(origin.source)}{users}", style="dim")
    if run.phases:
        console.print(notes.describe_phases(run), soft_wrap=True)


def _show_changes(console: Console, snapshot: Snapshot) -> None:
    for line in changes.lines(snapshot.news):
        console.print(line, style="bold")
    for line in changes.lines(snapshot.still_open):
        console.print(line)
    if together := snapshot.machine_moved:
        first = f"{together[0].kernel} {notes.row_name(together[0])}: {changes.describe(together[0])}"
        console.print(f"machine_moved: {counted(len(together), 'row')}, such as {first}", style="bold")
    for gaps in changes.alike(snapshot.gaps):
        console.print(changes.gap_line(gaps), style="yellow")
    for line in changes.restarts(snapshot.tonight):
        console.print(line, style="yellow")


def _title(table: RatioTable) -> str:
    title = f"{table.kernel} {table.mode}"
    if table.geometric_mean:
        counted = f"{len(table.ratios)} of {len(table.results)} rows"
        speed = f"{table.geometric_mean:.3f}x as fast as the baseline"
        title += f": {table.candidate_title} is {speed} (geometric mean, {counted})"
    return title


def _fitted(columns: Sequence[Column], width: int) -> list[Column]:
    """Drop optional columns from the right until the rest fit. The marks go last."""
    kept = list(columns)
    for column in sorted(columns, key=lambda column: column.title != "marks")[::-1]:
        if column.optional and sum(max(map(len, (c.title, *c.cells))) + 2 for c in kept) > width:
            kept.remove(column)
    return kept


def _sentence(note: notes.Note) -> str:
    named, unnamed = note.rows[: notes.MOST_NAMED], note.rows[notes.MOST_NAMED :]
    rows = (f" on {', '.join(named)}" if named else "") + and_more(len(unnamed))
    impls = f" {', '.join(note.impls)}" if note.impls else ""
    return f"{note.kernel}{impls}{rows}: {note.text}"


def _show_first_log(console: Console, results: Sequence[Result]) -> None:
    logged = (result for result in results if result.role == Role.CANDIDATE and result.log)
    crashed = (result for result in logged if result.status in (Status.ERROR, Status.TIMEOUT))
    if result := next(crashed, None):
        console.print(f"The end of the log of {result.kernel} {notes.row_name(result)}:", style="red")
        lines = [
            line for line in (result.log or "").splitlines() if not line.startswith("Extension modules:")
        ]
        console.print("\n".join(f"  | {line}" for line in lines[-_LOG_LINES:]), style="dim")
