"""Chooses the row to explain, describes it at each commit, and sets the two against each other."""

import contextlib
import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...analysis.why import matched, why
from ...config import Config
from ...errors import NightbenchError, UsageError
from ...records import Attempt, Launch, Outcome, Role, Row, part
from ...repos.ends import ends_of, trees_of
from ...runner.leased import LeasedDevices
from ...runner.plan import Plan, Selection, selected
from ...runner.workspace import Workspace
from ..commit_search import in_words
from ..side import Side
from ..side_by_side import SideBySide
from ..speedups import Change
from . import code
from .counters import CounterChange, moved_most
from .version import Described, add_counters, describe

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Wanted:
    selection: Selection
    mode: str | None = None
    impl: str | None = None  # None stands for any candidate.


@dataclass(kw_only=True)
class Explanation(Row):
    impl: str
    device: str
    others: int  # rows and implementations that were wanted too
    a: Described
    b: Described | None = None
    change: Change | None = None
    why: str | None = None
    counters: list[CounterChange] = field(default_factory=list)  # that moved most
    diffs: list[str] = field(default_factory=list)  # files


def explain(
    config: Config, repo: str | None, ref_a: str, ref_b: str | None, wanted: Wanted, out: Path
) -> Explanation:
    """Of several rows, it takes the one that moved most. With one ref, it takes the first."""
    ends = ends_of(config, repo, ref_a, ref_b)
    versions = [Described(ref=ends.ref_a, commit=ends.a)]
    versions += [Described(ref=ends.ref_b, commit=ends.b)] if ends.ref_b and ends.b else []
    trees = trees_of(config, replace(ends, b=versions[-1].commit), ())[: len(versions)]
    with contextlib.ExitStack() as stack:
        devices = stack.enter_context(LeasedDevices(Workspace(config, trees[-1], config.measure.method())))
        device, change = devices.held[0], None
        if len(versions) == 1:
            sides = [stack.enter_context(Side(devices.workspace, device.machine, device.stop))]
            sides[0].survey(wanted.selection.kernels)
            lines = _lines(sides[0], wanted)
            row, impl = lines[0]
        else:
            side_by_side = stack.enter_context(SideBySide(devices))
            a, b = sides = [side_by_side.side(each) for each in trees]
            side_by_side.survey(a, b, wanted.selection.kernels, 1 + config.rerun.times)
            lines = _lines(b, wanted)
            change = _moved_most(side_by_side, a, b, lines)
            row, impl = next(line for line in lines if (line[0].key, line[1]) == (change.key, change.impl))
        for name, version, side in zip("ab", versions, sides, strict=False):
            log.info("looking into %s %s %s at %s", *row.key, version.ref)
            describe(version, side, side.blank(row.key) or row, impl, out / name)
        for version, side in zip(versions, sides, strict=True):
            add_counters(version, side, side.blank(row.key) or row, impl)
    found = Explanation(
        **part(row, Row), impl=impl, device=device.machine.device, others=len(lines) - 1, a=versions[0]
    )
    if change:
        old, new = versions
        found.b, found.change, found.counters = new, change, moved_most(old.counters, new.counters)
        found.why, found.diffs = change.why or _why(impl, old, new), _write_diffs(old, new, out)
    return found


def code_pairs(a: Described, b: Described) -> list[tuple[Launch, Launch]]:
    """The launches of both versions whose machine code is known, and differs."""
    pairs = ((old, new) for old, new in matched(a.launches, b.launches) if old and new)
    differing = (
        pair for pair in pairs if all(x.code_hash for x in pair) and pair[0].code_hash != pair[1].code_hash
    )
    return list({(old.code_hash, new.code_hash): (old, new) for old, new in differing}.values())


def _lines(side: Side, wanted: Wanted) -> list[tuple[Attempt, str]]:
    plan = Plan(side.machine, list(side.kernels.values()), problems=side.problems)
    rows = [row for kernel in selected(plan, wanted.selection) for row in kernel.rows]
    lines = [
        (row, line.impl)
        for row in rows
        for line in row.measurements
        if wanted.mode in (None, row.mode)
        and (line.impl == wanted.impl if wanted.impl else line.role == Role.CANDIDATE)
    ]
    if not lines:
        modes = ", ".join(dict.fromkeys(row.mode for row in rows))
        impls = ", ".join(dict.fromkeys(line.impl for row in rows for line in row.measurements))
        raise UsageError(f"no row has that mode and implementation; the modes are {modes}, of {impls}")
    return lines


def _moved_most(side_by_side: SideBySide, a: Side, b: Side, lines: Sequence[tuple[Attempt, str]]) -> Change:
    wanted = [(row.key, impl) for row, impl in lines]
    keys = list(dict.fromkeys(key for key, _ in wanted))
    compared = side_by_side.compare(a, b, keys, side_by_side.config.rerun.times)
    changes = [change for change in compared if (change.key, change.impl) in wanted]
    if not (timed := [change for change in changes if change.speedup]):
        raise NightbenchError(
            f"the two versions cannot be compared: {changes[0].impl} is {in_words(changes[0])}"
        )
    return max(timed, key=lambda change: (bool(change.regressed_metrics), abs(math.log(change.speedup or 1))))


def _why(impl: str, a: Described, b: Described) -> str | None:
    """Where nothing moved, and so the comparison gave none."""
    before, after = (Outcome(impl=impl, role=Role.CANDIDATE, launch_details=each.launches) for each in (a, b))
    return why(before, after)


def _write_diffs(a: Described, b: Described, out: Path) -> list[str]:
    written = []
    for old, new in code_pairs(a, b):
        for stage in code.STAGES:
            before, after = a.files.get(f"{old.code_hash}.{stage}"), b.files.get(f"{new.code_hash}.{stage}")
            if before and after:
                file = out / f"{Path(after).name}.diff"
                written += [str(file)] * code.write_diff(Path(before), Path(after), file)
    return written
