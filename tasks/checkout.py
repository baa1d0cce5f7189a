from collections.abc import Sequence

from ..config import Config
from ..host.checkout import check_out
from ..host.tree import Tree
from .uncached import uncached_task


@uncached_task("checkout {name}")
def checkout(config: Config, name: str, ref: str | None, earlier: Sequence[Tree]) -> Tree:
    return check_out(config, name, ref, earlier)
