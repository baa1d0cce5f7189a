"""What `bench --explore` found: the mean, the worst ratios and the failures, with the command for each."""

import shlex
from collections.abc import Sequence

from rich.console import Console

from ...records import FAILURES, Result, Status
from ...words import counted, joined
from ..tables import tables

_WORST_SHOWN = 3


def show_exploration(console: Console, results: Sequence[Result], seed: int, command: Sequence[str]) -> None:
    """`command` repeats the whole exploration, short of choosing a kernel."""

    def show(result: Result, finding: str, style: str) -> None:
        console.print(f"  {result.config}: {finding}", style=style, soft_wrap=True)
        again = shlex.join([*command, "--kernel", result.kernel, "--only", result.config])
        console.print(f"    {again}", style="dim", soft_wrap=True)

    console.print(f"\nConfigs were drawn with --seed {seed}.", style="bold")
    for table in tables(results):
        rated = sorted((result for result in table.results if result.ratio), key=lambda r: r.ratio or 0)
        failed = [result for result in table.results if result.status in FAILURES]
        skipped = sum(result.status == Status.SKIPPED for result in table.results)
        facts = [
            table.geometric_mean and f"geometric mean {table.geometric_mean:.3f}",
            rated and f"worst {rated[0].ratio:.3f}",
            failed and f"{len(failed)} failed",
            skipped and f"{skipped} skipped",
        ]
        title = f"{table.kernel} {table.mode}, {table.candidate} on {counted(len(table.results), 'draw')}"
        console.print(f"{title}: {joined(facts, ', ') or 'no ratio'}", style="bold")
        for result in failed:
            show(result, result.status, "red")
        for result in rated[:_WORST_SHOWN]:
            show(result, f"{result.ratio:.3f} against {result.baseline}", "")
