"""Checks out two versions of one repo, and compares every selected row."""

from collections.abc import Sequence
from dataclasses import replace

from ..config import Config
from ..repos.ends import ends_of, trees_of
from ..runner.compile_ahead import compile_ahead
from ..runner.leased import LeasedDevices
from ..runner.plan import Plan, Selection, selected
from ..runner.workspace import Workspace
from .results import Comparison, Version
from .side import Side
from .side_by_side import SideBySide
from .speedups import Change


def compare(
    config: Config,
    repo: str | None,
    ref_a: str,
    ref_b: str | None,
    selection: Selection,
    requirements: Sequence[str] = (),
) -> Comparison:
    """Without `ref_b`, B is the working tree. B also gets the `requirements`."""
    ends = ends_of(config, repo, ref_a, ref_b)
    old, new = trees_of(config, ends, requirements)  # No build holds the GPU.
    with (
        LeasedDevices(Workspace(config, new, config.measure.method())) as devices,
        SideBySide(devices) as side_by_side,
    ):
        a, b = side_by_side.side(old), side_by_side.side(new)
        stopped = False
        try:
            changes = compare_sides(devices, side_by_side, a, b, selection, config.rerun.times)
        except KeyboardInterrupt:
            changes, stopped = side_by_side.so_far(), True
            if not changes:
                raise
        versions = version(a, ends.ref_a), version(b, ends.ref_b)
        return Comparison(ends.repo, *versions, changes, side_by_side.sample, stopped)


def compare_sides(
    devices: LeasedDevices, side_by_side: SideBySide, a: Side, b: Side, selection: Selection, reruns: int
) -> list[Change]:
    files = sum(len(tree.benchmarks) for tree in b.workspace.trees)
    side_by_side.survey(a, b, selection.kernels, (len(selection.kernels) or files) + reruns)
    both = Plan(b.machine, [*b.kernels.values(), *a.kernels.values()], problems=[*b.problems, *a.problems])
    both.not_run = b.not_run
    names = {kernel.name: name for name, kernel in a.kernels.items()}  # as B has renamed them
    rows = (row for kernel in selected(both, selection) for row in kernel.rows)
    keys = dict.fromkeys((names.get(row.kernel, row.kernel), row.config, row.mode) for row in rows)
    for side in (a, b):
        wanted = [replace(k, rows=[row for row in k.rows if row.key in keys]) for k in side.kernels.values()]
        compile_ahead(devices, wanted, side)
    return side_by_side.compare(a, b, list(keys), reruns)


def version(side: Side, ref: str | None) -> Version:
    return Version(ref, list(side.sources), side.problems)
