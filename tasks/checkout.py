from collections.abc import Sequence

from prefect import task

from nightbench.config import Config
from nightbench.repos.checkout import check_out_commit, resolve_once, warn_of_uncommitted_changes
from nightbench.repos.tree import Tree
from nightbench.tasks.retries import NETWORK_RETRIES


@task(task_run_name="pin {name}", persist_result=False, **NETWORK_RETRIES)
def pin(config: Config, name: str, ref: str | None) -> str:
    return resolve_once(config, name, ref)


@task(task_run_name="checkout {name}", persist_result=False)
def checkout(config: Config, name: str, sha: str, earlier: Sequence[Tree]) -> Tree:
    warn_of_uncommitted_changes(config, name)
    return check_out_commit(config, name, sha, earlier)
