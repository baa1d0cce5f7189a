"""Finds a checkout's submodules, and where each is fetched from."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path

from ..config.values import git_argument, is_remote
from ..errors import NightbenchError
from .git import Git, origin_of, settings_of
from .repository import open_repo


def pointers(root: Path) -> dict[str, str]:
    """Each submodule's path, and the commit that HEAD records for it."""
    entries = (
        line.split(maxsplit=3) for line in Git(root).ls_tree("HEAD", r=True, z=True).split("\0") if line
    )
    return {path: sha for _, kind, sha, path in entries if kind == "commit"}


def check_out_submodules(root: Path, parent_url: str) -> None:
    for folder, url, sha in submodules(root, parent_url):
        try:
            repo = open_repo(url)
            repo.require(sha)
            repo.check_out(sha, folder)
        except NightbenchError as error:
            raise NightbenchError(f"submodule {folder.relative_to(root)} at {sha}: {error}") from None


def submodules(root: Path, parent_url: str) -> Iterator[tuple[Path, str, str]]:
    """The folder, URL and commit of each that git would check out. Nested ones follow their parent."""
    settings = dict(settings_of(root, r"^submodule\.", file=".gitmodules"))
    names = {path: key.removesuffix(".path") for key, path in settings.items() if key.endswith(".path")}
    if names and not is_remote(parent_url):  # As in git, a clone's own settings come first.
        settings |= dict(settings_of(Path(parent_url), r"^submodule\..*\.(url|update)$"))
    for path, sha in pointers(root).items() if names else ():
        url, update = (settings.get(f"{names.get(path)}.{key}") for key in ("url", "update"))
        if url and update != "none":  # Otherwise git, too, leaves an empty folder.
            url = _absolute(git_argument(url), parent_url).removeprefix("file://")
            if is_remote(parent_url) and not is_remote(url):
                raise NightbenchError(f"submodule {path} of a remote repo names the local path {url}")
            yield root / path, url, sha
            yield from submodules(root / path, url)


def _absolute(url: str, parent_url: str) -> str:
    if not url.startswith(("./", "../")):
        return url
    if not is_remote(parent_url):
        # As in git, a clone's relative URLs start from where it was cloned.
        parent_url = origin_of(Path(parent_url)) or parent_url
    host, path = re.fullmatch(r"(\w+://[^/]*|[^/]+:|)(.*)", parent_url).groups()  # type: ignore[union-attr]
    return host + posixpath.normpath(posixpath.join(path, url))
