"""The branch that pages are published to, as a private repo sees it."""

import contextlib
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from ..config import Config
from ..config.values import is_remote
from ..errors import NightbenchError
from ..repos.git import Git, OtherHash, fetch_missing_files, transfer, work_tree_of

_T = TypeVar("_T")


def destination_of(config: Config) -> str:
    if config.publish.url:
        return config.location(config.publish.url)
    return str(work_tree_of(config.folder) or config.folder / "baselines.git")


def refuse_checked_out(url: str, branch: str) -> None:
    """Git refuses this too, unless the repo is set to let a push rewrite its files."""
    listing = "" if is_remote(url) else Git(Path(url), check=False).worktree("list", "--porcelain")
    if f"branch refs/heads/{branch}" in listing.splitlines():
        raise NightbenchError("that branch is checked out there, and moving it would change its working tree")


def in_private_repo(action: Callable[[Path], _T]) -> _T:
    """An empty remote does not say which hash it uses until a push fails."""

    def with_hash(name: str) -> _T:
        with tempfile.TemporaryDirectory(prefix="nightbench-") as folder:
            Git(Path(folder)).init(bare=True, object_format=name)
            return action(Path(folder))

    with contextlib.suppress(OtherHash):
        return with_hash("sha1")
    return with_hash("sha256")


def tips(config: Config, repo: Path, url: str) -> tuple[str | None, str | None]:
    """The branch's tip, and else origin's: a fresh clone has only that, and our commit must follow it."""
    tip = fetch_tip(repo, url, f"refs/heads/{config.publish.branch}")
    if tip or config.publish.url:
        return tip, None
    return None, fetch_tip(repo, url, f"refs/remotes/origin/{config.publish.branch}")


def fetch_tip(repo: Path, url: str, ref: str) -> str | None:
    if ref not in transfer(repo, "ls-remote", url, ref).split():
        return None
    if not is_remote(url):
        fetch_missing_files(Path(url), ref)
    transfer(repo, "fetch", url, f"+{ref}:{ref}", depth=1, no_tags=True, no_write_fetch_head=True)
    return Git(repo).rev_parse(ref)
