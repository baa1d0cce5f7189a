"""Keeps a store from replacing published history that it does not hold."""

import re
from collections.abc import Callable, Collection, Iterable
from pathlib import Path, PurePosixPath

from ..config import Config
from ..errors import NightbenchError
from ..report.names import page_of
from ..store.store import RUN_ID
from .placement import replaced_texts

Held = Callable[[], Collection[str]]  # gives the ids of the store's runs
FIRST_SCREEN = "dashboard/latest.js"
_ID = RUN_ID.strip("^$")
_NAMED_RUN = re.compile(rf'^Run `({_ID})`, by nightbench|"({_ID})"', re.MULTILINE)


class OtherHistory(NightbenchError):
    pass


def _names_runs(path: str) -> bool:
    """Whether it is a page or the dashboard's first screen, which name the latest runs behind them."""
    name = PurePosixPath(path).name
    return path.endswith(FIRST_SCREEN) or (name.endswith(".md") and page_of(name) == name)


def refuse_other_history(
    config: Config, pages: Iterable[str], repo: Path, tip: str | None, held: Held
) -> None:
    for path, text in replaced_texts(config, list(filter(_names_runs, pages)), repo, tip) if tip else ():
        named = set(map("".join, _NAMED_RUN.findall(text)))
        if missing := named and named.difference(held()):
            raise OtherHistory(
                f"the published {path} shows run {max(missing)}, which this store does not hold, so nothing "
                "is replaced. Mount or restore the store, or correct store.path. To start afresh on purpose, "
                "choose another publish.branch or publish.path, or remove the published pages from the "
                "branch."
            )
