from collections.abc import Mapping
from dataclasses import replace

from ..history.store import Store
from ..history.summary import Key
from ..host import gpus
from ..host.plan import Kernel, Plan, Selection, make_plan
from ..host.supervise import measure_rows
from ..host.workspace import Workspace
from ..records import Attempt
from .uncached import uncached_task


@uncached_task("plan")
def plan(workspace: Workspace, selection: Selection) -> Plan:
    with gpus.lease() as machine:
        return make_plan(workspace, machine, selection, ceilings=True)


@uncached_task("benchmark {kernel.name}")
def benchmark(workspace: Workspace, kernel: Kernel, store: Store, run_id: str) -> None:
    _measure(workspace, kernel, [replace(row, run_id=run_id) for row in kernel.rows], store)


@uncached_task("rerun {kernel.name}, round {round_index}")
def rerun(
    workspace: Workspace,
    kernel: Kernel,
    store: Store,
    run_id: str,
    reasons: Mapping[Key, str],
    round_index: int,
) -> None:
    rows = [
        replace(row, run_id=run_id, round=round_index, rerun_reason=reasons[row.key])
        for row in kernel.rows
        if row.key in reasons
    ]
    _measure(workspace, kernel, rows, store)


def _measure(workspace: Workspace, kernel: Kernel, rows: list[Attempt], store: Store) -> None:
    attempts = []
    try:
        for attempt in measure_rows(workspace, kernel, rows):
            attempts.append(attempt)
    finally:  # A cancelled run keeps what it measured.
        if attempts:
            store.add_attempts(attempts[0].run_id, attempts)
