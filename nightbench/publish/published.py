"""Keeps a store from replacing published history that it does not hold."""

import re
from collections.abc import Callable, Collection, Iterable
from pathlib import PurePosixPath

from ..errors import NightbenchError
from ..report.names import page_of
from ..store.store import RUN_ID

FIRST_SCREEN = "dashboard/latest.js"
_ID = RUN_ID.strip("^$")
_NAMED_RUN = re.compile(rf'^Run `({_ID})`, by nightbench|"({_ID})"', re.MULTILINE)


class OtherHistory(NightbenchError):
    pass


def names_runs(path: str) -> bool:
    """Whether it is a page or the dashboard's first screen, which name the latest runs behind them."""
    name = PurePosixPath(path).name
    return path.endswith(FIRST_SCREEN) or (name.endswith(".md") and page_of(name) == name)


def refuse_other_history(path: str, replaced: Iterable[str], held: Callable[[], Collection[str]]) -> None:
    named = {"".join(found) for text in replaced for found in _NAMED_RUN.findall(text)}
    if missing := named and named.difference(held()):
        raise OtherHistory(
            f"the published {path} shows run {max(missing)}, which this store does not hold, so nothing "
            "is replaced. Mount or restore the store, or correct store.path. To start afresh on purpose, "
            "choose another publish.branch or publish.path, or remove the published pages from the branch."
        )
