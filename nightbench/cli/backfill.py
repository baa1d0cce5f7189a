from typing import Annotated

from typer import Argument, Exit, Option

from .console import output, progress
from .options import ConfigFile, Kernels, MovingRepo, Only, Suite, load_config


def backfill(
    span: Annotated[str, Argument(metavar="REF_A..REF_B", help="Without REF_B, up to the repo's ref.")],
    steps: Annotated[int, Option(metavar="N", min=1, help="How many of its commits, evenly spaced.")] = 10,
    config_file: ConfigFile = None,
    repo: MovingRepo = None,
    kernels: Kernels = None,
    suite: Suite = None,
    only: Only = None,
) -> None:
    """Measure past commits into the history. Repeat it to resume."""
    from .. import backfill as backfilling
    from ..local import caches
    from ..runner.plan import Selection

    config = load_config(config_file)
    with progress():
        done = list(backfilling.backfill(config, repo, span, steps, Selection(kernels or (), suite, only)))
        caches.prune(config.cache.limit_gb)
    for step in reversed(done):
        style = "red" if step.failed else "" if step.stored else "yellow"
        line = f'{step.at:%Y-%m-%d} {step.sha[:12]} "{step.subject}": {step.outcome}'
        output.print(line, style=style, soft_wrap=True)
    if stored := sum(step.stored for step in done):
        output.print(f"The store has {stored} of {len(done)}. `nightbench report` renders the dashboard.")
    raise Exit(3 if not stored or any(step.failed for step in done) else 0)
