from nightbench.compare.bisect import bisect
from nightbench.compare.compare import compare
from nightbench.compare.results import Bisection, Comparison
from nightbench.config import Config
from nightbench.runner.plan import Selection
from nightbench.tasks.uncached import uncached_task


@uncached_task("compare")
def compare_commits(config: Config, repo: str | None, a: str, b: str, selection: Selection) -> Comparison:
    return compare(config, repo, a, b, selection)


@uncached_task("bisect")
def bisect_commits(config: Config, repo: str | None, good: str, bad: str, selection: Selection) -> Bisection:
    return bisect(config, repo, good, bad, selection)
