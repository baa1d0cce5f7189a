"""Which rows the code defines, and which of them are wanted."""

import contextlib
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from .. import __version__
from ..errors import NightbenchError, UsageError, suggestion
from ..records import Attempt, Ceiling, Key, Machine, Measurement, Row, Run, part
from ..repos.tree import Tree
from ..store.gathering import slice_of
from .leased import LeasedDevice
from .restarting import RestartingWorker
from .worker import STARTUP_S, WorkerFailure
from .workspace import Workspace

log = logging.getLogger(__name__)

FULL_SUITE = "full"


@dataclass(frozen=True)
class Selection:
    kernels: Sequence[str] = ()
    suite: str | None = None
    only: str | None = None


@dataclass(frozen=True)
class PlannedBenchmark:
    name: str
    file: Path
    root: Path
    rows: Sequence[Attempt]  # blank, with every implementation listed
    suites: dict[str, list[str]]  # by config
    rated: bool  # it counts FLOPs or bytes
    draws: bool = False  # it has a @draw

    @property
    def round(self) -> int:
        return self.rows[0].round

    @property
    def formerly(self) -> str | None:
        return self.rows[0].formerly


@dataclass
class Plan:
    machine: Machine
    kernels: list[PlannedBenchmark] = field(default_factory=list)
    catalog: list[Row] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    ceilings: list[Ceiling] = field(default_factory=list)
    renamed: dict[str, str] = field(default_factory=dict)
    not_run: list[str] = field(default_factory=list)  # self-timed commands, whose rows are therefore unknown


def make_plan(device: LeasedDevice, selection: Selection, *, measuring: bool, judged: bool = False) -> Plan:
    """The card's ceilings are measured where rates need them, or verdicts: they show a slow machine."""
    rounds = measuring + judged * device.workspace.config.rerun.times
    # One worker to plan, and one for each benchmark in each round, so that reruns seldom wait for imports.
    device.expected = 1 + rounds * len(selection.kernels or _files(device.workspace))
    with contextlib.closing(RestartingWorker(device)) as worker:
        plan = survey(worker, device.workspace, selection.kernels)
        plan.kernels = selected(
            _drawing(plan, selection) if device.workspace.exploration else plan, selection
        )
        if (
            measuring
            and plan.machine.device_uuid
            and (judged or any(kernel.rated for kernel in plan.kernels))
        ):
            plan.ceilings = _ceilings(worker, _files(device.workspace)[-1][0].root)
    return plan


def survey(worker: RestartingWorker, workspace: Workspace, wanted: Sequence[str] = ()) -> Plan:
    """Import every benchmark file in a worker. One that fails is a problem of the run, and the rest go on.

    To find a self-timed command's rows is to run it, so given `wanted` kernels, other commands are left out.
    """
    commands = {file: name for file, (name, entry) in workspace.self_timed.items() if entry.command}
    not_run = {file: name for file, name in commands.items() if wanted and name not in wanted}
    files = [(tree, file) for tree, file in _files(workspace) if file not in not_run]
    kernels: list[PlannedBenchmark] = []
    problems, too_new = list[str](), list[str]()
    # A commit's own benchmark goes before a newer file's of the same name: the file may have been renamed.
    for tree, file in sorted(files, key=lambda each: workspace.is_borrowed(each[1])):
        borrowed = workspace.is_borrowed(file)
        taken = {kernel.name for kernel in kernels if borrowed}
        try:
            found = kernels_in(worker, workspace, tree, file)
            kernels += [kernel for kernel in found if not {kernel.name, kernel.formerly} & taken]
        except WorkerFailure as failure:
            (too_new if borrowed else problems).append(_problem(failure, file, tree, workspace))
    for problem in too_new:  # Its kernel need not exist yet.
        log.info("on older code, %s", problem)
    _refuse_repeated_names(kernels)
    catalog = [Row(**part(row, Row)) for kernel in kernels for row in kernel.rows]
    renamed = {kernel.formerly: kernel.name for kernel in kernels if kernel.formerly}
    return Plan(worker.machine, kernels, catalog, problems, renamed=renamed, not_run=list(not_run.values()))


