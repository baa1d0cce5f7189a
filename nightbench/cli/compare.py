import contextlib
from dataclasses import asdict
from typing import Annotated

from typer import Argument, Exit, Option

from ..errors import NightbenchError, UsageError
from .console import output, print_json, progress, show_error, show_problems, warn
from .options import ConfigFile, Json, Kernels, MovingRepo, Only, Suite, load_config


def compare(
    ref_a: Annotated[
        str, Argument(metavar="REF_A", help="The commit to compare against. REF... is where B left REF.")
    ],
    ref_b: Annotated[str | None, Argument(metavar="REF_B", help="Default: the working tree.")] = None,
    config_file: ConfigFile = None,
    repo: MovingRepo = None,
    kernels: Kernels = None,
    suite: Suite = None,
    only: Only = None,
    requirements: Annotated[
        list[str] | None,
        Option("--with", metavar="REQUIREMENT", help="B also gets it, such as triton==3.9.0. Repeatable."),
    ] = None,
    as_json: Json = False,
    markdown: Annotated[bool, Option("--markdown", help="Print markdown for a pull request.")] = False,
    github: Annotated[bool, Option("--github", help="Also write GitHub's job summary and comment.")] = False,
) -> None:
    """Measure two commits in turns on one GPU, and store nothing."""
    from ..compare import compare as comparing
    from ..local import caches
    from ..publish.pull_request import PullRequest
    from ..report.comparison import as_markdown
    from ..report.notes import STOPPED
    from ..report.terminal.comparison import show_comparison
    from ..runner.plan import Selection

    if as_json and markdown:
        raise UsageError("give either --json or --markdown")
    config = load_config(config_file)
    pull_request = PullRequest(config) if github else None
    with pull_request.failure_shown() if pull_request else contextlib.nullcontext(), progress():
        selection = Selection(kernels or (), suite, only)
        comparison = comparing.compare(config, repo, ref_a, ref_b, selection, requirements or ())
        if github or requirements or any(each.build for each in config.repos.values()):
            caches.prune(config.cache.limit_gb)  # This machine may have no nightly run to do it.
    if as_json:
        print_json([asdict(change) for change in comparison.changes])
        show_problems([*comparison.a.problems, *comparison.b.problems])
        if comparison.stopped:
            warn(STOPPED)
    elif markdown:
        print(as_markdown(comparison), end="")
    else:
        show_comparison(output, comparison)
    try:
        if pull_request and not comparison.stopped:  # A job is cancelled when a newer commit replaces it.
            pull_request.show(comparison)
    except NightbenchError as error:
        show_error(error)
        raise Exit(comparison.exit_code or error.exit_code) from None
    raise Exit(comparison.exit_code)
