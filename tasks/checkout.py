from collections.abc import Sequence

from prefect import task
from prefect.cache_policies import NO_CACHE

from ..config import Config
from ..host.checkout import check_out
from ..host.tree import Tree


@task(task_run_name="checkout {name}", cache_policy=NO_CACHE, persist_result=False)
def checkout(config: Config, name: str, ref: str | None, earlier: Sequence[Tree]) -> Tree:
    return check_out(config, name, ref, earlier)