def kernels_in(
    worker: RestartingWorker, workspace: Workspace, tree: Tree, file: Path
) -> list[PlannedBenchmark]:
    timeout_s = workspace.load_timeout_s(file, STARTUP_S)
    try:
        found = worker.ask(tree.root, "describe", timeout_s, file=file, root=tree.root)
    except UsageError as error:
        raise UsageError(f"{file.relative_to(tree.root)}: {error}") from None
    return [_kernel(described, file, tree, workspace) for described in found]


def _files(workspace: Workspace) -> list[tuple[Tree, Path]]:
    if files := [(tree, file) for tree in workspace.trees for file in tree.benchmarks]:
        return files
    raise UsageError('no repo in the config lists benchmarks; add a line such as benchmarks = ["bench/*.py"]')


def share_of(kernels: Sequence[PlannedBenchmark], index: int, count: int) -> list[PlannedBenchmark]:
    """The rows of one of `count` shards."""
    keys = {row.key for row in slice_of([row for kernel in kernels for row in kernel.rows], index, count)}
    return _with_rows(kernels, lambda kernel: (row for row in kernel.rows if row.key in keys))


def attempts_at(kernels: Sequence[PlannedBenchmark], attempts: Iterable[Attempt]) -> list[Attempt]:
    """In a fleet, the store also has those of other hosts."""
    keys = {row.key for kernel in kernels for row in kernel.rows}
    return [attempt for attempt in attempts if attempt.key in keys]


def still_to_measure(
    kernels: Sequence[PlannedBenchmark],
    stored: Sequence[Attempt],
    run_id: str,
    round_index: int,
    reasons: Mapping[Key, str] | None = None,
) -> list[PlannedBenchmark]:
    """The blank rows that a round lacks: among all of them, or among those with a reason for a rerun."""
    done = {attempt.key for attempt in stored if attempt.round == round_index}
    return _with_rows(
        kernels,
        lambda kernel: (
            replace(row, run_id=run_id, round=round_index, rerun_reason=(reasons or {}).get(row.key))
            for row in kernel.rows
            if row.key not in done and (reasons is None or row.key in reasons)
        ),
    )


def _with_rows(
    kernels: Sequence[PlannedBenchmark], rows_of: Callable[[PlannedBenchmark], Iterable[Attempt]]
) -> list[PlannedBenchmark]:
    return [replace(kernel, rows=rows) for kernel in kernels if (rows := list(rows_of(kernel)))]


def describe_run(workspace: Workspace, plan: Plan, run_id: str, started_at: datetime) -> Run:
    return Run(
        **part(plan.machine, Machine),
        run_id=run_id,
        started_at=started_at,
        version=__version__,
        rerun_below=workspace.config.rerun.below,
        rerun_times=workspace.config.rerun.times,
        bounds=workspace.config.bounds,
        sources=[tree.source for tree in workspace.trees],
        ceilings=plan.ceilings,
        catalog=plan.catalog,
        catalog_is_partial=bool(plan.not_run),
        renamed=plan.renamed,
        problems=plan.problems,
    )


def _problem(failure: WorkerFailure, file: Path, tree: Tree, workspace: Workspace) -> str:
    if workspace.publishable(failure.reason) != failure.reason:
        log.warning("%s", failure.reason)  # The terminal may see whole paths.
    places = [
        line.strip() for line in failure.log.splitlines() if line.lstrip().startswith(f'File "{tree.root}')
    ]
    where = f" ({places[-1]})" if places else ""
    return workspace.publishable(f"{file.relative_to(tree.root)} did not load: {failure.reason}{where}")


