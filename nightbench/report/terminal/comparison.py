"""A comparison or a bisection, as a terminal shows it."""

from rich.console import Console

from ...compare.results import Bisection, Comparison
from ...grouping import grouped
from ..comparison import (
    change_columns,
    finding,
    headline,
    name_of,
    notes_on,
    provenance_of,
    shown_changes,
    step_columns,
)
from .grid import grid

_STYLES = {0: "bold", 1: "bold red", 3: "bold yellow"}


def show_comparison(console: Console, comparison: Comparison) -> None:
    _show_ends(console, comparison)
    console.print(f"\n{headline(comparison)}", style=_STYLES[comparison.exit_code], soft_wrap=True)


def show_bisection(console: Console, bisection: Bisection) -> None:
    _show_ends(console, bisection.ends)
    if bisection.followed:
        console.print(f"\nThe search followed {name_of(bisection.followed)}.")
    if bisection.steps:
        console.print(grid(step_columns(bisection)))
    for step in bisection.steps:
        if step.verdict == "skipped":
            console.print(f"{step.sha[:12]} was skipped: {step.reason}", style="yellow", soft_wrap=True)
    console.print(f"\n{finding(bisection)}", style="bold", soft_wrap=True)
    if bisection.blame.sha:
        console.print(f"  {bisection.blame.sha[:12]} {bisection.blame.subject}", soft_wrap=True)


def _show_ends(console: Console, comparison: Comparison) -> None:
    for title, changes in grouped(shown_changes(comparison), lambda c: f"{c.kernel} {c.mode}").items():
        console.print(title, style="bold")
        console.print(grid([column for column in change_columns(changes) if not column.optional]), "")
    for subject, text in notes_on(comparison):
        console.print(f"{subject}: {text}", style="yellow", soft_wrap=True)
    for subject, text in provenance_of(comparison):
        console.print(f"{subject}: {text}", style="dim", soft_wrap=True)
