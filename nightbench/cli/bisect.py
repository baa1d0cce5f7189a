from typing import Annotated

from typer import Argument, Exit, Option

from .console import output, print_json, progress, show_problems
from .options import ConfigFile, Json, MovingRepo, Only, load_config


def bisect(
    good: Annotated[str, Argument(metavar="GOOD", help="A commit at which the kernel is fast and right.")],
    bad: Annotated[str, Argument(metavar="BAD", help="A later one, at which it is slow or wrong.")],
    kernel: Annotated[str, Option("--kernel", metavar="NAME", help="The kernel to follow.")],
    config_file: ConfigFile = None,
    repo: MovingRepo = None,
    only: Only = None,
    as_json: Json = False,
) -> None:
    """Find the first commit at which a kernel is slow or wrong."""
    from ..compare import bisect as bisecting
    from ..report.comparison import bisection_document
    from ..report.terminal.comparison import show_bisection
    from ..runner.plan import Selection

    config = load_config(config_file)
    with progress():
        bisection = bisecting.bisect(config, repo, good, bad, Selection([kernel], only=only))
    if as_json:
        print_json(bisection_document(bisection))
        show_problems([*bisection.ends.a.problems, *bisection.ends.b.problems])
    else:
        show_bisection(output, bisection)
    raise Exit(bisection.exit_code)
