from prefect import task

from nightbench.compare.bisect import bisect
from nightbench.compare.compare import compare
from nightbench.compare.results import Bisection, Comparison
from nightbench.config import Config
from nightbench.runner.plan import Selection


@task(task_run_name="compare", persist_result=False)
def compare_commits(config: Config, repo: str | None, a: str, b: str, selection: Selection) -> Comparison:
    return compare(config, repo, a, b, selection)


@task(task_run_name="bisect", persist_result=False)
def bisect_commits(config: Config, repo: str | None, good: str, bad: str, selection: Selection) -> Bisection:
    return bisect(config, repo, good, bad, selection)
