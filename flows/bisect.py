"""`nightbench bisect` as a flow."""

from prefect import flow

from nightbench import config as configuration
from nightbench.errors import NightbenchError
from nightbench.flows.runtime.artifacts import show_markdown
from nightbench.flows.runtime.logs import log_shown
from nightbench.report.comparison import as_markdown, finding
from nightbench.runner.plan import Selection
from nightbench.tasks.compare import bisect_commits


# Anyone who may trigger a run sets these parameters, so none of them names a file, a URL or a command.
@flow(name="nightbench-bisect", persist_result=False)
def bisect(good: str, bad: str, kernel: str, repo: str | None = None, only: str | None = None) -> str:
    """Find the first slow or wrong commit of a configured repo. Fails, naming it, if there is one."""
    with log_shown():
        bisection = bisect_commits(configuration.load(), repo, good, bad, Selection([kernel], only=only))
    page = as_markdown(bisection)
    show_markdown(page, "bisect")
    if bisection.exit_code:
        raise NightbenchError(finding(bisection))
    return page
