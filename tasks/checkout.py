from collections.abc import Sequence

from nightbench.config import Config
from nightbench.repos import checkout as checkouts
from nightbench.repos.tree import Tree
from nightbench.tasks.uncached import uncached_task


@uncached_task("pin {name}")
def resolve(config: Config, name: str, ref: str | None) -> str:
    return checkouts.resolve(config, name, ref)


@uncached_task("checkout {name}")
def checkout(config: Config, name: str, sha: str, earlier: Sequence[Tree]) -> Tree:
    checkouts.warn_of_uncommitted_changes(config, name)
    return checkouts.check_out_commit(config, name, sha, earlier)
