"""What `explain` found, as a terminal shows it."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from rich.console import Console

from ...analysis.why import matched, shape, short_name
from ...compare.commit_search import in_words
from ...compare.explain.counters import SHARES
from ...compare.explain.explain import Explanation, code_pairs
from ...compare.explain.version import Described
from ...metrics import METRICS
from ...records import Launch
from ..cells import Column, column_of, microseconds, significant
from .grid import grid

_MOST_LINES = 10

Versions = Mapping[str, Described]  # under "A" and "B", or one under ""


def show_explanation(console: Console, found: Explanation) -> None:
    versions = {"A": found.a, "B": found.b} if found.b else {"": found.a}
    console.print(f"{found.kernel} {found.config} {found.mode} {found.impl}, on {found.device}", style="bold")
    if found.others:
        chosen = "It moved most" if found.b else "It is the first"
        console.print(
            f"{chosen} of {found.others + 1}; --only, --mode and --impl choose another.", style="dim"
        )
    if change := found.change:
        lost = f" in {', '.join(change.regressed_metrics)}" * bool(change.regressed_metrics)
        console.print(f"{change.verdict}{lost}: B is {in_words(change)}", style="bold")
    if found.why:
        console.print(f"why: {found.why}", soft_wrap=True)
    tables = {
        "": _figures(versions),
        "Launches": _launches(versions),
        "Torch's operators, by their own time on the host": [] if found.a.launches else _operators(versions),
        **_instructions(found),
        "Nsight Compute": _shares(versions),
        "Counters that moved most": _counters(found),
    }
    for title, columns in tables.items():
        if columns and columns[0].cells:
            console.print(f"\n{title}".rstrip(" "), style="bold", end="\n" * bool(title))
            console.print(grid([column for column in columns if any(column.cells)]))
    console.print()
    for text in dict.fromkeys(text for version in versions.values() for text in version.missing):
        console.print(text, style="yellow", soft_wrap=True)
    for file in found.diffs:
        console.print(f"diff: {file}", soft_wrap=True)
    for name, version in versions.items():
        if trace := version.files.get("trace"):
            code = f"; its code is in {Path(trace).parent}" * (len(version.files) > 1)
            console.print(f"{name}{': ' * bool(name)}ui.perfetto.dev opens {trace}{code}", soft_wrap=True)


def _figures(versions: Versions) -> list[Column]:
    column = partial(column_of, versions.values())
    others = [
        Column(
            m.words, [m.form.format(v.figures[name]) if name in v.figures else "" for v in versions.values()]
        )
        for name, m in METRICS.items()
    ]
    return [
        Column("", list(versions), numeric=False),
        column("commit", lambda v: v.commit[:12], numeric=False),
        column("time", lambda v: microseconds(v.time_us)),
        *others,
        column("TFLOP/s", lambda v: v.tflops and significant(v.tflops)),
        column("GB/s", lambda v: v.gbps and significant(v.gbps)),
        column("of ceiling", lambda v: v.ceiling_share and f"{v.ceiling_share:.0%}"),
    ]


def _paired(lists: Sequence[Sequence[Launch]]) -> Sequence[Sequence[Launch | None]]:
    return matched(lists[0], lists[1]) if len(lists) > 1 else [[launch] for launch in lists[0]]


def _launches(versions: Versions) -> list[Column]:
    """A's line stands above B's."""
    total_us = {
        name: sum(launch.time_us for launch in version.launches) for name, version in versions.items()
    }
    pairs = _paired([version.launches for version in versions.values()])
    lines = [(name, each) for pair in pairs for name, each in zip(versions, pair, strict=True) if each]

    def column(title: str, cell: Callable[[Launch], object], *, numeric: bool = True) -> Column:
        return Column(title, ["" if cell(each) is None else str(cell(each)) for _, each in lines], numeric)

    return [
        Column("", [name for name, _ in lines], numeric=False),
        column("launch", lambda x: short_name(x.name) + f" x{x.count}" * (x.count > 1), numeric=False),
        column("time", lambda x: microseconds(x.time_us)),
        Column("share", [f"{each.time_us / (total_us[name] or 1):.0%}" for name, each in lines]),
        column("grid", lambda x: shape(x.grid)),
        column("block", lambda x: shape(x.block)),
        column("registers", lambda x: x.registers),
        column("shared", lambda x: x.shared_bytes),
        column("spills", lambda x: x.spill_bytes),
        column("code", lambda x: x.code_hash and x.code_hash[:8], numeric=False),
        column("tuned", lambda x: " ".join(f"{name}={x.settings[name]}" for name in x.tuned), numeric=False),
    ]


def _operators(versions: Versions) -> list[Column]:
    pairs = _paired([version.operators for version in versions.values()])
    shown = sorted(pairs, key=lambda pair: -max(each.time_us for each in pair if each))[:_MOST_LINES]
    columns = [Column("operator", [next(filter(None, pair)).name for pair in shown], numeric=False)]
    for name, own in zip(versions, zip(*shown, strict=True), strict=False):
        columns.append(Column(f"{name} calls".strip(), [str(each.count) if each else "" for each in own]))
        columns.append(
            Column(f"{name} time".strip(), [microseconds(each.time_us if each else None) for each in own])
        )
    return columns


def _instructions(found: Explanation) -> dict[str, list[Column]]:
    """The opcodes whose counts differ most, or with one version the most frequent."""
    a, b, tables = found.a, found.b, {}
    hashed = [launch for launch in a.launches if launch.code_hash]
    for old, new in code_pairs(a, b) if b else [(launch, launch) for launch in hashed]:
        before = a.instructions.get(old.code_hash or "", {})
        after = b.instructions.get(new.code_hash or "", {}) if b else {}
        moves = {opcode: after.get(opcode, 0) - before.get(opcode, 0) for opcode in before | after}
        shown = sorted(filter(moves.get, moves), key=lambda opcode: -abs(moves[opcode]))[:_MOST_LINES]
        counts = {"A": before, "B": after} if b else {"count": before}
        tables[f"Instructions in the code of {short_name(new.name)}"] = [
            Column("opcode", shown, numeric=False),
            *(Column(name, [str(mix.get(opcode, 0)) for opcode in shown]) for name, mix in counts.items()),
        ]
    return tables


def _shares(versions: Versions) -> list[Column]:
    lines = [(name, *each) for name, version in versions.items() for each in version.counters.items()]
    return [
        Column("", [name for name, _, _ in lines], numeric=False),
        Column("kernel", [kernel for _, kernel, _ in lines], numeric=False),
        *(Column(s, [f"{own[s]:.0f}" if s in own else "" for _, _, own in lines]) for s in SHARES.values()),
    ]


def _counters(found: Explanation) -> list[Column]:
    return [
        Column("kernel", [change.kernel for change in found.counters], numeric=False),
        Column("counter", [change.counter for change in found.counters], numeric=False),
        Column("A", [f"{change.a:,.0f}" for change in found.counters]),
        Column("B", [f"{change.b:,.0f}" for change in found.counters]),
    ]
