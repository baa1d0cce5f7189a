"""Keeps a store from replacing published history that it does not hold."""

import contextlib
import re
from collections.abc import Callable, Collection, Iterable
from pathlib import Path, PurePosixPath

from ..config import Config
from ..config.values import is_remote
from ..errors import NetworkError, NightbenchError
from ..report.names import FIRST_SCREEN, page_name, page_of
from ..repos.git import GitError
from ..store.store import RUN_ID, Store
from .destination import destination_of, in_private_repo, tips
from .placement import replaced_texts

Held = Callable[[], Collection[str]]  # gives the ids of the store's runs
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


def require_history(config: Config, store: Store, devices: Iterable[str]) -> None:
    """Refuse a store with no night in it if pages are published already: its mount may be away."""
    if any(not run.trial for run in filter(None, map(store.run, reversed(store.finished_run_ids())))):
        return
    url = destination_of(config)
    names = [*map(page_name, devices), *[FIRST_SCREEN] * config.publish.with_dashboard]

    def check(repo: Path) -> None:
        tip, tracked = tips(config, repo, url)
        refuse_other_history(config, names, repo, tip or tracked, store.finished_run_ids)

    # Where the destination does not answer, the night is measured, and publishing checks again.
    with contextlib.suppress(GitError, NetworkError):
        if is_remote(url) or Path(url).exists():
            in_private_repo(check)