def _kernel(described: dict[str, Any], file: Path, tree: Tree, workspace: Workspace) -> PlannedBenchmark:
    rows = [
        Attempt(
            kernel=described["name"],
            config=config["label"],
            mode=mode,
            device="",
            params=workspace.publishable(config["params"], sure_only=True),
            kernel_note=described["note"] and workspace.publishable(described["note"]),
            timer=described["timer"],
            views=described["views"],
            formerly=described["formerly"],
            measurements=[
                Measurement(**impl | {"note": impl["note"] and workspace.publishable(impl["note"])})
                for impl in config["impls"][mode]
            ],
        )
        for mode in described["modes"]
        for config in described["configs"]
        if config["impls"][mode]
    ]
    suites = {config["label"]: config["suites"] for config in described["configs"]}
    return PlannedBenchmark(
        described["name"], file, tree.root, rows, suites, described["rated"], described["draws"]
    )


def _refuse_repeated_names(kernels: Sequence[PlannedBenchmark]) -> None:
    first: dict[str, PlannedBenchmark] = {}
    for kernel in kernels:
        for name in filter(None, (kernel.name, kernel.formerly)):
            if (other := first.setdefault(name, kernel)) is not kernel:
                files = " and ".join(str(k.file.relative_to(k.root)) for k in (other, kernel))
                formerly = "" if kernel.name == other.name else "now or formerly "
                raise UsageError(f"two benchmarks are {formerly}named {name!r}, in {files}")


def selected(plan: Plan, selection: Selection) -> list[PlannedBenchmark]:
    names = [*(kernel.name for kernel in plan.kernels), *plan.not_run]
    missing = [name for name in selection.kernels if name not in names]
    if plan.problems and missing:
        raise NightbenchError("\n".join(plan.problems))
    if plan.problems and not names:
        return []  # The night is still stored and published, as one on which nothing loaded.
    if not names:
        raise UsageError("no benchmark was found: a benchmark file must make a Benchmark when it is imported")
    if missing:
        raise UsageError(f"no kernel is named {missing[0]!r}; {suggestion(missing[0], names, 'kernels')}")
    suites = {
        FULL_SUITE,
        *(suite for kernel in plan.kernels for row in kernel.suites.values() for suite in row),
    }
    if selection.suite and selection.suite not in suites:
        raise UsageError(
            f"no suite is named {selection.suite!r}; {suggestion(selection.suite, suites, 'suites')}"
        )
    asked = [kernel for kernel in plan.kernels if kernel.name in (selection.kernels or names)]
    chosen = _with_rows(asked, lambda kernel: _wanted(kernel, selection))
    if not chosen:
        labels = ", ".join(list(dict.fromkeys(label for kernel in asked for label in kernel.suites))[:8])
        raise UsageError(f"no row matches the selection; the configs have labels such as {labels}")
    return chosen


def _drawing(plan: Plan, selection: Selection) -> Plan:
    """The plan without the benchmarks that cannot be explored."""
    cure = "add one that takes a random.Random and returns a config"
    for kernel in plan.kernels:
        if kernel.name in selection.kernels and not kernel.draws:
            raise UsageError(f"{kernel.name} has no function marked @draw; {cure}")
    drawing = [kernel for kernel in plan.kernels if kernel.draws]
    if not (drawing or plan.problems):
        raise UsageError(f"no benchmark has a function marked @draw; {cure}")
    return replace(plan, kernels=drawing)


def _wanted(kernel: PlannedBenchmark, selection: Selection) -> Iterator[Attempt]:
    for row in kernel.rows:
        in_suite = selection.suite in (None, FULL_SUITE, *kernel.suites[row.config])
        if in_suite and row.matches(selection.only):
            yield row


def _ceilings(worker: RestartingWorker, root: Path) -> list[Ceiling]:
    try:
        return [Ceiling(**ceiling) for ceiling in worker.ask(root, "ceilings", STARTUP_S)]
    except WorkerFailure as failure:
        log.warning("the card's ceilings could not be measured: %s", failure.reason)
        return []
