import secrets
from dataclasses import asdict, replace
from datetime import UTC, datetime
from functools import partial
from typing import Annotated

from typer import Exit, Option

from ..errors import UsageError
from ..method import BUDGETS_S, Method
from .console import errors, output, print_json, progress, show_problems
from .options import BenchmarkFile, ConfigFile, Json, Kernels, Only, Suite, load_config

_BUDGETS = ", ".join(f"{seconds} in {regime}" for regime, seconds in BUDGETS_S.items())


def bench(
    file: BenchmarkFile = None,
    config_file: ConfigFile = None,
    kernels: Kernels = None,
    suite: Suite = None,
    only: Only = None,
    warmup: Annotated[
        int | None, Option(metavar="N", help="Untimed calls. Default: up to 10, fewer if they are long.")
    ] = None,
    repeat: Annotated[int | None, Option(metavar="N", help="Timed calls. Default: adaptive.")] = None,
    timer: Annotated[
        str | None, Option(metavar="T", help="cupti (default), proton, events, cudagraph or wall.")
    ] = None,
    cache: Annotated[
        str | None, Option(metavar="C", help="The L2 before each call: cold (default) or warm.")
    ] = None,
    regime: Annotated[str | None, Option(metavar="R", help="burst (default) or sustained.")] = None,
    budget_s: Annotated[
        float | None,
        Option(metavar="S", help=f"Sampling time of each implementation. Default: {_BUDGETS}."),
    ] = None,
    precision: Annotated[
        float | None,
        Option(metavar="P", help=f"Stop when the ratio is known to this share. Default: {Method.precision}."),
    ] = None,
    seed: Annotated[
        int | None,
        Option(metavar="N", help="Seed of the first check, and of the draws. Default: a fresh one."),
    ] = None,
    explore: Annotated[
        int | None,
        Option(
            metavar="N", min=1, max=10_000, help="Measure N configs from each @draw, not the listed ones."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Measure the working tree now, and store nothing."""
    from ..analysis import night
    from ..protocol import Exploration
    from ..records import Attempt
    from ..report.notes import STOPPED
    from ..report.terminal.exploration import show_exploration
    from ..report.terminal.hints import Hints, all_skipped
    from ..report.terminal.results import show_results
    from ..runner.leased import LeasedDevices
    from ..runner.pipeline import Pipeline, measure_benchmark
    from ..runner.plan import Selection, describe_run
    from ..runner.stopwatch import Stopwatch
    from ..runner.workspace import Workspace, working_trees
    from ..store.ledger import History
    from ..store.store import new_run_id

    config, started_at, stopwatch = load_config(config_file), datetime.now(UTC), Stopwatch()
    settings: dict[str, object]
    settings = {"warmup": warmup, "repeat": repeat, "timer": timer, "cache": cache, "regime": regime}
    settings |= {"budget_s": budget_s, "precision": precision}
    method, exploration = config.measure.method(**settings, seed=seed), None
    if explore:
        if suite:
            raise UsageError("--explore draws its own configs, which are in no suite; leave out --suite")
        seed = 1 + secrets.randbelow(10**6) if method.seed is None else method.seed
        method, exploration = replace(method, seed=seed), Exploration(explore, seed, kernels or [])
        errors.print(f"drawing configs with --seed {seed}", style="dim")
    attempts: list[Attempt] = []
    with progress():
        workspace = Workspace(config, working_trees(config, file), method, exploration=exploration)
        with LeasedDevices(workspace) as devices:
            stopwatch.lap("start")
            pipeline = Pipeline(devices, stopwatch)
            plan = pipeline.plan(Selection(kernels or (), suite, only))
            pipeline.compile(plan.kernels)
            try:
                pipeline.measure(plan.kernels, partial(measure_benchmark, keep=attempts.extend))
            except KeyboardInterrupt:
                if not attempts:
                    raise
                plan.problems.append(STOPPED)
    run = describe_run(workspace, plan, new_run_id(started_at), started_at)
    run.phases = stopwatch.phases
    judged = night.Night(run, attempts, History(device=run.device))
    run, results = judged.run, judged.results
    hints = Hints(config, run, results)
    if as_json:
        print_json([asdict(result) for result in results])
        show_problems(run.problems)
    elif skipped := all_skipped(run, results):
        output.print(skipped, style="yellow", soft_wrap=True)
    else:
        show_results(output, run, results)
        hints.show(output)
        if exploration:
            given = {"config": config_file, **settings, "explore": explore, "seed": seed}
            flags = [
                f"--{name.replace('_', '-')}={value}" for name, value in given.items() if value is not None
            ]
            command = ["nightbench", "bench", *([str(file)] if file else []), *flags]
            show_exploration(output, results, exploration.seed, command)
    raise Exit(night.exit_code(run, results))
