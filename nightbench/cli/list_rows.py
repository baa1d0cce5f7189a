import json

from typer import Exit

from ..records import Role
from .console import output, print_json, progress, show_problems
from .options import BenchmarkFile, ConfigFile, Json, Kernels, Only, Suite, load_config


def list_rows(
    file: BenchmarkFile = None,
    config_file: ConfigFile = None,
    kernels: Kernels = None,
    suite: Suite = None,
    only: Only = None,
    as_json: Json = False,
) -> None:
    """List the working tree's rows, without measuring."""
    from ..report.cells import Column
    from ..report.terminal.grid import grid
    from ..runner.leased import LeasedDevices
    from ..runner.plan import FULL_SUITE, Selection, make_plan
    from ..runner.workspace import Workspace, working_trees

    config = load_config(config_file)
    with progress():
        workspace = Workspace(config, working_trees(config, file), config.measure.method())
        with LeasedDevices(workspace) as devices:
            plan = make_plan(devices.held[0], Selection(kernels or (), suite, only), measuring=False)
    rows = [
        {
            "kernel": row.kernel,
            "config": row.config,
            "mode": row.mode,
            "suites": list(dict.fromkeys([*kernel.suites[row.config], FULL_SUITE])),
            **{f"{role}s": [m.impl for m in row.measurements if m.role == role] for role in Role},
            "params": json.loads(row.params),
        }
        for kernel in plan.kernels
        for row in kernel.rows
    ]
    if as_json:
        print_json(rows)
    elif rows:
        titles = [title for title in rows[0] if title != "params" and any(row[title] for row in rows)]
        output.print(
            grid([Column(title, [_cell(row[title]) for row in rows], numeric=False) for title in titles])
        )
    show_problems(plan.problems)
    raise Exit(3 if plan.problems else 0)


def _cell(value: object) -> str:
    return ", ".join(value) if isinstance(value, list) else str(value)
