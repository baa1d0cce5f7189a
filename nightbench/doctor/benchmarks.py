"""Builds the pinned commits and loads their benchmarks, as a run would."""

import contextlib
from collections.abc import Iterator

from ..config import Config
from ..errors import UsageError
from ..repos.versions import held_pins, trees_at
from ..runner.leased import LeasedDevices
from ..runner.plan import Selection, selected, survey
from ..runner.restarting import RestartingWorker
from ..runner.workspace import Workspace, bundled_tree
from ..words import counted
from .check import Check


def checks(config: Config) -> Iterator[Check]:
    trees = trees_at(config, held_pins(config)) or [bundled_tree()]
    for source in (tree.source for tree in trees if tree.source.packages):
        yield Check("ok", f"repo {source.name}", f"its build installed {' '.join(source.packages)}")
    workspace = Workspace(config, trees, config.measure.method())
    with LeasedDevices(workspace) as devices, contextlib.closing(RestartingWorker(devices.held[0])) as worker:
        plan = survey(worker, workspace)
    for problem in plan.problems:
        cure = "mend that; running the file by hand gives its whole traceback"
        if "ModuleNotFoundError" in problem or "PackageNotFoundError" in problem:
            cure = 'install the package with the repo\'s build, as in build = "pip install -e ."'
        yield Check("problem", "benchmarks", problem, cure)
    for kernel in plan.kernels:
        yield Check("ok", f"benchmark {kernel.name}", counted(len(kernel.rows), "row"))
    if config.schedule.suite and plan.kernels:
        try:
            selected(plan, Selection(suite=config.schedule.suite))
        except UsageError as error:
            yield Check("problem", "schedule", str(error), "correct schedule.suite")
    if not (plan.kernels or plan.problems):
        yield Check(
            "problem", "benchmarks", "there is none", "make a Benchmark in a file that the config lists"
        )
