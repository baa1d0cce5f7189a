"""`nightbench compare` as a flow."""

from prefect import flow

from nightbench import config as configuration
from nightbench.errors import NightbenchError
from nightbench.flows.runtime.artifacts import show_markdown
from nightbench.flows.runtime.logs import log_shown
from nightbench.report.comparison import as_markdown, headline
from nightbench.runner.plan import Selection
from nightbench.tasks.compare import compare_commits


# Anyone who may trigger a run sets these parameters, so B is a commit and never the working tree.
@flow(name="nightbench-compare", persist_result=False)
def compare(
    ref_a: str,
    ref_b: str,
    repo: str | None = None,
    kernels: list[str] | None = None,
    suite: str | None = None,
    only: str | None = None,
) -> str:
    """Measure two commits of a configured repo in turns. Fails if B is slower or wrong, or is incomplete."""
    with log_shown():
        selection = Selection(kernels or (), suite, only)
        comparison = compare_commits(configuration.load(), repo, ref_a, ref_b, selection)
    page = as_markdown(comparison)
    show_markdown(page, "compare")
    if comparison.exit_code:
        raise NightbenchError(headline(comparison))
    return page
